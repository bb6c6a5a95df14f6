//! Takes one candidate from its stored progress to its end, in a workspace and with a journal of its own.

use std::{fs, future, sync::Arc};

use anyhow::Result;
use rondo_core::{
    outcome::Ending,
    run::{
        backoff::Backoff,
        progress::{Progress, Step},
    },
};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::one_step::{commit, observed, take_next_step, try_checkpoint};
use crate::{
    logs::{Journal, Transcript},
    step_outcome::StepOutcome,
    steps::{self, RunContext},
    workspace::CheckpointSource,
};

/// A candidate that a provider has turned away, and that can go on once the backoff is over.
pub(super) struct HeldBack {
    pub(super) progress: Progress,
    pub(super) backoff: Backoff,
}

/// Drives the candidate until it has ended or is held back. With `halt`, it only saves its work and ends like that.
pub(super) async fn drive_candidate(
    run: &RunContext<'_>,
    mut progress: Progress,
    deadline: Instant,
    halt: Option<Ending>,
) -> Result<Option<HeldBack>> {
    let (context, _timer) = &context_for(run, &progress, deadline)?;
    halt.into_iter().for_each(|ending| context.control.halt(ending));
    Box::pin(steps::restore_candidate(context, &mut progress)).await?;
    while progress.step != Step::Finish {
        let taken = progress.step;
        match observed(context.runner, taken, take_next_step(context, &mut progress)).await? {
            StepOutcome::Done(report) => progress.advance(report, &context.run.definition),
            StepOutcome::Wait(backoff) => return hold_back(context, progress, backoff).await.map(Some),
        }
        context.journal.copy_to(&mut progress);
        commit(context, taken, &progress).await?;
    }
    steps::finish_candidate(context, &progress).await.map(|()| None)
}

/// Makes the context of a candidate. For as long as the handle is held, the candidate is halted at `deadline`.
pub(super) fn context_for<'a>(
    run: &RunContext<'a>,
    progress: &Progress,
    deadline: Instant,
) -> Result<(RunContext<'a>, AbortOnDropHandle<()>)> {
    let number = progress.candidate.unwrap_or_default();
    let (mut context, timer) = run.for_part(deadline, "the candidate used up its share of limits.run.time");
    context.workspace = run.workspace.for_candidate(number);
    fs::create_dir_all(&context.workspace.root)?;
    let transcript = Transcript::open(&context.workspace.transcript(), run.run.definition.limits.run.log)?;
    let journal = Journal::new(context.control.clone(), transcript, run.journal.mask.clone(), progress);
    context.journal = Arc::new(journal.within(run.journal.clone(), number));
    Ok((context, timer))
}

async fn hold_back(context: &RunContext<'_>, mut progress: Progress, backoff: Backoff) -> Result<HeldBack> {
    context.journal.step(&format!("Held back until {}: {}", backoff.until, backoff.ending().detail));
    context.journal.close("")?;
    if progress.step == Step::Attempt {
        try_checkpoint(context, CheckpointSource::AgentFiles, future::pending::<()>()).await;
    }
    context.journal.copy_to(&mut progress);
    context.save_progress(&progress).await?;
    Ok(HeldBack { progress, backoff })
}
