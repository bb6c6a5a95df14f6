//! Served runs that wait, start, are halted, or are taken up again after a crash.

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    access::{Action, Caller, KeyScope},
    admission::Waiting,
    ids::{LoopId, RunId},
    loops::{Loop, Unfinished},
    progress::{Progress, Step},
    run::{Ending, Outcome, Reason},
};
use sqlx::{AnyConnection, any::AnyRow};
use uuid::Uuid;

use crate::{
    Room, Store, audit,
    columns::{Columns, integer},
    lane, ledger, lifecycle, loops,
    peers::{self, Channel},
    seats::Seats,
    tallies::{Change, Periods},
    trends,
};

const MOST_INTERRUPTIONS: i64 = 3;

impl Store {
    /// Starts queued runs while there is room. The loop whose last turn is longest ago goes first. A loop with a parked run
    /// begins no other. Tells whether any started.
    pub async fn start_queued(&self, room: &Room, now: Timestamp) -> Result<bool> {
        let ready = sqlx::query("SELECT 1 AS found FROM runs WHERE status = 'queued' AND ready_at <= $1 LIMIT 1");
        if ready.bind(now.as_millisecond()).fetch_optional(&self.reader).await?.is_none() {
            return Ok(false);
        }
        let mut tx = self.write().await?;
        let mut has_started = false;
        let mut seats = Seats::read(&mut tx, room).await?;
        while let Some(labels) = seats.free_labels() {
            let next = sqlx::query(
                "UPDATE runs SET status = 'running', awaits = NULL, started_at = COALESCE(started_at, $1) WHERE id = (
                    SELECT run_id FROM (
                        SELECT last_turn, (
                            SELECT id FROM runs WHERE status = 'queued' AND loop_id = loops.id AND ready_at <= $1
                               AND REPLACE($2, ' ' || runs_on || ' ', '') <> $2
                                AND (awaits IS NOT NULL
                                    OR loops.id NOT IN (SELECT loop_id FROM runs WHERE awaits IS NOT NULL)
                                    AND (most_open IS NULL
                                        OR thread IN (SELECT thread FROM offers WHERE loop_id = loops.id)
                                        OR most_open > (
                                            SELECT COUNT(DISTINCT thread) FROM offers WHERE loop_id = loops.id))
                                    AND (
                                        mode = 'allow'
                                        OR lane = '' AND loops.id NOT IN (
                                            SELECT loop_id FROM runs WHERE status = 'running')
                                        OR lane <> '' AND id NOT IN (
                                            SELECT run_id FROM run_keys JOIN busy_keys USING (name)
                                            WHERE running >= most)))
                            ORDER BY id LIMIT 1) AS run_id
                        FROM loops WHERE status IN ('active', 'draining')
                            AND id IN (SELECT loop_id FROM runs WHERE status = 'queued')) AS firsts
                    WHERE run_id IS NOT NULL ORDER BY last_turn, run_id LIMIT 1)
                 RETURNING id, loop_id, runs_on, held_by",
            );
            let Some(next) = next.bind(now.as_millisecond()).bind(labels).fetch_optional(&mut *tx).await? else {
                break;
            };
            let last = next.optional("held_by", AnyRow::text)?;
            seats.take(&mut tx, next.parsed("id")?, &next.text("runs_on")?, last.as_deref()).await?;
            take_turn(&mut tx, next.parsed("loop_id")?).await?;
            has_started = true;
        }
        tx.commit().await?;
        Ok(has_started)
    }

    /// When the next debounce ends.
    pub async fn next_ready(&self, now: Timestamp) -> Result<Option<Timestamp>> {
        let query = sqlx::query("SELECT MIN(ready_at) AS next FROM runs WHERE status = 'queued' AND ready_at > $1");
        query.bind(now.as_millisecond()).fetch_one(&self.reader).await?.optional("next", AnyRow::time)
    }

    /// The served runs that should be going on, each with the ending that it has been told to take.
    pub async fn running(&self) -> Result<Vec<(RunId, Option<Ending>)>> {
        let query = sqlx::query("SELECT id, halt FROM runs WHERE status = 'running' AND project_id <> 0");
        let rows = query.fetch_all(&self.reader).await?;
        rows.iter().map(|row| Ok((row.parsed("id")?, row.optional("halt", AnyRow::json)?))).collect()
    }

    /// Records that a run's driver died. Tells whether it has now died too often.
    pub async fn interrupt(&self, run: RunId) -> Result<bool> {
        let mut tx = self.write().await?;
        let is_hopeless = interrupt(&mut tx, run).await?;
        tx.commit().await?;
        Ok(is_hopeless)
    }

    /// The ending that a run has been told to take.
    pub async fn halt_of(&self, run: RunId) -> Result<Option<Ending>> {
        halt_of(&mut *self.reader.acquire().await?, run).await
    }

    /// Does nothing to a finished run.
    pub async fn cancel_run(&self, caller: &Caller, run: RunId, now: Timestamp) -> Result<()> {
        caller.needs(KeyScope::Write)?;
        let id = self.stored_run(run).await?.loop_id;
        let why = format!("{} cancelled the run", caller.name);
        let mut tx = self.write().await?;
        let mut of = loops::find(&mut tx, caller, id, Action::Signal).await?;
        cancel_queued(&mut tx, &mut of, Some(run), &why, now).await?;
        halt_running(&mut tx, id, Some(run), &Reason::Cancelled.because(why)).await?;
        lifecycle::settle(&mut tx, &mut of, now).await?;
        audit::record(&mut tx, caller, "run.cancel", run, now).await?;
        Ok(tx.commit().await?)
    }
}

/// Of all served loops.
pub(crate) async fn count_running(db: &mut AnyConnection) -> Result<u64> {
    let query = sqlx::query("SELECT COUNT(*) AS runs FROM runs WHERE status = 'running' AND project_id <> 0");
    query.fetch_one(db).await?.count("runs")
}

pub(crate) async fn count_queued(db: &mut AnyConnection) -> Result<u64> {
    sqlx::query("SELECT COUNT(*) AS runs FROM runs WHERE status = 'queued'").fetch_one(db).await?.count("runs")
}

/// Its open reservations stand, and a run that keeps dying is ended. Tells whether it has now died too often.
pub(crate) async fn interrupt(db: &mut AnyConnection, run: RunId) -> Result<bool> {
    let ending = Reason::Interrupted.because(format!("the run was interrupted more than {MOST_INTERRUPTIONS} times"));
    let update = sqlx::query(
        "UPDATE runs SET interruptions = interruptions + 1, halt = COALESCE(halt, CASE WHEN interruptions >= $2 THEN $3 END)
         WHERE id = $1 AND status = 'running' RETURNING interruptions",
    );
    let update = update.bind(run.to_string()).bind(MOST_INTERRUPTIONS).bind(serde_json::to_string(&ending)?);
    let count = update.fetch_optional(&mut *db).await?.map_or(Ok(0), |row| row.count("interruptions"))?;
    ledger::close_lost_calls(db, run).await?;
    Ok(count > MOST_INTERRUPTIONS.unsigned_abs())
}

/// The run's own process may not have heard yet.
pub(crate) async fn halt_of(db: &mut AnyConnection, run: RunId) -> Result<Option<Ending>> {
    let query = sqlx::query("SELECT halt FROM runs WHERE id = $1").bind(run.to_string());
    query.fetch_one(db).await?.optional("halt", AnyRow::json)
}

pub(crate) async fn unfinished(db: &mut AnyConnection, of: LoopId) -> Result<Unfinished> {
    let query = sqlx::query(
        "SELECT (SELECT COUNT(*) FROM runs WHERE status = 'running' AND loop_id = $1) AS running,
                (SELECT COUNT(*) FROM runs WHERE status = 'queued' AND loop_id = $1) AS queued,
                (SELECT COUNT(*) FROM runs WHERE awaits IS NOT NULL AND loop_id = $1) AS parked",
    );
    let row = query.bind(of.to_string()).fetch_one(db).await?;
    Ok(Unfinished { running: row.count("running")?, queued: row.count("queued")?, parked: row.count("parked")? })
}

pub(crate) async fn newest_waiting(db: &mut AnyConnection, of: LoopId, lane: &str) -> Result<Option<Waiting>> {
    let query = sqlx::query(
        "SELECT id, ready_at, (SELECT COUNT(*) FROM fires WHERE run_id = runs.id) AS fires
         FROM runs WHERE status = 'queued' AND loop_id = $1 AND lane = $2 ORDER BY id DESC LIMIT 1",
    );
    let read = |row: AnyRow| {
        Ok(Waiting { run: row.parsed("id")?, ready_at: row.time("ready_at")?, fires: row.count("fires")? })
    };
    query.bind(of.to_string()).bind(lane).fetch_optional(db).await?.map(read).transpose()
}

/// The newest of a loop's runs that have not begun and that count toward the tally `period`.
pub(crate) async fn newest_counted(db: &mut AnyConnection, of: LoopId, period: &str) -> Result<Option<RunId>> {
    let query = sqlx::query(
        "SELECT id FROM runs WHERE status = 'queued' AND loop_id = $1 AND awaits IS NULL AND periods LIKE $2
         ORDER BY id DESC LIMIT 1",
    );
    let newest = query.bind(of.to_string()).bind(format!("%\n{period}\n%")).fetch_optional(db).await?;
    newest.map(|row| row.parsed("id")).transpose()
}

/// Lets a loop's debounced runs start at `latest`, if they were to wait longer.
pub(crate) async fn hasten(db: &mut AnyConnection, of: LoopId, latest: Timestamp) -> Result<()> {
    let update = sqlx::query(
        "UPDATE runs SET ready_at = $2 WHERE status = 'queued' AND loop_id = $1 AND ready_at > $2 AND awaits IS NULL",
    );
    update.bind(of.to_string()).bind(latest.as_millisecond()).execute(db).await?;
    Ok(())
}

/// Lets a changed `deliver.max_open` reach the runs that wait.
pub(crate) async fn set_most_open(db: &mut AnyConnection, of: &Loop) -> Result<()> {
    let update = sqlx::query(
        "UPDATE runs SET most_open = $2 WHERE status = 'queued' AND loop_id = $1 AND most_open IS NOT NULL",
    );
    update.bind(of.id.to_string()).bind(integer(of.definition.deliver.max_open)).execute(db).await?;
    Ok(())
}

/// Sends the loop to the back of the line. Ids sort by time, and no two are equal.
pub(crate) async fn take_turn(db: &mut AnyConnection, of: LoopId) -> Result<()> {
    let update = sqlx::query("UPDATE loops SET last_turn = $2 WHERE id = $1");
    update.bind(of.to_string()).bind(Uuid::now_v7().to_string()).execute(db).await?;
    Ok(())
}

/// Tells a loop's running runs to end, or `only` one of them.
pub(crate) async fn halt_running(
    db: &mut AnyConnection,
    of: LoopId,
    only: Option<RunId>,
    ending: &Ending,
) -> Result<()> {
    let update = sqlx::query(
        "UPDATE runs SET halt = $3 WHERE status = 'running' AND loop_id = $1 AND id = COALESCE($2, id) AND halt IS NULL",
    );
    let update = update.bind(of.to_string()).bind(only.map(|run| run.to_string())).bind(serde_json::to_string(ending)?);
    if update.execute(&mut *db).await?.rows_affected() > 0 {
        peers::signal(db, Channel::Halts, None).await?;
    }
    Ok(())
}

/// Finishes a loop's queued runs, or `only` one of them.
pub(crate) async fn cancel_queued(
    db: &mut AnyConnection,
    of: &mut Loop,
    only: Option<RunId>,
    why: &str,
    now: Timestamp,
) -> Result<()> {
    // A parked run has work to save, so a driver must end it.
    let wake = sqlx::query(
        "UPDATE runs SET status = 'running', awaits = NULL, halt = $3
         WHERE status = 'queued' AND loop_id = $1 AND id = COALESCE($2, id) AND awaits IS NOT NULL",
    );
    let halt = serde_json::to_string(&Reason::Cancelled.because(why))?;
    wake.bind(of.id.to_string()).bind(only.map(|run| run.to_string())).bind(halt).execute(&mut *db).await?;

    let progress = Progress { step: Step::Finish, ending: Some(Reason::Cancelled.because(why)), ..Progress::default() };
    let updated = sqlx::query(
        "UPDATE runs SET status = 'finished', outcome = 'stopped', progress = $3, finished_at = $4
         WHERE status = 'queued' AND loop_id = $1 AND id = COALESCE($2, id) RETURNING id, periods",
    )
    .bind(of.id.to_string())
    .bind(only.map(|run| run.to_string()))
    .bind(serde_json::to_string(&progress)?)
    .bind(now.as_millisecond())
    .fetch_all(&mut *db)
    .await?;
    for row in &updated {
        // It never began, so it uses up no limit.
        Periods::from_row(row)?.add(db, Change { runs: -1, ..Change::default() }).await?;
        lane::leave(db, row.parsed("id")?).await?;
    }
    if !updated.is_empty() {
        trends::count(db, of.project, Outcome::Stopped, updated.len() as i64, now).await?;
    }
    of.state.finished_runs += updated.len() as u64;
    Ok(())
}
