//! Changes of a loop's status: those that people order, and those that time and finished runs bring.

use anyhow::{Result, bail};
use jiff::Timestamp;
use rondo_core::{
    access::{Action, Caller, Denied, KeyScope},
    ids::LoopId,
    loops::{Loop, LoopStatus, Order, Recheck, Unfinished},
    run::Reason,
};
use sqlx::{AnyConnection, any::AnyRow};

use crate::{Room, Store, audit, columns::Columns, edits, loops, notices, queue, tallies::Periods, watches, workers};

impl Store {
    /// A stop fences the triggers, empties the queue and marks the running runs, all in this one transaction.
    pub async fn order(
        &self,
        caller: &Caller,
        id: LoopId,
        order: Order,
        why: Option<String>,
        now: Timestamp,
    ) -> Result<Loop> {
        caller.needs(KeyScope::Write)?;
        let mut tx = self.write().await?;
        let mut ordered =
            loops::find(&mut tx, caller, id, if order == Order::Archive { Action::Archive } else { Action::Signal })
                .await?;
        if order == Order::Archive && ordered.state.declared.is_some() && !ordered.state.is_archived() {
            edits::check_editable(&ordered.state)?;
        }
        obey(&mut tx, caller, &mut ordered, order, why, now).await?;
        tx.commit().await?;
        Ok(ordered)
    }

    /// Archives a loop, and lets its runs finish.
    pub async fn retire_loop(&self, caller: &Caller, id: LoopId, now: Timestamp) -> Result<()> {
        caller.needs(KeyScope::Write)?;
        let mut tx = self.write().await?;
        let mut retired = loops::find(&mut tx, caller, id, Action::Archive).await?;
        if retired.state.is_archived() {
            bail!(Denied::NotFound("loop"));
        }
        edits::check_editable(&retired.state)?;
        retire(&mut tx, &mut retired, &caller.name, "it has been deleted".into(), now).await?;
        audit::record(&mut tx, caller, "loop.archive", id, now).await?;
        Ok(tx.commit().await?)
    }

    /// For a store that has been restored from a backup. Gives how many were active.
    pub async fn pause_all(&self, why: &str, now: Timestamp) -> Result<u64> {
        let mut tx = self.write().await?;
        let active =
            sqlx::query("SELECT id FROM loops WHERE status = 'active' AND project_id <> 0").fetch_all(&mut *tx).await?;
        for row in &active {
            let mut paused = loops::load(&mut tx, row.parsed("id")?).await?;
            paused.obey(Order::Pause, "rondo", Some(why.to_owned()), Unfinished::default(), now)?;
            settle(&mut tx, &mut paused, now).await?;
        }
        tx.commit().await?;
        Ok(active.len() as u64)
    }

    /// The first of the loops that the scheduler must look at now.
    pub async fn due_loops(&self, now: Timestamp) -> Result<Vec<LoopId>> {
        let query = sqlx::query("SELECT id FROM loops WHERE wake_at <= $1 ORDER BY wake_at LIMIT 1000");
        query.bind(now.as_millisecond()).fetch_all(&self.reader).await?.iter().map(|row| row.parsed("id")).collect()
    }

    pub async fn next_wake(&self, now: Timestamp) -> Result<Option<Timestamp>> {
        let query = sqlx::query("SELECT MIN(wake_at) AS next FROM loops WHERE wake_at > $1");
        query.bind(now.as_millisecond()).fetch_one(&self.reader).await?.optional("next", AnyRow::time)
    }

    /// Does whatever time has made due for some loops. A slot is claimed and admitted together, or not at all.
    pub async fn tend(&self, loops: &[LoopId], room: &Room, now: Timestamp) -> Result<()> {
        let mut tx = self.write().await?;
        for id in loops {
            self.tend_one(&mut tx, *id, room, now).await?;
        }
        Ok(tx.commit().await?)
    }

    async fn tend_one(&self, db: &mut AnyConnection, id: LoopId, room: &Room, now: Timestamp) -> Result<()> {
        let mut tended = loops::load(db, id).await?;
        if tended.state.status.is_live() {
            for slot in tended.state.cursors.claim(&tended.definition, now) {
                self.fire_slot(db, &mut tended, slot, room, now).await?;
            }
        } else if tended.state.status == LoopStatus::Stopped && tended.wake_at().is_some_and(|due| due <= now) {
            recheck(db, &mut tended, now).await?;
        }
        settle(db, &mut tended, now).await
    }
}

pub(crate) async fn obey(
    db: &mut AnyConnection,
    caller: &Caller,
    ordered: &mut Loop,
    order: Order,
    why: Option<String>,
    now: Timestamp,
) -> Result<()> {
    let id = ordered.id;
    let runs = queue::unfinished(db, ordered.id).await?;
    ordered.obey(order, &caller.name, why, runs, now)?;
    if ordered.state.status == LoopStatus::Stopping {
        queue::halt_running(db, id, None, &Reason::Cancelled.because(format!("{} stopped the loop", caller.name)))
            .await?;
    }
    match order {
        Order::Archive => watches::subscribe(db, ordered, now).await?,
        Order::Resume => {
            let wake = sqlx::query("UPDATE pulls SET look_at = 0 WHERE loop_id = $1 AND state = 'open'");
            wake.bind(id.to_string()).execute(&mut *db).await?;
        }
        Order::Drain => queue::hasten(db, id, now).await?,
        Order::Pause | Order::Stop => {}
    }
    settle(db, ordered, now).await?;
    audit::record(db, caller, &format!("loop.{order}"), id, now).await
}

pub(crate) async fn retire(
    db: &mut AnyConnection,
    retired: &mut Loop,
    by: &str,
    why: String,
    now: Timestamp,
) -> Result<()> {
    retired.retire(by, why, now);
    watches::subscribe(db, retired, now).await?;
    settle(db, retired, now).await
}

/// Draws the consequences of a change to a loop or its runs, and saves the loop.
pub(crate) async fn settle(db: &mut AnyConnection, settled: &mut Loop, now: Timestamp) -> Result<()> {
    let mut runs = queue::unfinished(db, settled.id).await?;
    settled.check_totals(counted_runs(db, settled, now).await?, runs, now);
    if settled.discards_its_queue() {
        queue::cancel_queued(db, settled, None, "the loop ended while the run was waiting", now).await?;
        runs = queue::unfinished(db, settled.id).await?;
    }
    settled.state.awaits.take_if(|_| runs.parked == 0);
    if settled.state.out_of_time {
        queue::halt_running(db, settled.id, None, &Reason::Timeout.because("the loop reached limits.total.time"))
            .await?;
    }
    if !settled.state.status.is_live() && runs.running + runs.queued == 0 {
        let query = sqlx::query(
            "SELECT last_outside_write, (SELECT MAX(created_at) FROM model_calls WHERE loop_id = $1) AS last_call
             FROM loops WHERE id = $1",
        );
        let row = query.bind(settled.id.to_string()).fetch_one(&mut *db).await?;
        settled.conclude(
            row.optional("last_call", AnyRow::time)?,
            row.optional("last_outside_write", AnyRow::time)?,
            now,
        );
    }
    if matches!(settled.state.status, LoopStatus::Stopping | LoopStatus::Stopped) {
        settled.count_processes(workers::unreported(db, settled.id).await?);
    }
    settled.tell_if_overdue(now);
    notices::post(db, settled, now).await?;
    loops::save(db, settled).await
}

/// Toward `limits.total.runs`, so there is nothing to read without that.
async fn counted_runs(db: &mut AnyConnection, of: &Loop, now: Timestamp) -> Result<u64> {
    if of.definition.limits.total_runs.is_none() {
        return Ok(0);
    }
    let [_, _, total, _] = Periods::new(of.project, of.id, &of.definition, None, now).read(db).await?;
    Ok(total.runs)
}

/// Cancels the newest queued runs until the limits on runs hold, which an edit may have lowered.
pub(crate) async fn trim_queue(db: &mut AnyConnection, of: &mut Loop, now: Timestamp) -> Result<()> {
    let periods = Periods::new(of.project, of.id, &of.definition, None, now);
    loop {
        let [_, day, total, _] = periods.read(db).await?;
        let [_, today, ever, _] = periods.names();
        let limits = &of.definition.limits;
        let over = match limits.total_runs.is_some_and(|limit| total.runs > limit) {
            true => ever,
            false if day.runs > limits.day_runs => today,
            false => return Ok(()),
        };
        let Some(newest) = queue::newest_counted(db, of.id, over).await? else { return Ok(()) };
        queue::cancel_queued(db, of, Some(newest), "a limit on runs was lowered", now).await?;
    }
}

async fn recheck(db: &mut AnyConnection, stopped: &mut Loop, now: Timestamp) -> Result<()> {
    let Some(receipt) = &mut stopped.state.receipt else { return Ok(()) };
    let row = sqlx::query(
        "SELECT (SELECT COUNT(*) FROM runs WHERE loop_id = $1 AND (finished_at IS NULL OR finished_at > $2)) AS runs,
                (SELECT COUNT(*) FROM model_calls WHERE loop_id = $1 AND created_at > $2) AS calls",
    )
    .bind(stopped.id.to_string())
    .bind(receipt.stopped_at.unwrap_or(receipt.requested_at).as_millisecond())
    .fetch_one(db)
    .await?;
    receipt.recheck =
        Some(Recheck { checked_at: now, runs_since: row.count("runs")?, model_calls_since: row.count("calls")? });
    Ok(())
}
