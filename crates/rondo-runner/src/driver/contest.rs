//! Takes the step `compete`: it runs a stage's candidates, chooses one, and gives the run that one's workspace.
//!
//! Each of those is stored as it is done, so after a crash or a move the step goes on from where it was.

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use rondo_app::runs::candidates;
use rondo_core::{
    outcome::{Ending, Outcome, Reason},
    run::{
        Candidate,
        event::Event,
        progress::{Progress, Step, StepReport},
        ranking::Ranking,
    },
};
use tokio::time::Instant;

use super::{
    candidate::{HeldBack, context_for, drive_candidate},
    one_step::timed,
    slots::Slots,
    timer::{start_timer, time_left},
};
use crate::{
    step_outcome::StepOutcome,
    steps::{self, RunContext},
};

/// The part of the run's time that the candidates may take. The rest is kept for the winner, so that one which never
/// ends cannot cost the run its result.
const TIME_FOR_CANDIDATES: f64 = 0.9;

pub(super) async fn compete(context: &RunContext<'_>, progress: &mut Progress) -> Result<StepOutcome> {
    let _timer = start_timer(context.runner, &context.run, progress, &context.control);
    let deadline = Instant::now() + time_left(&context.run, progress, context.runner).duration;
    let (outcome, took) = timed(context, progress, hold_contest(context, progress, deadline)).await;
    progress.elapsed += took;
    outcome
}

/// `deadline` is when the whole run's time is up.
async fn hold_contest(context: &RunContext<'_>, progress: &Progress, deadline: Instant) -> Result<StepOutcome> {
    let definition = &context.run.definition;
    let list = async || candidates::of_stage(&context.runner.app, &context.run, progress).await;
    let mut all = list().await?;
    if all.iter().all(|candidate| candidate.progress.step == Step::Prepare) && context.control.ending().is_none() {
        let stage = progress.current_stage(definition);
        let opening = if definition.stages.len() > 1 { format!("Stage {}", stage.name) } else { "Candidates".into() };
        context.journal.step(&format!("{opening}: {}", stage.in_words()));
        steps::take_for_candidates(context).await?;
    }
    let unfinished = all.into_iter().filter(|candidate| !candidate.is_finished).map(|candidate| candidate.progress);
    let held_back = run_all(context, unfinished.collect(), part_of_time(deadline, TIME_FOR_CANDIDATES)).await?;

    // The run waits for a provider only if it has no result without that.
    let has_result = list().await?.iter().any(|candidate| candidate.is_finished && candidate.progress.has_passed());
    let soonest = held_back.iter().map(|held| &held.backoff).min_by_key(|backoff| backoff.until);
    if let Some(backoff) = soonest.filter(|_| !has_result && context.control.ending().is_none()) {
        return Ok(StepOutcome::Wait(backoff.clone()));
    }
    for HeldBack { progress, backoff } in held_back {
        Box::pin(drive_candidate(context, progress, deadline, Some(backoff.ending()))).await?;
    }

    all = list().await?;
    if all.iter().all(|candidate| !candidate.is_chosen) {
        Box::pin(choose(context, progress, &mut all, deadline)).await?;
    }
    let halt = halt_of_run(context, &all);
    let chosen = all.into_iter().find(|candidate| candidate.is_chosen).context("no candidate is chosen")?;
    Box::pin(take_workspace_of(context, chosen.progress, halt, deadline)).await.map(StepOutcome::Done)
}

/// Runs the candidates in as many slots as the machine has free, and gives those that are held back.
async fn run_all(context: &RunContext<'_>, unfinished: Vec<Progress>, deadline: Instant) -> Result<Vec<HeldBack>> {
    let slots = &Slots::new(context, unfinished.len());
    // A try that was cut off from the database may have left its slots taken.
    candidates::keep_slots(&context.runner.app, &context.run, 0).await?;
    slots.adjust().await?;
    let in_turn = |progress: Progress| async move {
        let turn = slots.wait_for_turn().await?;
        // The time is divided by the number of turns that are still to come, so that the last is not left with none.
        let own_deadline = part_of_time(deadline, 1.0 / slots.turns_left() as f64);
        let held_back = Box::pin(drive_candidate(context, progress, own_deadline, None)).await?;
        slots.end_turn(turn);
        anyhow::Ok(held_back)
    };
    let (held_back, ()) = tokio::try_join!(try_join_all(unfinished.into_iter().map(in_turn)), slots.keep_adjusted())?;
    Ok(held_back.into_iter().flatten().collect())
}

/// Ranks the candidates, which have all ended, and records why each has won or lost.
async fn choose(context: &RunContext<'_>, progress: &Progress, all: &mut [Candidate], deadline: Instant) -> Result<()> {
    let definition = &context.run.definition;
    let ended: Vec<Progress> = all.iter().map(|candidate| candidate.progress.clone()).collect();
    let finalists: Vec<u64> =
        Ranking::new(definition, &ended, None).finalists().iter().filter_map(|it| it.candidate).collect();
    let choice = match &definition.reviewer {
        Some(reviewer) if !finalists.is_empty() && context.control.ending().is_none() => {
            steps::choose(context, reviewer, progress, &finalists, part_of_time(deadline, 0.5)).await?
        }
        Some(_) | None => None,
    };
    let ranking = Ranking::new(definition, &ended, choice);
    let is_cut_short = halt_of_run(context, all).is_some();
    for candidate in all.iter_mut() {
        candidate.is_chosen = ranking.best().is_some_and(|best| best.candidate == Some(candidate.number));
        candidate.why = Some(match (is_cut_short, candidate.is_chosen) {
            (true, true) => "the contest was cut short, and this one had come furthest".to_owned(),
            (true, false) => "the contest was cut short".to_owned(),
            (false, _) => ranking.why(&candidate.progress),
        });
    }
    candidates::record_choice(&context.runner.app, &context.run, all).await?;
    for Candidate { number, progress, why, .. } in all.iter().filter(|candidate| candidate.is_chosen) {
        let verb = if progress.has_passed() && !is_cut_short { "wins" } else { "is kept" };
        context
            .journal
            .record(Event::step(&format!("Candidate {number} {verb}: {}", why.as_deref().unwrap_or_default())));
    }
    Ok(())
}

/// Gives how the run must end whatever its candidates have made. A timeout takes nothing from a result that is there.
fn halt_of_run(context: &RunContext<'_>, all: &[Candidate]) -> Option<Ending> {
    let mut endings = all.iter().filter_map(|candidate| candidate.progress.ending.clone());
    let survivor = endings.find(|ending| ending.reason == Reason::StopUnconfirmed);
    let has_result = all.iter().any(|candidate| candidate.progress.has_passed());
    survivor.or(context.control.ending().filter(|halt| halt.reason != Reason::Timeout || !has_result))
}

async fn take_workspace_of(
    context: &RunContext<'_>,
    mut chosen: Progress,
    halt: Option<Ending>,
    deadline: Instant,
) -> Result<StepReport> {
    if chosen.attempts == 0 {
        return Ok(StepReport::Halted(halt.or(chosen.ending).context("the candidate has no ending")?));
    }
    let (own, _timer) = context_for(context, &chosen, deadline)?;
    steps::restore_candidate(&own, &mut chosen).await?;
    if halt.is_none() && chosen.ending.as_ref().is_some_and(|ending| ending.reason.outcome() != Outcome::Failed) {
        chosen.notes.extend(steps::make_held_writes(&own).await?);
    }
    context.workspace.take_from(&own.workspace).await?;
    chosen.notes.iter().for_each(|note| context.journal.note(note.clone()));
    // A workspace that could not be made again after a move is no place to go on in.
    let halt = halt.or(own.control.ending().filter(|ending| ending.reason != Reason::Timeout));
    Ok(StepReport::Competed { chosen: Box::new(chosen), halt })
}

/// Gives the moment at which this part of the time until `deadline` is used up.
fn part_of_time(deadline: Instant, part: f64) -> Instant {
    let now = Instant::now();
    now + (deadline - now).mul_f64(part)
}
