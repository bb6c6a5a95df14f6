//! The table of loops. Besides a loop's definition and state, each row repeats those of their facts that queries need.

use jiff::Timestamp;
use rondo_core::{
    definition::{Definition, SkillRef},
    identity::access::Caller,
    ids::{ActorId, Home, LoopId, ProjectId},
    loops::Trouble,
    loops::{Loop, LoopStatus, State},
    page::{Listing, Page},
    run::listing::search_text_of_loop,
};
use uuid::Uuid;

use crate::{
    Conn, Result, Tx,
    db::{
        columns::{FromRow, from_row, get},
        sql::{containing, sql},
    },
};

const LIVE: &str = "status IN ('active', 'paused') AND name IS NOT NULL";

/// The loops of a project that are not archived, and not personal to someone else.
const VISIBLE: &str =
    "SELECT * FROM loops WHERE project_id = $1 AND COALESCE(private_to, $2) = $2 AND name IS NOT NULL";

/// Who looks at a list, which leaves out other people's personal loops.
#[derive(Clone, Copy)]
pub struct Viewer {
    pub project: ProjectId,
    pub actor: ActorId,
}

#[derive(Clone, Copy)]
pub enum LoopFilter<'a> {
    All,
    Named(&'a str),
    /// The name or the label holds this text, in any letter case.
    NameContains(&'a str),
    /// The same, among the archived loops.
    Archived(&'a str),
    /// The same, among all loops.
    Anywhere(&'a str),
    /// A person should look at the loop itself, and not only at one of its runs.
    Troubled,
}

from_row! {
    /// When a loop last did something that costs money, and last changed something outside Rondo.
    pub struct LastActivity {
        pub last_model_call: Option<Timestamp>,
        pub last_outside_write: Option<Timestamp>,
    }
}

impl From<&Caller> for Viewer {
    fn from(caller: &Caller) -> Self {
        Self { project: caller.project, actor: caller.actor }
    }
}

impl FromRow for Loop {
    /// A damaged definition or state does not fail the read, so that the loop can still be listed and archived.
    fn from_row(row: &sqlx::any::AnyRow) -> Result<Self> {
        let keys: String = get(row, "definition")?;
        let mut definition = Definition::salvage(serde_json::from_str(&keys).unwrap_or_else(|_| keys.into()));
        if let Some(name) = get::<Option<String>>(row, "name")?.filter(|_| definition.fault.is_some()) {
            definition.name = name;
        }
        let state = match get::<State>(row, "state") {
            Ok(state) => state,
            Err(_) => State::in_place_of(
                get(row, "state")?,
                get(row, "owner")?,
                get(row, "private_to")?,
                get::<Option<String>>(row, "name")?.is_none(),
            ),
        };
        let new = Self::new(get(row, "id")?, get(row, "project_id")?, definition, get(row, "created_at")?);
        Ok(Self { revision: get(row, "revision")?, state, ..new })
    }
}

pub async fn save(tx: &mut Tx, loop_: &Loop) -> Result<()> {
    let Loop { state, definition, .. } = loop_;
    let name = Some(&definition.name).filter(|_| !state.is_archived());
    let pool = definition.limits.pool.as_ref().map(|pool| &pool.name).filter(|_| !state.is_archived());
    let private_to = state.ownership.private_to();
    let declared_as = Some(&definition.name).filter(|_| state.declared.is_some() || state.pending_move.is_some());
    let wake_at = loop_.wake_at().filter(|_| loop_.home.is_served());
    sql!(
        "INSERT INTO loops (id, project_id, created_at, name, definition, revision, state, status, private_to, wake_at,
                             pool, owner, declared_as, is_troubled, is_moving, has_kept_work, has_bundles, search_text)
          VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)
          ON CONFLICT (id) DO UPDATE SET
              name = $4, definition = $5, revision = $6, state = $7, status = $8, private_to = $9, wake_at = $10,
              pool = $11, owner = $12, declared_as = $13, is_troubled = $14, is_moving = $15, has_kept_work = $16,
              has_bundles = $17, search_text = $18",
        loop_.id,
        loop_.home,
        loop_.created_at,
        name,
        definition,
        loop_.revision,
        state,
        state.status,
        private_to,
        wake_at,
        pool,
        state.ownership.owner,
        declared_as,
        loop_.trouble().is_some_and(Trouble::is_of_the_loop),
        state.pending_move.is_some(),
        state.kept.is_some(),
        has_bundles(definition),
        search_text_of_loop(definition)
    )
    .run(tx)
    .await
}

/// Writes the columns by which lists find a loop, and leaves its definition and its state as they are stored.
pub async fn refresh_search(tx: &mut Tx, loop_: &Loop) -> Result<()> {
    let is_troubled = loop_.trouble().is_some_and(Trouble::is_of_the_loop);
    let search_text = search_text_of_loop(&loop_.definition);
    sql!("UPDATE loops SET is_troubled = $2, search_text = $3 WHERE id = $1", loop_.id, is_troubled, search_text)
        .run(tx)
        .await
}

pub async fn find(db: &mut Conn, id: LoopId) -> Result<Option<Loop>> {
    sql!("SELECT * FROM loops WHERE id = $1", id).optional(db).await
}

/// Reads a loop that another row refers to, and that therefore exists.
pub async fn load(db: &mut Conn, id: LoopId) -> Result<Loop> {
    sql!("SELECT * FROM loops WHERE id = $1", id).one(db).await
}

/// Finds the loop of `rondo run` that has this name. Only served loops share names.
pub async fn in_foreground(db: &mut Conn, name: &str) -> Result<Option<Loop>> {
    Ok(named(db, Home::Foreground, name).await?.pop())
}

/// Lists the loops that have this name, oldest first.
pub async fn named(db: &mut Conn, home: Home, name: &str) -> Result<Vec<Loop>> {
    sql!("SELECT * FROM loops WHERE project_id = $1 AND name = $2 ORDER BY id", home, name).all(db).await
}

pub async fn list(db: &mut Conn, viewer: Viewer, filter: LoopFilter<'_>, page: &Page) -> Result<Listing<Loop>> {
    let visible = |condition: &str| sql!(format!("{VISIBLE} {condition}"), viewer.project, viewer.actor);
    let matching = |condition: &str, text: &str| {
        let query = format!(
            r"SELECT * FROM loops WHERE project_id = $1 AND COALESCE(private_to, $2) = $2 {condition}
                AND search_text LIKE $3 ESCAPE '\'"
        );
        sql!(query, viewer.project, viewer.actor, containing(Some(&text.to_lowercase())))
    };
    let query = match filter {
        LoopFilter::All => visible(""),
        LoopFilter::Named(name) => visible("AND name = $3").bind(name),
        LoopFilter::NameContains(text) => matching("AND name IS NOT NULL", text),
        LoopFilter::Archived(text) => matching("AND name IS NULL", text),
        LoopFilter::Anywhere(text) => matching("", text),
        // An archived loop is listed too while its stop is not confirmed.
        LoopFilter::Troubled => sql!(
            "SELECT * FROM loops WHERE project_id = $1 AND is_troubled = 1 AND COALESCE(private_to, $2) = $2",
            viewer.project,
            viewer.actor
        ),
    };
    query.page(db, "id", page).await
}

/// Lists loops by their position, for APIs that page by offset. It also counts all of them.
pub async fn list_from(db: &mut Conn, viewer: Viewer, offset: u64, limit: u64) -> Result<(Vec<Loop>, u64)> {
    let page =
        sql!(format!("{VISIBLE} ORDER BY id DESC LIMIT $3 OFFSET $4"), viewer.project, viewer.actor, limit, offset);
    let count = sql!(format!("SELECT COUNT(*) FROM ({VISIBLE}) AS visible"), viewer.project, viewer.actor);
    Ok((page.all(db).await?, count.one(db).await?))
}

pub async fn count_in_pool(db: &mut Conn, project: ProjectId, pool: &str) -> Result<u64> {
    sql!("SELECT COUNT(*) FROM loops WHERE project_id = $1 AND pool = $2", project, pool).one(db).await
}

pub async fn count_by_status(db: &mut Conn) -> Result<Vec<(LoopStatus, u64)>> {
    sql!("SELECT status, COUNT(*) FROM loops WHERE project_id <> $1 GROUP BY status", Home::Foreground).all(db).await
}

pub async fn owned_by(db: &mut Conn, owner: ActorId) -> Result<Vec<Loop>> {
    sql!("SELECT * FROM loops WHERE owner = $1", owner).all(db).await
}

/// Lists the loops of every project that may start a run.
pub async fn active_or_draining(db: &mut Conn) -> Result<Vec<LoopId>> {
    sql!("SELECT id FROM loops WHERE status IN ('active', 'draining') AND project_id <> $1", Home::Foreground)
        .all(db)
        .await
}

/// Lists a project's loops that are active or paused, or only those of them that are troubled.
pub async fn live(db: &mut Conn, project: ProjectId, only_troubled: bool) -> Result<Vec<Loop>> {
    let troubled = if only_troubled { "AND (is_troubled = 1 OR status = 'paused')" } else { "" };
    sql!(format!("SELECT * FROM loops WHERE project_id = $1 AND {LIVE} {troubled} ORDER BY id"), project).all(db).await
}

/// Whether a project has a loop, archived or not, that the viewer may see.
pub async fn has_any(db: &mut Conn, viewer: Viewer) -> Result<bool> {
    let text = "SELECT 1 FROM loops WHERE project_id = $1 AND COALESCE(private_to, $2) = $2 LIMIT 1";
    sql!(text, viewer.project, viewer.actor).exists(db).await
}

pub async fn is_archived(db: &mut Conn, id: LoopId) -> Result<bool> {
    sql!("SELECT 1 FROM loops WHERE id = $1 AND name IS NULL", id).exists(db).await
}

pub async fn all_ids(db: &mut Conn) -> Result<Vec<LoopId>> {
    sql!("SELECT id FROM loops").all(db).await
}

/// Lists the states of the loops that have carried work and may run again, those of the foreground included.
pub async fn states_with_kept_work(db: &mut Conn) -> Result<Vec<State>> {
    sql!("SELECT state FROM loops WHERE has_kept_work = 1 AND name IS NOT NULL").all_readable(db).await
}

pub async fn with_unfinished_runs(db: &mut Conn, org: &str) -> Result<Vec<Loop>> {
    sql!(
        "SELECT * FROM loops WHERE id IN (SELECT loop_id FROM runs WHERE status IN ('queued', 'running', 'waiting'))
          AND project_id IN (SELECT id FROM projects WHERE org = $1)",
        org
    )
    .all(db)
    .await
}

/// Lists the loops that the project's repositories have, have had, or are about to have, oldest first.
pub async fn declared(db: &mut Conn, project: ProjectId) -> Result<Vec<Loop>> {
    sql!("SELECT * FROM loops WHERE project_id = $1 AND declared_as IS NOT NULL ORDER BY id", project).all(db).await
}

pub async fn moving(db: &mut Conn, project: ProjectId) -> Result<Vec<Loop>> {
    sql!("SELECT * FROM loops WHERE project_id = $1 AND declared_as IS NOT NULL AND is_moving = 1", project)
        .all(db)
        .await
}

pub async fn with_kept_work(db: &mut Conn) -> Result<Vec<LoopId>> {
    sql!("SELECT id FROM loops WHERE project_id <> $1 AND has_kept_work = 1", Home::Foreground).all(db).await
}

/// Lists the definitions that name a bundle, of a project's loops that are not archived and of its unfinished runs.
pub async fn definitions_with_bundles(db: &mut Conn, project: ProjectId) -> Result<Vec<Definition>> {
    // Adding 0 keeps the planner on the index of unfinished runs, which are few.
    sql!(
        "SELECT definition FROM loops WHERE project_id = $1 AND name IS NOT NULL AND has_bundles = 1
          UNION SELECT definition FROM runs
          WHERE status IN ('queued', 'running', 'waiting') AND project_id + 0 = $1 AND has_bundles = 1",
        project
    )
    .all(db)
    .await
}

/// Lists the first of the loops that the scheduler must look at now.
pub async fn due(db: &mut Conn, now: Timestamp) -> Result<Vec<(ProjectId, LoopId)>> {
    sql!("SELECT project_id, id FROM loops WHERE wake_at <= $1 ORDER BY wake_at LIMIT 1000", now).all(db).await
}

pub async fn home(db: &mut Conn, id: LoopId) -> Result<Home> {
    sql!("SELECT project_id FROM loops WHERE id = $1", id).one(db).await
}

pub async fn next_due(db: &mut Conn, now: Timestamp) -> Result<Option<Timestamp>> {
    sql!("SELECT MIN(wake_at) FROM loops WHERE wake_at > $1", now).one(db).await
}

/// Sends the loop to the back of the line for free slots. Ids are in sequence, and no two are equal.
pub async fn record_turn(tx: &mut Tx, id: LoopId) -> Result<()> {
    sql!("UPDATE loops SET last_turn = $2 WHERE id = $1", id, crate::ids::next::<Uuid>().to_string()).run(tx).await
}

pub async fn record_outside_write(tx: &mut Tx, id: LoopId, now: Timestamp) -> Result<()> {
    sql!("UPDATE loops SET last_outside_write = $2 WHERE id = $1", id, now).run(tx).await
}

pub async fn last_activity(db: &mut Conn, id: LoopId) -> Result<LastActivity> {
    sql!(
        "SELECT last_outside_write, (SELECT MAX(created_at) FROM model_calls WHERE loop_id = $1) AS last_model_call
          FROM loops WHERE id = $1",
        id
    )
    .one(db)
    .await
}

pub(crate) fn has_bundles(definition: &Definition) -> bool {
    definition.equipment.skills.iter().any(|skill| matches!(skill, SkillRef::Bundle { .. }))
}
