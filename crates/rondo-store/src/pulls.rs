//! The pull requests that loops have opened. One is claimed before it is opened, so that two runs cannot both offer it.
//!
//! A thread is what the runs that share a pull request have in common: their issue, `carry`, or else the first of them.

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    access::Caller,
    events::{Facts, Subject},
    ids::{LoopId, ProjectId, PullId, RunId},
    money::Usd,
    notices::Topic,
    pulls::{Followed, Pull, PullState},
};
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::{AnyConnection, any::AnyRow};
use uuid::Uuid;

use crate::{
    Listing, Page, Store, StoredRun,
    columns::{Columns, integer, number},
    loops, notices, trends,
};

/// What a run would put into a new pull request.
pub struct Offer<'a> {
    pub repo: &'a str,
    pub target: &'a str,
    /// The commit that it builds on.
    pub parent: &'a str,
    pub fingerprint: &'a str,
    pub branch: &'a str,
    pub title: &'a str,
}

pub enum Claim {
    /// The run is to open it, or has done so.
    Own(Pull),
    /// The thread has one, to which the run adds.
    Living(Pull),
    /// The same change is open, or was rejected.
    Repeat(Pull),
}

pub struct StoredPull {
    pub pull: Pull,
    pub project: ProjectId,
    pub followed: Followed,
    pub(crate) thread: String,
}

/// Over a loop's whole life. The dollars are unknown once a model with no price has been called.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "PullRequestTotals")]
pub struct Totals {
    pub open: u64,
    pub merged: u64,
    pub closed: u64,
    /// Of all runs, whatever became of them.
    pub usd: Option<Usd>,
    pub usd_per_merged: Option<Usd>,
}

impl Store {
    /// The pull request that a run would add to. One that was closed may have been opened again.
    pub async fn living_pull(&self, run: &StoredRun, repo: &str) -> Result<Option<Pull>> {
        let query = sqlx::query(
            "SELECT record FROM pulls WHERE loop_id = $1 AND state IN ('open', 'closed') AND thread = $2 AND repo = $3
             ORDER BY state DESC, id DESC LIMIT 1",
        );
        let found =
            query.bind(run.loop_id.to_string()).bind(&run.thread).bind(repo).fetch_optional(&self.reader).await?;
        found.map(|row| row.json("record")).transpose()
    }

    pub async fn first_parent(&self, id: PullId) -> Result<String> {
        let query = sqlx::query("SELECT first_parent FROM pulls WHERE id = $1").bind(id.to_string());
        query.fetch_one(&self.reader).await?.text("first_parent")
    }

    /// Takes that of the whole pull request, after a further commit.
    pub async fn add_fingerprint(&self, id: PullId, fingerprint: &str) -> Result<()> {
        let update = sqlx::query("UPDATE pulls SET fingerprints = fingerprints || ' ' || $2 WHERE id = $1");
        self.write_alone(update.bind(id.to_string()).bind(fingerprint)).await
    }

    /// For a claim of which the forge knows nothing. It stands while its run is being delivered again.
    pub async fn release_claim(&self, id: PullId) -> Result<()> {
        let release = sqlx::query(
            "DELETE FROM pulls WHERE id = $1 AND state = 'opening'
                AND (SELECT status FROM runs WHERE runs.id = opened_by) = 'finished'",
        );
        self.write_alone(release.bind(id.to_string())).await
    }

    pub async fn claim_pull(&self, run: &StoredRun, offer: &Offer<'_>, now: Timestamp) -> Result<Claim> {
        let mut tx = self.write().await?;
        let of_loop = |sql| sqlx::query(sql).bind(run.loop_id.to_string()).bind(offer.repo.to_owned());
        let own = of_loop("SELECT record FROM pulls WHERE loop_id = $1 AND repo = $2 AND opened_by = $3");
        if let Some(row) = own.bind(run.id.to_string()).fetch_optional(&mut *tx).await? {
            return Ok(Claim::Own(row.json("record")?));
        }
        if let Some(pull) = living(&mut tx, run, offer.repo).await? {
            return Ok(Claim::Living(pull));
        }
        let same = of_loop(
            "SELECT record FROM pulls WHERE loop_id = $1 AND repo = $2 AND target = $3 AND state <> 'merged'
                AND fingerprints LIKE '%' || $4 || '%'",
        );
        if let Some(row) = same.bind(offer.target).bind(offer.fingerprint).fetch_optional(&mut *tx).await? {
            return Ok(Claim::Repeat(row.json("record")?));
        }
        let pull = Pull {
            id: Uuid::now_v7().into(),
            loop_id: run.loop_id,
            repo: offer.repo.to_owned(),
            state: PullState::Opening,
            number: None,
            url: None,
            title: offer.title.to_owned(),
            branch: offer.branch.to_owned(),
            run_ids: vec![run.id],
            rounds: 0,
            created_at: now,
            ended_at: None,
        };
        let insert = of_loop(
            "INSERT INTO pulls (loop_id, repo, id, project_id, thread, fingerprints, opened_by, record, target,
                first_parent, state, followed)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, 'opening', '{}')",
        );
        let insert =
            insert.bind(pull.id.to_string()).bind(number(run.project)).bind(&run.thread).bind(offer.fingerprint);
        let insert = insert.bind(run.id.to_string()).bind(serde_json::to_string(&pull)?);
        insert.bind(offer.target).bind(offer.parent).execute(&mut *tx).await?;
        tx.commit().await?;
        Ok(Claim::Own(pull))
    }

    /// Records that the forge has the run's commit, which is on top of `parent`. A second call does nothing more.
    pub async fn record_push(
        &self,
        id: PullId,
        run: RunId,
        at: (u64, &str),
        parent: &str,
        now: Timestamp,
    ) -> Result<()> {
        let mut tx = self.write().await?;
        let mut stored = load(&mut tx, id).await?;
        let pull = &mut stored.pull;
        if pull.state == PullState::Opening {
            pull.state = PullState::Open;
            pull.number = Some(at.0);
            pull.url = Some(at.1.to_owned());
            tell(&mut tx, &stored, Topic::PullRequestOpened, "", now).await?;
        } else if !pull.run_ids.contains(&run) {
            pull.run_ids.push(run);
            stored.followed.superseded = parent.to_owned();
        }
        save(&mut tx, &stored).await?;
        Ok(tx.commit().await?)
    }

    /// Records that a pull request is merged, closed or open again.
    pub async fn record_pull_state(&self, id: PullId, state: PullState, now: Timestamp) -> Result<()> {
        let mut tx = self.write().await?;
        let mut stored = load(&mut tx, id).await?;
        if std::mem::replace(&mut stored.pull.state, state) != state {
            stored.pull.ended_at = (state != PullState::Open).then_some(now);
            match state {
                PullState::Merged => {
                    trends::count(&mut tx, stored.project, state, 1, now).await?;
                    tell(&mut tx, &stored, Topic::PullRequestMerged, "", now).await?;
                }
                PullState::Closed => tell(&mut tx, &stored, Topic::PullRequestClosed, "", now).await?,
                PullState::Open | PullState::Opening => {}
            }
        }
        save(&mut tx, &stored).await?;
        Ok(tx.commit().await?)
    }

    /// The open ones, and the latest that were rejected.
    pub async fn pulls_to_mention(&self, of: LoopId) -> Result<Vec<Pull>> {
        let query = sqlx::query(
            "SELECT record FROM pulls WHERE loop_id = $1 AND state IN ('open', 'closed') ORDER BY state DESC, id DESC LIMIT 30",
        );
        query.bind(of.to_string()).fetch_all(&self.reader).await?.iter().map(|row| row.json("record")).collect()
    }

    pub async fn pulls(&self, caller: &Caller, of: LoopId, page: &Page) -> Result<(Listing<Pull>, Totals)> {
        self.find_loop(caller, of).await?;
        let query = sqlx::query("SELECT record FROM pulls WHERE loop_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3");
        let listing = page.fetch(query.bind(of.to_string()), &self.reader, |row| row.json("record")).await?;
        let counts = sqlx::query(
            "SELECT COUNT(CASE WHEN state = 'open' THEN 1 END) AS open_count,
                COUNT(CASE WHEN state = 'merged' THEN 1 END) AS merged, COUNT(CASE WHEN state = 'closed' THEN 1 END) AS closed,
                (SELECT COUNT(*) FROM model_calls WHERE loop_id = $1 AND usd IS NULL AND tokens > 0) AS unpriced,
                COALESCE((SELECT usd FROM tallies WHERE period = 'loop ' || $1), 0) AS usd
             FROM pulls WHERE loop_id = $1",
        );
        let row = counts.bind(of.to_string()).fetch_one(&self.reader).await?;
        let merged = row.count("merged")?;
        let usd = (row.count("unpriced")? == 0).then_some(Usd(row.count("usd")?));
        let usd_per_merged = usd.and_then(|usd| usd.0.checked_div(merged)).map(Usd);
        Ok((
            listing,
            Totals { open: row.count("open_count")?, merged, closed: row.count("closed")?, usd, usd_per_merged },
        ))
    }
}

/// The thread of one of the loop's own open pull requests, if the subject is one.
pub(crate) async fn thread_of(db: &mut AnyConnection, of: LoopId, subject: Option<&Subject>) -> Result<Option<String>> {
    let Some((repo, own)) = subject.and_then(Subject::numbered) else { return Ok(None) };
    let query =
        sqlx::query("SELECT thread FROM pulls WHERE loop_id = $1 AND state = 'open' AND repo = $2 AND number = $3");
    let found = query.bind(of.to_string()).bind(repo).bind(integer(own)).fetch_optional(db).await?;
    found.map(|row| row.text("thread")).transpose()
}

/// Whether a run on this thread would make one pull request too many.
pub(crate) async fn is_held_back(db: &mut AnyConnection, of: LoopId, thread: &str, most: u64) -> Result<bool> {
    let query = sqlx::query("SELECT DISTINCT thread FROM offers WHERE loop_id = $1");
    let rows = query.bind(of.to_string()).fetch_all(db).await?;
    let threads = rows.iter().map(|row| row.text("thread")).collect::<Result<Vec<_>>>()?;
    Ok(threads.len() as u64 >= most && !threads.iter().any(|open| open == thread))
}

/// Has the pull requests that an event may be about looked at now. A check names none, so that is all that are open.
pub(crate) async fn wake(db: &mut AnyConnection, project: ProjectId, facts: &Facts) -> Result<()> {
    let update = match facts.subject.as_ref().and_then(Subject::numbered) {
        Some((_, own)) => {
            sqlx::query("UPDATE pulls SET look_at = 0 WHERE number = $1 AND project_id = $2 AND repo = $3")
                .bind(integer(own))
        }
        None => sqlx::query("UPDATE pulls SET look_at = 0 WHERE state = 'open' AND project_id = $1 AND repo = $2"),
    };
    update.bind(number(project)).bind(&facts.repo).execute(db).await?;
    Ok(())
}

/// Has what may have waited for a finished run looked at, and what it claimed, which the forge may have opened unheard.
/// Nothing looks after a foreground run, so its claims are given up.
pub(crate) async fn after_run(db: &mut AnyConnection, of: LoopId, run: RunId, thread: &str) -> Result<()> {
    let release =
        sqlx::query("DELETE FROM pulls WHERE loop_id = $1 AND state = 'opening' AND opened_by = $2 AND project_id = 0");
    release.bind(of.to_string()).bind(run.to_string()).execute(&mut *db).await?;
    let wake = sqlx::query(
        "UPDATE pulls SET look_at = 0 WHERE loop_id = $1 AND state IN ('opening', 'open') AND thread = $2 AND project_id <> 0",
    );
    wake.bind(of.to_string()).bind(thread).execute(db).await?;
    Ok(())
}

pub(crate) async fn tell(
    db: &mut AnyConnection,
    about: &StoredPull,
    topic: Topic,
    words: &str,
    now: Timestamp,
) -> Result<()> {
    let pull = &about.pull;
    let mut of = loops::load(db, about.pull.loop_id).await?;
    if about.project.is_served() {
        of.tell(
            topic,
            pull.run_ids.last().copied(),
            format!("{}\n{}\n{words}", pull.url.as_deref().unwrap_or_default(), pull.title),
        );
    }
    notices::post(db, &mut of, now).await
}

pub(crate) async fn load(db: &mut AnyConnection, id: PullId) -> Result<StoredPull> {
    read(&sqlx::query("SELECT * FROM pulls WHERE id = $1").bind(id.to_string()).fetch_one(db).await?)
}

pub(crate) fn read(row: &AnyRow) -> Result<StoredPull> {
    let pull = row.json("record")?;
    let followed = row.json("followed")?;
    let thread = row.text("thread")?;
    Ok(StoredPull { pull, project: row.project()?, followed, thread })
}

pub(crate) async fn save(db: &mut AnyConnection, StoredPull { pull, followed, .. }: &StoredPull) -> Result<()> {
    let update = sqlx::query(
        "UPDATE pulls SET record = $2, followed = $3, state = $4, number = $5,
            look_at = CASE WHEN $4 <> 'merged' AND project_id <> 0 THEN COALESCE(look_at, 0) END
         WHERE id = $1",
    );
    let update =
        update.bind(pull.id.to_string()).bind(serde_json::to_string(pull)?).bind(serde_json::to_string(followed)?);
    update.bind(pull.state.to_string()).bind(pull.number.map(integer)).execute(db).await?;
    Ok(())
}

async fn living(db: &mut AnyConnection, run: &StoredRun, repo: &str) -> Result<Option<Pull>> {
    let query = sqlx::query(
        "SELECT record FROM pulls WHERE loop_id = $1 AND state IN ('opening', 'open') AND thread = $2 AND repo = $3
         ORDER BY id DESC LIMIT 1",
    );
    let found = query.bind(run.loop_id.to_string()).bind(&run.thread).bind(repo).fetch_optional(db).await?;
    found.map(|row| row.json("record")).transpose()
}
