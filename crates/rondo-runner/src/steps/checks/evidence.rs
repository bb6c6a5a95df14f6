//! Runs the checks on other trees than the result, to show what their verdict is worth.
//!
//! Invariant: nothing here ends a run. It takes only a share of the time that is left, and what it cannot find out in
//! that time, or within the run's memory and disk, stays unknown.

use std::time::Duration;

use rondo_core::{
    outcome::Reason,
    paths::TEST_PATTERNS,
    run::{
        event::Event,
        evidence::{self, CheckResult, Evidence, OnBase},
        progress::{Progress, StepReport},
    },
};
use rondo_store as store;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::trees::{Built, Purpose, Tree, build_tree, run_checks};
use crate::{
    steps::{commands::script_answer, context::RunContext, error::StepError},
    workspace::{Space, specs},
};

/// Fills in how the checks that have run, the last of which failed, do on the base. `on_result` is how long
/// they took.
pub(super) async fn compare_with_base(
    context: &RunContext<'_>,
    results: &mut [CheckResult],
    progress: &Progress,
    on_result: Duration,
    deadline: Instant,
) -> Result<(), StepError> {
    let limits = &context.run.definition.limits.run;
    let left = deadline - Instant::now();
    let attempts_left = progress.attempts_left(&context.run.definition);
    let per_attempt = limits.time.saturating_sub(left).div_f64(progress.attempts.max(1) as f64);
    let time = evidence::time_for_base(left, (attempts_left > 0).then_some(per_attempt), on_result);
    let (limited, _timer) = with_time_limit(context, time);
    let on_base = or_unknown(context, exit_codes_on_base(&limited, results.len(), progress).await)?;
    for (check, exit_code) in results.iter_mut().zip(on_base.unwrap_or_default()) {
        let on_base = *check.on_base.insert(OnBase::of(exit_code));
        if !check.passed && exit_code != 0 {
            context.journal.advise(&check.output);
        }
        if let Some(note) = evidence::missing_command(check, exit_code) {
            context.journal.note(note);
        } else if !check.passed {
            context.journal.record(Event::notice(on_base.meaning()));
        }
    }
    Ok(())
}

/// Finds out what the tests prove, for an accepted result whose patch touches tests.
pub(crate) async fn gather_evidence(
    context: &RunContext<'_>,
    progress: &Progress,
    deadline: Instant,
) -> Result<StepReport, StepError> {
    let (limited, _timer) = with_time_limit(context, evidence::time_for_tests(deadline - Instant::now()));
    let mut evidence = Evidence::default();
    or_unknown(context, find_evidence(&limited, &mut evidence, progress).await)?;
    // A stop is the one thing that still ends the run here.
    context.unless_halted()?;
    Ok(StepReport::Evidence(evidence))
}

/// Fills in each finding as it is made, so that the first is kept if there is no time for the second.
async fn find_evidence(
    context: &RunContext<'_>,
    evidence: &mut Evidence,
    progress: &Progress,
) -> Result<(), StepError> {
    // A run that has moved to another worker may not have the folders that the script is given.
    context.workspace.make(Space::Check, &context.runner.sandboxes)?;
    let split = specs::for_script(&context.workspace, "split_tests", Space::Check)
        .env("TEST_PATTERNS", TEST_PATTERNS.join("\n"));
    let words = script_answer(context, split).await?;
    let adds = words.contains("adds");
    let modifies = words.contains("modifies");
    let deletes = words.contains("deletes");
    let changes_code = words.contains("code");
    if !(adds || modifies || deletes) {
        return Ok(());
    }
    let count = progress.due_checks(&context.run.definition).len();
    let with_old_tests = exit_codes(context, Tree::OldTests, count, progress).await?;
    evidence.old_tests_pass = match with_old_tests.iter().position(|code| *code != 0) {
        // Tests that stand in the same file as the code could not be put back as they were.
        None => (!context.workspace.has_inline_tests()).then_some(true),
        Some(_) if !adds => Some(false),
        Some(_) if (modifies || deletes) && fails_on(context, Tree::OldAndAddedTests, progress).await? => Some(false),
        // If the check fails on the base too, it may only want a test file that the patch adds.
        Some(failed) => (exit_codes_on_base(context, failed + 1, progress).await?[failed] == 0).then_some(false),
    };
    if adds || modifies {
        let with_new_tests =
            if changes_code { exit_codes(context, Tree::NewTests, count, progress).await? } else { Vec::new() };
        let up_to_last_failure = with_new_tests.iter().rposition(|code| *code != 0).map_or(0, |last| last + 1);
        let on_base = exit_codes_on_base(context, up_to_last_failure, progress).await?;
        evidence.new_tests_fail_on_base = evidence::new_tests_fail(&with_new_tests, &on_base);
    }
    Ok(())
}

async fn fails_on(context: &RunContext<'_>, tree: Tree, progress: &Progress) -> Result<bool, StepError> {
    Ok(exit_codes(context, tree, progress.due_checks(&context.run.definition).len(), progress)
        .await?
        .iter()
        .any(|code| *code != 0))
}

/// Gives the exit codes of at least the first `count` checks on the base, from the cache if it has them.
async fn exit_codes_on_base(
    context: &RunContext<'_>,
    count: usize,
    progress: &Progress,
) -> Result<Vec<i32>, StepError> {
    let app = &context.runner.app;
    let cache_key = base_cache_key(context, progress);
    let cached = store::runs::base_checks::find(&mut app.read(), &cache_key, context.runner.app.now()).await?;
    if cached.len() >= count {
        return Ok(cached);
    }
    let exit_codes = exit_codes(context, Tree::Base, count, progress).await?;
    store::runs::base_checks::save(&app.store, &cache_key, &exit_codes, context.runner.app.now()).await?;
    Ok(exit_codes)
}

async fn exit_codes(
    context: &RunContext<'_>,
    tree: Tree,
    count: usize,
    progress: &Progress,
) -> Result<Vec<i32>, StepError> {
    let first_sandbox = match build_tree(context, tree, Purpose::Checks, progress).await? {
        Built::Ready(first_sandbox) => first_sandbox,
        Built::Failed(failure) => {
            return Err(StepError::Ended(Reason::SetupFailed.because(format!("`{}` failed", failure.command))));
        }
    };
    let lines = &progress.due_checks(&context.run.definition)[..count];
    let results = run_checks(context, tree, lines, progress, first_sandbox).await?;
    Ok(results.iter().map(|check| check.exit_code).collect())
}

/// Gives a digest of all that a check's result on the base depends on, as far as Rondo can know. No two loops share
/// a key.
fn base_cache_key(context: &RunContext<'_>, progress: &Progress) -> String {
    let run = &context.run;
    let resources = &context.resources;
    let installed = context.installed();
    let secrets: Vec<_> = resources.secrets.iter().map(|secret| [&secret.name, &secret.revision]).collect();
    let definition = json!([context.own_setup(), run.definition.only_if, progress.due_checks(&run.definition)]);
    let equipment = json!([
        resources.variables,
        secrets,
        resources.network,
        installed.tools,
        installed.setup,
        installed.provisions,
        installed.missing
    ]);
    let inputs = json!([run.loop_id, run.base, run.inputs, context.workspace.previous_runs(), definition, equipment]);
    hex::encode(Sha256::digest(inputs.to_string()))
}

fn with_time_limit<'a>(context: &RunContext<'a>, time: Duration) -> (RunContext<'a>, AbortOnDropHandle<()>) {
    context.for_part(Instant::now() + time, "its share of the run's time ran out")
}

/// Turns what cut the search short into a note. A process that outlived its sandbox must still be reported.
fn or_unknown<T>(context: &RunContext<'_>, found: Result<T, StepError>) -> Result<Option<T>, StepError> {
    let cause = match found {
        Err(StepError::Ended(ending)) if ending.reason != Reason::StopUnconfirmed => ending.detail,
        Err(StepError::ServiceFailed(log)) => log,
        found => return found.map(Some),
    };
    context.journal.note(format!("some evidence is missing: {cause}"));
    Ok(None)
}
