//! Hands a run's result over: its commits, its pull requests, and the writes that its agent asked for.
//!
//! All of it is safe to repeat, so a crash, a lost answer and `rondo redeliver` are one case. No write begins once the
//! run is halted, and each is on record before it leaves.

mod commits;
mod requests;

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use rondo_app::{is_cut_off, pulls, resources::forges::ForgeClient, runs::requests::before_outside_write};
use rondo_core::{
    delivery::{
        Delivery, DeliveryKind,
        pulls::{Pull, PullState},
    },
    events::Occurrence,
    outcome::{Ending, Outcome, Reason},
    problem::Problem,
    run::{
        backoff::Backoff,
        progress::{Progress, StepReport},
    },
    text,
};
use rondo_forge::{PullInfo, Repository, Unavailable, WriteGuard};
use rondo_store as store;
use rondo_store::runs::StoredRun;

use crate::{Control, Runner};

/// A run in the foreground has no queue to wait in, so it only sits out the first, short waits.
const WAITS_IN_THE_FOREGROUND: u64 = 3;

struct Deliverer<'a> {
    runner: &'a Runner,
    run: &'a StoredRun,
    control: &'a Control,
    progress: &'a mut Progress,
}

impl Runner {
    /// Adds what has been confirmed to `progress`. Gives how the run goes on, or how long it must wait for a forge.
    pub(crate) async fn deliver(
        &self,
        run: &StoredRun,
        progress: &mut Progress,
        patch: &Path,
        control: &Control,
    ) -> Result<Result<StepReport, Backoff>> {
        let delivered = Deliverer { runner: self, run, control, progress }.deliver(patch).await;
        // The store refuses a write as soon as the run is halted, which may be before this process hears of that.
        let halt = match control.ending() {
            None if delivered.is_err() => store::runs::halt_of(&mut self.app.read(), run.id).await?,
            heard => heard,
        };
        Ok(match (delivered, halt) {
            (Ok(ending), _) => Ok(StepReport::Delivered(ending)),
            (Err(error), _) if is_cut_off(&error) => return Err(error),
            (Err(_), Some(halt)) => Ok(StepReport::Halted(halt)),
            (Err(error), None) => {
                if let Some(park) = self.wait_for_forge(run, progress, &error) {
                    return Ok(Err(park));
                }
                // A problem has its own remedy, and another try would meet it again.
                let remedy =
                    if run.home.is_served() && !error.is::<Problem>() { "; `rondo redeliver` tries again" } else { "" };
                let cause = text::one_line(&format!("{error:#}"), 1000);
                Ok(StepReport::Halted(Reason::Undelivered.because(format!("the work is kept, but {cause}{remedy}"))))
            }
        })
    }

    /// The wait that an error calls for, if it may pass and the run can still wait.
    pub(crate) fn wait_for_forge(
        &self,
        run: &StoredRun,
        progress: &mut Progress,
        error: &anyhow::Error,
    ) -> Option<Backoff> {
        let may_wait = run.home.is_served() || progress.waits < WAITS_IN_THE_FOREGROUND;
        let not_before = error.downcast_ref::<Unavailable>().filter(|_| may_wait)?.not_before;
        progress.waits += 1;
        let cause = text::one_line(&format!("{error:#}"), 1000);
        let now = self.app.now();
        Backoff::for_forge(cause, not_before, progress.waits - 1, now)
            .filter(|park| run.home.is_served() || park.is_brief(now))
    }

    /// The latest pull request of the run's thread, if the forge has it open, still or again, and its target.
    pub(crate) async fn living_pull(
        &self,
        run: &StoredRun,
        repo: &str,
        api: &Repository,
    ) -> Result<Option<(Pull, String)>> {
        let Some(pull) = store::delivery::pulls::unmerged_in_group(&mut self.app.read(), run, repo).await? else {
            return Ok(None);
        };
        let PullInfo { state, target, .. } = api.pull(pull.number.unwrap_or_default()).await?;
        if state != pull.state {
            pulls::record_state(&self.app, run.home, pull.id, state).await?;
        }
        Ok((state == PullState::Open).then_some((pull, target)))
    }
}

impl Deliverer<'_> {
    async fn deliver(&mut self, patch: &Path) -> Result<Ending> {
        let accepted = self.progress.accepted.clone().context("the run has no result")?;
        let has_patch = matches!(accepted.reason.outcome(), Outcome::Verified | Outcome::Unverified)
            && self.progress.work.changes.files_changed > 0
            && self.run.definition.deliver.pushes();
        let repeats = if has_patch { self.push_all(patch).await? } else { Vec::new() };
        self.make_requested_writes().await?;
        let accepted = self.progress.accepted.clone().unwrap_or(accepted);

        let pushed = self.progress.deliveries.iter().filter(|delivery| delivery.commit.is_some());
        let mut parts: Vec<String> = pushed.map(|delivery| format!("delivered to {}", delivery.url)).collect();
        let reason = if parts.is_empty() && !repeats.is_empty() { Reason::AlreadyOffered } else { accepted.reason };
        parts.extend(repeats.iter().map(|pull| {
            let fate = if pull.state == PullState::Closed { "was rejected" } else { "is already open" };
            format!("the same change {fate} in {}", pull.url.as_deref().unwrap_or_default())
        }));
        Ok(reason.because([vec![accepted.detail], parts].concat().join("; ")))
    }

    /// A write can wait long for a look-up or its turn, so the halt is looked at just before it leaves.
    async fn reach(&self, repo: &str) -> Result<ForgeClient> {
        let app = self.runner.app.clone();
        let control = self.control.clone();
        let run = Arc::new(self.run.clone());
        let mut reach = ForgeClient::require(&self.runner.app, self.run.home.project(), repo).await?;
        let guard: WriteGuard = Arc::new(move || {
            let app = app.clone();
            let run = run.clone();
            let is_halted = control.ending().is_some();
            Box::pin(async move {
                ensure!(!is_halted, "the run was halted");
                Ok(before_outside_write(&app, &run, "", &[]).await?)
            })
        });
        reach.api = reach.api.guarded(guard);
        Ok(reach)
    }

    async fn before_write(&self, repo: &str, echoes: &[Occurrence]) -> Result<()> {
        self.control.ending().is_none().then_some(()).context("the run was halted")?;
        Ok(before_outside_write(&self.runner.app, self.run, repo, echoes).await?)
    }

    /// For a transfer, which can take minutes. A request to an API is let finish, so that its result is known.
    async fn until_halted<T>(&self, transfer: impl Future<Output = Result<T>>) -> Result<T> {
        self.control.token().run_until_cancelled(transfer).await.context("the run was halted")?
    }

    async fn confirm(&mut self, delivery: Delivery) -> Result<()> {
        self.progress.deliveries.push(delivery);
        Ok(store::runs::save_progress(&self.runner.app.store, self.run.id, self.progress).await?)
    }
}

/// The text of the artifact that links to a run's pull requests.
pub(crate) fn links(progress: &Progress) -> Option<String> {
    let pulls = progress.deliveries.iter().filter(|delivery| delivery.kind == DeliveryKind::PullRequest);
    Some(pulls.map(|pull| format!("{}\n", pull.url)).collect::<String>()).filter(|links| !links.is_empty())
}
