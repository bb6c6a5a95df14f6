//! Starts the rounds in which a loop mends its own pull requests, and takes up deliveries that failed.

use anyhow::{Result, bail};
use jiff::Timestamp;
use rondo_core::{
    access::{Action, Caller, Denied, KeyScope},
    events::Subject,
    ids::RunId,
    loops::LoopStatus,
    notices::Topic,
    progress::{Progress, Step},
    pulls::{PullState, Sighting},
    run::{Outcome, RunStatus},
};

use crate::{Room, Store, StoredPull, audit, columns::Columns, lifecycle, loops, pulls, trends};

impl Store {
    pub async fn due_pulls(&self, now: Timestamp) -> Result<Vec<StoredPull>> {
        let query =
            sqlx::query("SELECT * FROM pulls WHERE look_at IS NOT NULL AND look_at <= $1 ORDER BY look_at LIMIT 100");
        query.bind(now.as_millisecond()).fetch_all(&self.reader).await?.iter().map(pulls::read).collect()
    }

    /// To be called before a look, so that an event which comes during it brings another.
    pub async fn look_again_at(&self, about: &StoredPull, next: Option<Timestamp>) -> Result<()> {
        let update = sqlx::query("UPDATE pulls SET look_at = $2 WHERE id = $1");
        self.write_alone(update.bind(about.pull.id.to_string()).bind(next.map(Timestamp::as_millisecond))).await
    }

    /// Acts on what a forge showed of the pull request as it was `asked` about. While the loop is not active, or has a
    /// run on the same thread, that is left for a later look.
    pub async fn follow_up(&self, asked: &StoredPull, seen: &Sighting, room: &Room, now: Timestamp) -> Result<()> {
        let mut tx = self.write().await?;
        let mut stored = pulls::load(&mut tx, asked.pull.id).await?;
        let mut of = loops::load(&mut tx, stored.pull.loop_id).await?;
        let working =
            sqlx::query("SELECT id FROM runs WHERE status IN ('queued', 'running') AND loop_id = $1 AND thread = $2");
        let is_worked_on =
            working.bind(of.id.to_string()).bind(&stored.thread).fetch_optional(&mut *tx).await?.is_some();
        let is_current = stored.pull.state == PullState::Open && stored.pull.run_ids == asked.pull.run_ids;
        let Some(number) =
            stored.pull.number.filter(|_| is_current && !is_worked_on && of.state.status == LoopStatus::Active)
        else {
            return Ok(());
        };

        let mut followed = stored.followed.clone();
        let response = followed.respond(seen, stored.pull.rounds, &of.definition.deliver, now);
        if let Some(payload) = &response.fix {
            let subject = Subject::FollowUp { repo: stored.pull.repo.clone(), number };
            followed.refused = self.fire_follow_up(&mut tx, &mut of, (&stored, subject, payload), room, now).await?;
            lifecycle::settle(&mut tx, &mut of, now).await?;
            if followed.refused.is_some() {
                stored.followed.refused = followed.refused;
                pulls::save(&mut tx, &stored).await?;
                return Ok(tx.commit().await?);
            }
            stored.pull.rounds += 1;
        }
        if !response.attention.is_empty() {
            pulls::tell(&mut tx, &stored, Topic::Attention, &response.attention.join("\n"), now).await?;
        }
        if std::mem::replace(&mut stored.followed, followed) != stored.followed || response.fix.is_some() {
            pulls::save(&mut tx, &stored).await?;
        }
        Ok(tx.commit().await?)
    }

    /// Tells the owner, once for each cause.
    pub async fn report_unfollowable(&self, about: &StoredPull, cause: &str, now: Timestamp) -> Result<()> {
        let mut tx = self.write().await?;
        let mut stored = pulls::load(&mut tx, about.pull.id).await?;
        let words = format!("It cannot be followed: {cause}");
        if stored.followed.is_news(&words) {
            pulls::tell(&mut tx, &stored, Topic::Attention, &words, now).await?;
            pulls::save(&mut tx, &stored).await?;
        }
        Ok(tx.commit().await?)
    }

    /// Makes a finished run go on from its delivery. No sandbox starts, so it needs no place on the server.
    pub async fn redeliver(&self, caller: &Caller, id: RunId, now: Timestamp) -> Result<()> {
        caller.needs(KeyScope::Write)?;
        let loop_id = self.stored_run(id).await?.loop_id;
        let mut tx = self.write().await?;
        let mut of = loops::find(&mut tx, caller, loop_id, Action::Signal).await?;
        let row = sqlx::query("SELECT status, progress, outcome, finished_at FROM runs WHERE id = $1")
            .bind(id.to_string())
            .fetch_one(&mut *tx)
            .await?;
        let mut progress: Progress = row.json("progress")?;
        if row.parsed::<RunStatus>("status")? != RunStatus::Finished || progress.accepted.is_none() {
            bail!(Denied::Conflict("the run has no delivery that failed or was cut short".into()));
        }
        if !of.state.status.is_live() {
            bail!(Denied::Conflict(format!("the loop is {}; resume it first", of.state.status)));
        }
        // It is counted again when it finishes.
        let had_failed = progress.ending.take().is_some_and(|ending| ending.reason.outcome() == Outcome::Failed);
        of.state.failures_in_a_row = of.state.failures_in_a_row.saturating_sub(had_failed.into());
        of.state.finished_runs -= 1;
        trends::count(&mut tx, of.project, row.text("outcome")?, -1, row.time("finished_at")?).await?;
        progress.step = Step::Deliver;
        progress.waits = 0;
        progress.is_redelivery = true;
        let reopen = sqlx::query(
            "UPDATE runs SET status = 'running', outcome = NULL, finished_at = NULL, halt = NULL, interruptions = 0, progress = $2
             WHERE id = $1",
        );
        reopen.bind(id.to_string()).bind(serde_json::to_string(&progress)?).execute(&mut *tx).await?;
        loops::save(&mut tx, &of).await?;
        audit::record(&mut tx, caller, "run.redeliver", id, now).await?;
        Ok(tx.commit().await?)
    }
}
