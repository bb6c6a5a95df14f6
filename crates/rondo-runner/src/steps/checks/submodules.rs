//! Fetches the commits to which a result moves submodules, so that the checks see what CI would.

use rondo_core::run::evidence::CheckResult;

use super::trees::failure_before_checks;
use crate::{
    contents::Fetcher,
    steps::{context::RunContext, error::StepError},
};

/// Gives a failed check if a submodule that the base has filled cannot be had at its new commit. CI would fail there.
pub(crate) async fn fetch_moved_submodules(context: &RunContext<'_>) -> Result<Option<CheckResult>, StepError> {
    let RunContext { runner, run, workspace, journal, .. } = context;
    let moved = workspace.moved_submodules();
    let Some(base) = run.base.as_ref().filter(|_| !moved.is_empty()) else { return Ok(None) };
    let entries: Vec<_> = moved.iter().map(|(_, entry)| entry.clone()).collect();
    let missing =
        context.until_halted(Fetcher::new(&runner.app, run, workspace, journal).fetch_moved(base, &entries)).await??;
    let is_fetched = |commit: &str| workspace.submodules().join(commit).exists();
    if !moved.iter().any(|(earlier, entry)| is_fetched(earlier) && !is_fetched(&entry.object)) {
        missing.into_iter().for_each(|sentence| journal.note(format!("in the checks, {sentence}")));
        return Ok(None);
    }
    Ok(Some(failure_before_checks(context, "git submodule update --init", &missing.join("\n"))))
}
