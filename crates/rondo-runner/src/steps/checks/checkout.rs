//! Finds out whether CI could check a result out, with its submodules and LFS files.

use std::fs;

use rondo_core::{
    run::{event::Event, evidence::CheckResult},
    text,
};

use crate::{
    contents::Fetcher,
    steps::{context::RunContext, error::StepError},
};

/// Fetches the commits to which the result moves submodules. Gives a failed check if a submodule that the base has
/// filled cannot be had at its new commit, because CI would fail there.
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

/// Gives a failed check if the result points to LFS objects that do not exist. Nobody could check it out.
pub(super) fn dangling_pointers(context: &RunContext<'_>) -> Option<CheckResult> {
    let paths = fs::read(context.workspace.vault().join("dangling-pointers")).ok().filter(|paths| !paths.is_empty())?;
    let paths = text::one_line(&context.journal.mask.text(&String::from_utf8_lossy(&paths)), 1000);
    let cause = format!("these files hold a pointer of Git LFS that leads nowhere, and need their content: {paths}");
    Some(failure_before_checks(context, "git lfs fsck", &cause))
}

/// Gives a failed check for something that would stop CI before its checks. `command` is what CI would be doing.
pub(super) fn failure_before_checks(context: &RunContext<'_>, command: &str, cause: &str) -> CheckResult {
    let output = context.journal.mask.text(cause).into_owned();
    context.journal.record(Event::notice(&output));
    CheckResult { command: command.to_owned(), passed: false, exit_code: 1, output, on_base: None }
}
