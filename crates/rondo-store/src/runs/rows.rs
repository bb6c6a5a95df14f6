//! The table of runs: making one, its progress while it goes on, and its end.

use jiff::Timestamp;
use rondo_core::{
    admission::PendingRun,
    catalog::resources::ResolvedResources,
    definition::{Definition, Overrides, Plan},
    delivery::WriteRequest,
    events::Subject,
    ids::{ActorId, Home, LoopId, RunId},
    loops::Loop,
    outcome::{Ending, Outcome},
    run::{
        Base, RunStatus,
        backoff::Backoff,
        progress::{Progress, Step},
    },
    text::template::Inputs,
};

use crate::{
    Conn, Result, Store, Tx,
    db::{columns::from_row, sql::sql},
    ledger::tallies::Periods,
    loops::has_bundles,
};

from_row! {
    /// A run with all that the runner needs to go on with it.
    #[derive(Clone, Debug)]
    pub struct StoredRun {
        pub id: RunId,
        pub loop_id: LoopId,
        pub home: Home,
        pub loop_created_at: Timestamp,
        /// The owner of the run's loop, if that is personal.
        pub private_to: Option<ActorId>,
        /// The definition as it was frozen when the run was admitted.
        pub definition: Definition,
        pub base: Option<Base>,
        pub inputs: Inputs,
        pub subject: Option<Subject>,
        pub origin_issue: Option<String>,
        /// The number of runs before this one in its chain.
        pub depth: u64,
        /// The `with` of the call that made the run, or that made the first of its line.
        pub overrides: Overrides,
        /// The run whose work this one takes up.
        pub continues: Option<RunId>,
        first_run: Option<RunId>,
        pub pr_group: String,
        pub requests: Vec<WriteRequest>,
        pub status: RunStatus,
        pub progress: Progress,
        pub backoff: Option<Backoff>,
        /// What the agent has asked a person to look at, one request to a line.
        pub attention: String,
        /// The worker that last took the run up.
        pub last_worker: Option<String>,
        /// The epoch of the assignment that made the run's current workspace.
        pub workspace_epoch: Option<u64>,
        pub created_at: Timestamp,
        pub started_at: Option<Timestamp>,
        pub finished_at: Option<Timestamp>,
        resources: Option<String>,
    }
}

impl StoredRun {
    /// Gives the run at the start of the line of runs that continue each other, which may be this one.
    pub fn first_of_line(&self) -> RunId {
        self.first_run.unwrap_or(self.id)
    }

    /// Describes a run that is in no table, for work that needs only a run's workspace.
    pub fn unrecorded(loop_: &Loop, plan: Plan, base: Base, now: Timestamp) -> Self {
        Self {
            id: crate::ids::next(),
            loop_id: loop_.id,
            home: loop_.home,
            loop_created_at: now,
            private_to: None,
            inputs: plan.visible_inputs(),
            definition: plan.definition,
            base: Some(base),
            subject: None,
            origin_issue: None,
            depth: 0,
            overrides: Overrides::default(),
            continues: None,
            first_run: None,
            pr_group: String::new(),
            requests: Vec::new(),
            status: RunStatus::Running,
            progress: Progress::default(),
            backoff: None,
            attention: String::new(),
            last_worker: None,
            workspace_epoch: None,
            created_at: now,
            started_at: Some(now),
            finished_at: None,
            resources: None,
        }
    }
}

pub struct NewRun<'a> {
    pub id: RunId,
    pub loop_: &'a Loop,
    pub definition: &'a Definition,
    pub pending: &'a PendingRun,
    pub has_started: bool,
    pub base: Option<&'a Base>,
    pub inputs: &'a Inputs,
    pub subject: Option<&'a Subject>,
    /// Runs that go back to one issue or pull request share `limits.day.runs_per_issue`.
    pub origin_issue: Option<&'a str>,
    pub depth: u64,
    pub overrides: &'a Overrides,
    pub continues: Option<&'a StoredRun>,
    /// The label that its worker must have.
    pub runs_on: Option<&'a str>,
    pub periods: &'a Periods,
    /// What the run begins with, which says at which stage.
    pub progress: &'a Progress,
}

pub async fn insert(tx: &mut Tx, run: &NewRun<'_>, now: Timestamp) -> Result<()> {
    let NewRun { id, loop_, definition, pending, .. } = run;
    let status = if run.has_started { RunStatus::Running } else { RunStatus::Queued };
    sql!(
        "INSERT INTO runs (id, loop_id, project_id, definition, base, status, progress, mode, ready_at, created_at,
                            concurrency_keys, periods, inputs, subject, pr_group, origin_issue, max_open, pool, runs_on,
                            started_at, has_bundles, overrides, continues, first_run, depth)
          VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21,
                  $22, $23, $24, $25)",
        id,
        loop_.id,
        loop_.home,
        definition,
        run.base,
        status,
        run.progress,
        pending.mode,
        pending.ready_at,
        now,
        pending.keys.joined(),
        run.periods,
        run.inputs,
        run.subject,
        pending.pr_group,
        run.origin_issue,
        pending.max_open,
        definition.limits.pool.as_ref().map(|pool| &pool.name),
        run.runs_on.unwrap_or_default(),
        run.has_started.then_some(now),
        has_bundles(definition),
        run.overrides,
        run.continues.map(|earlier| earlier.id),
        run.continues.map(StoredRun::first_of_line),
        run.depth
    )
    .run(tx)
    .await?;
    for (key, limit) in &pending.keys.0 {
        sql!("INSERT INTO run_keys (run_id, name, max_holders) VALUES ($1, $2, $3)", id, key, limit).run(tx).await?;
    }
    Ok(())
}

pub async fn find(db: &mut Conn, id: RunId) -> Result<Option<StoredRun>> {
    sql!(
        "SELECT runs.*, runs.project_id AS home, loops.created_at AS loop_created_at, private_to
          FROM runs JOIN loops ON loops.id = runs.loop_id WHERE runs.id = $1",
        id
    )
    .optional(db)
    .await
}

pub async fn home(db: &mut Conn, id: RunId) -> Result<Home> {
    sql!("SELECT project_id FROM runs WHERE id = $1", id).one(db).await
}

/// Gives the latest run of the line that `run` belongs to, unless that is `run` itself.
pub async fn continued_by(db: &mut Conn, run: &StoredRun) -> Result<Option<RunId>> {
    sql!("SELECT MAX(id) FROM runs WHERE first_run = $1 AND id > $2", run.first_of_line(), run.id).one(db).await
}

/// Whether a run is queued or running.
pub async fn is_at_work(db: &mut Conn, id: RunId) -> Result<bool> {
    sql!("SELECT id FROM runs WHERE id = $1 AND status IN ('queued', 'running')", id).exists(db).await
}

pub async fn is_unfinished(db: &mut Conn, id: RunId) -> Result<bool> {
    sql!("SELECT id FROM runs WHERE id = $1 AND status <> 'finished'", id).exists(db).await
}

/// Gives the ending that a run has been told to take. Its own process may not have heard of it yet.
pub async fn halt_of(db: &mut Conn, id: RunId) -> Result<Option<Ending>> {
    sql!("SELECT halt FROM runs WHERE id = $1", id).one(db).await
}

/// Lists the served runs that should be going on, each with the ending that it has been told to take.
pub async fn running(db: &mut Conn) -> Result<Vec<(RunId, Option<Ending>)>> {
    sql!("SELECT id, halt FROM runs WHERE status = 'running' AND project_id <> $1", Home::Foreground).all(db).await
}

pub async fn running_in_foreground(db: &mut Conn) -> Result<Vec<RunId>> {
    sql!("SELECT id FROM runs WHERE status = 'running' AND project_id = $1 ORDER BY id", Home::Foreground).all(db).await
}

/// Lists the served runs that have begun and not finished.
pub async fn under_way(db: &mut Conn) -> Result<Vec<RunId>> {
    sql!("SELECT id FROM runs WHERE project_id <> $1 AND (status = 'running' OR backoff IS NOT NULL)", Home::Foreground)
        .all(db)
        .await
}

/// Gives a queued run that has not begun a later subject.
pub async fn set_subject(tx: &mut Tx, id: RunId, subject: &Subject) -> Result<()> {
    sql!("UPDATE runs SET subject = $2 WHERE id = $1 AND status = 'queued' AND started_at IS NULL", id, subject)
        .run(tx)
        .await
}

/// Gives a running run another base, with the progress that goes with it.
pub async fn start_over(tx: &mut Tx, id: RunId, base: &Base, progress: &Progress) -> Result<()> {
    sql!("UPDATE runs SET base = $2, progress = $3 WHERE id = $1 AND status = 'running'", id, base, progress)
        .run(tx)
        .await
}

pub async fn set_base(store: &Store, id: RunId, base: &Base) -> Result<()> {
    sql!("UPDATE runs SET base = $2 WHERE id = $1", id, base).run_alone(store).await
}

/// Gives a finished run the definition and the base with which it is to be delivered after all.
pub async fn set_destination(tx: &mut Tx, id: RunId, definition: &Definition, base: &Base) -> Result<()> {
    sql!("UPDATE runs SET definition = $2, base = $3 WHERE id = $1", id, definition, base).run(tx).await
}

/// Does nothing to a run that has finished, or that waits for approval.
///
/// Progress into a first attempt holds no work yet, so it shares the sync of the next commit. That comes before anything
/// is spent.
pub async fn save_progress(store: &Store, id: RunId, progress: &Progress) -> Result<()> {
    let mut tx = store.write_unlocked().await?;
    sql!("UPDATE runs SET progress = $2 WHERE id = $1 AND status IN ('queued', 'running')", id, progress)
        .run(&mut tx)
        .await?;
    match progress.step == Step::Attempt && progress.attempts <= 1 {
        true => tx.commit_with_next_sync().await,
        false => tx.commit().await,
    }
}

/// Seals a run's resources into its row, where they stay until it finishes.
pub async fn freeze_resources(store: &Store, id: RunId, resources: &ResolvedResources) -> Result<()> {
    let sealed = store.cipher().seal(&resources_label(id), resources)?;
    sql!("UPDATE runs SET resources = $2 WHERE id = $1 AND status <> 'finished'", id, sealed).run_alone(store).await
}

pub fn frozen_resources(store: &Store, run: &StoredRun) -> Result<Option<ResolvedResources>> {
    run.resources.as_ref().map(|sealed| store.cipher().open(&resources_label(run.id), sealed)).transpose()
}

pub async fn requests(db: &mut Conn, id: RunId) -> Result<Vec<WriteRequest>> {
    sql!("SELECT requests FROM runs WHERE id = $1", id).one(db).await
}

pub async fn set_requests(tx: &mut Tx, id: RunId, requests: Vec<WriteRequest>) -> Result<()> {
    sql!("UPDATE runs SET requests = $2 WHERE id = $1", id, requests).run(tx).await
}

pub async fn add_attention(tx: &mut Tx, id: RunId, line: &str) -> Result<()> {
    sql!("UPDATE runs SET attention = attention || $2 WHERE id = $1", id, format!("{line}\n")).run(tx).await
}

/// Tells a loop's running runs to end, or `only` one of them. Gives how many had not been told before.
pub async fn halt(tx: &mut Tx, loop_id: LoopId, only: Option<RunId>, ending: &Ending) -> Result<u64> {
    sql!(
        "UPDATE runs SET halt = $3
          WHERE status = 'running' AND loop_id = $1 AND id = COALESCE($2, id) AND halt IS NULL",
        loop_id,
        only,
        ending
    )
    .changed_rows(tx)
    .await
}

/// Marks the running runs of a worker, or of the server itself, so that their next interruption does not count.
pub async fn expect_restart(store: &Store, worker: Option<&str>) -> Result<()> {
    sql!(
        "UPDATE runs SET expects_restart = 1 WHERE status = 'running' AND COALESCE(worker, '') = $1",
        worker.unwrap_or_default()
    )
    .run_alone(store)
    .await
}

/// Counts one more interruption of a running run, unless it was expected.
/// Gives its loop, and how many it has had.
pub async fn count_interruption(tx: &mut Tx, id: RunId) -> Result<Option<(LoopId, u64)>> {
    sql!(
        "UPDATE runs SET interruptions = interruptions + 1 - expects_restart, expects_restart = 0, extra_slots = 0
          WHERE id = $1 AND status = 'running'
          RETURNING loop_id, interruptions",
        id
    )
    .optional(tx)
    .await
}

/// Marks a run as finished, and frees what it held. Tells whether it was unfinished until now.
pub async fn finish(tx: &mut Tx, id: RunId, outcome: Outcome, progress: &Progress, now: Timestamp) -> Result<bool> {
    sql!("DELETE FROM run_keys WHERE run_id = $1", id).run(tx).await?;
    sql!(
        "UPDATE runs SET status = 'finished', outcome = $2, progress = $3, finished_at = $4, resources = NULL,
                          backoff = NULL, backoff_reason = NULL, worker = NULL, hand_over_at = NULL, checkpoint = NULL,
                          extra_slots = 0
          WHERE id = $1 AND status <> 'finished' RETURNING id",
        id,
        outcome,
        progress,
        now
    )
    .exists(tx)
    .await
}

/// Makes a finished or a waiting run a running one again.
pub async fn reopen(tx: &mut Tx, id: RunId, progress: &Progress) -> Result<()> {
    sql!(
        "UPDATE runs SET status = 'running', outcome = NULL, finished_at = NULL, halt = NULL, interruptions = 0,
                          progress = $2
          WHERE id = $1",
        id,
        progress
    )
    .run(tx)
    .await
}

/// The label is part of what is sealed, so it cannot change without a migration.
fn resources_label(id: RunId) -> String {
    format!("kit of the run {id}")
}
