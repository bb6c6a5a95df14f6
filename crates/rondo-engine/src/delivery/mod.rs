//! Hands a run's result over: its commits, its pull requests, and the writes that its agent asked for.
//!
//! All of it is safe to repeat, so a crash, a lost answer and `rondo redeliver` are one case. No write begins once the
//! run is halted, and each is on record before it leaves.

mod commits;
mod requests;

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use rondo_core::{
    delivery::{Delivery, DeliveryKind},
    events::Occurrence,
    problem::Problem,
    progress::{Progress, Report},
    pulls::{Pull, PullState},
    run::{Ending, Outcome, Park, Reason},
    text,
};
use rondo_forge::{Guard, PullInfo, Repository, Unavailable};
use rondo_store::{StoredRun, is_cut_off};

use crate::{Control, Engine, reach::Reach};

/// A run in the foreground has no queue to wait in, so it only sits out the first, short waits.
const WAITS_IN_THE_FOREGROUND: u64 = 3;

struct Courier<'a> {
    engine: &'a Engine,
    run: &'a StoredRun,
    control: &'a Control,
    progress: &'a mut Progress,
}

impl Engine {
    /// Adds what has been confirmed to `progress`. Gives how the run goes on, or how long it must wait for a forge.
    pub(crate) async fn deliver(
        &self,
        run: &StoredRun,
        progress: &mut Progress,
        patch: &Path,
        control: &Control,
    ) -> Result<Result<Report, Park>> {
        let delivered = Courier { engine: self, run, control, progress }.deliver(patch).await;
        // The store refuses a write as soon as the run is halted, which may be before this process hears of that.
        let halt = match control.ending() {
            None if delivered.is_err() => self.store.halt_of(run.id).await?,
            heard => heard,
        };
        Ok(match (delivered, halt) {
            (Ok(ending), _) => Ok(Report::Delivered(ending)),
            (Err(error), _) if is_cut_off(&error) => return Err(error),
            (Err(_), Some(halt)) => Ok(Report::Halted(halt)),
            (Err(error), None) => {
                if let Some(park) = self.wait_for_forge(run, progress, &error) {
                    return Ok(Err(park));
                }
                // A problem has its own remedy, and another try would meet it again.
                let remedy = if run.project.is_served() && !error.is::<Problem>() {
                    "; `rondo redeliver` tries again"
                } else {
                    ""
                };
                let cause = text::one_line(&format!("{error:#}"), 1000);
                Ok(Report::Halted(Reason::Undelivered.because(format!("the work is kept, but {cause}{remedy}"))))
            }
        })
    }

    /// The wait that an error calls for, if it may pass and the run can still wait.
    pub(crate) fn wait_for_forge(
        &self,
        run: &StoredRun,
        progress: &mut Progress,
        error: &anyhow::Error,
    ) -> Option<Park> {
        let may_wait = run.project.is_served() || progress.waits < WAITS_IN_THE_FOREGROUND;
        let not_before = error.downcast_ref::<Unavailable>().filter(|_| may_wait)?.not_before;
        progress.waits += 1;
        let cause = text::one_line(&format!("{error:#}"), 1000);
        let now = self.clock.now();
        Park::for_forge(cause, not_before, progress.waits - 1, now)
            .filter(|park| run.project.is_served() || park.is_brief(now))
    }

    /// The latest pull request of the run's thread, if the forge has it open, still or again, and its target.
    pub(crate) async fn living_pull(
        &self,
        run: &StoredRun,
        repo: &str,
        api: &Repository,
    ) -> Result<Option<(Pull, String)>> {
        let Some(pull) = self.store.living_pull(run, repo).await? else { return Ok(None) };
        let PullInfo { state, target, .. } = api.pull(pull.number.unwrap_or_default()).await?;
        if state != pull.state {
            self.store.record_pull_state(pull.id, state, self.clock.now()).await?;
        }
        Ok((state == PullState::Open).then_some((pull, target)))
    }
}

impl Courier<'_> {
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
    async fn reach(&self, repo: &str) -> Result<Reach> {
        let store = self.engine.store.clone();
        let clock = self.engine.clock.clone();
        let control = self.control.clone();
        let run = Arc::new(self.run.clone());
        let mut reach = self.engine.must_reach(self.run.project, repo).await?;
        let guard: Guard = Arc::new(move || {
            let store = store.clone();
            let run = run.clone();
            let now = clock.now();
            let is_halted = control.ending().is_some();
            Box::pin(async move {
                ensure!(!is_halted, "the run was halted");
                store.note_write(&run, "", &[], now).await
            })
        });
        reach.api = reach.api.guarded(guard);
        Ok(reach)
    }

    async fn before_write(&self, repo: &str, echoes: &[Occurrence]) -> Result<()> {
        self.control.ending().is_none().then_some(()).context("the run was halted")?;
        self.engine.store.note_write(self.run, repo, echoes, self.engine.clock.now()).await
    }

    /// For a transfer, which can take minutes. A request to an API is let finish, so that its result is known.
    async fn until_halted<T>(&self, transfer: impl Future<Output = Result<T>>) -> Result<T> {
        self.control.token().run_until_cancelled(transfer).await.context("the run was halted")?
    }

    async fn confirm(&mut self, delivery: Delivery) -> Result<()> {
        self.progress.deliveries.push(delivery);
        self.engine.store.save_progress(self.run.id, self.progress).await
    }
}

/// The text of the artifact that links to a run's pull requests.
pub(crate) fn links(progress: &Progress) -> Option<String> {
    let pulls = progress.deliveries.iter().filter(|delivery| delivery.kind == DeliveryKind::PullRequest);
    Some(pulls.map(|pull| format!("{}\n", pull.url)).collect::<String>()).filter(|links| !links.is_empty())
}
