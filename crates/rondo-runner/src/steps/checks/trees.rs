//! Builds a clean workspace of a git tree, and runs checks in it.

use rondo_core::{
    delivery::offer,
    run::{
        event::Event,
        evidence::{CheckResult, OnBase},
        progress::Progress,
    },
    text,
};
use rondo_environments::services::ServiceNeed;
use rondo_sandbox::{Ahead, Spec};

use super::checkout::{dangling_pointers, failure_before_checks, fetch_moved_submodules};
use crate::{
    steps::{
        commands::{
            CommandOutput, run_build_script, run_shell, run_strict_shell, sandbox_for, sandbox_with, script_answer,
        },
        context::RunContext,
        error::StepError,
        spaces,
    },
    workspace::{OUT, Space, specs},
};

/// A git tree that the checks run on. The names are those of the vault's files.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Tree {
    Result,
    Base,
    /// The base, where it is what is being judged.
    Head,
    /// The result's code with the tests of the base.
    OldTests,
    /// The result's code with the tests of the base and the test files that the result adds.
    OldAndAddedTests,
    /// The base's code with the tests of the result.
    NewTests,
}

impl Tree {
    fn has_new_code(self) -> bool {
        matches!(self, Self::Result | Self::OldTests | Self::OldAndAddedTests)
    }

    fn purpose(self) -> &'static str {
        match self {
            Self::Result | Self::Head => "Check",
            Self::Base => "Evidence, on the base",
            Self::OldTests => "Evidence, old tests on the new code",
            Self::OldAndAddedTests => "Evidence, old and added tests on the new code",
            Self::NewTests => "Evidence, new tests on the old code",
        }
    }
}

/// What a workspace is built for.
pub(super) enum Purpose {
    Checks,
    Metric,
}

/// What came of building the workspace of a tree.
pub(super) enum Built {
    /// The workspace is there, and its first sandbox may have been launched.
    Ready(Option<Ahead>),
    /// Something failed before any check could run, such as a line of `setup`.
    Failed(CheckResult),
}

/// Runs checks in the workspace that was built of `tree`. On the new code, they end at the first failure. On the old
/// code, they are all run, since a failure there is no surprise.
pub(crate) async fn run_checks(
    context: &RunContext<'_>,
    tree: Tree,
    lines: &[String],
    progress: &Progress,
    first_sandbox: Option<Ahead>,
) -> Result<Vec<CheckResult>, StepError> {
    let workspace = &context.workspace;
    // With no repository, the patch's files count as the tracked ones.
    let remember = match &context.run.base {
        Some(_) => Some(specs::for_script_between_checks(workspace, "remember_tracked")),
        None if tree != Tree::Base && progress.work.changes.files_changed > 0 => {
            Some(specs::with_pristine(workspace, script_on(context, tree, "remember_patched", progress)))
        }
        None => None,
    };
    let has_tracked_files = remember.is_some();
    // Building the workspace may have done that already.
    if let Some(remember) = remember.filter(|_| !workspace.pristine().exists()) {
        context.runner.sandboxes.make_folder(&workspace.pristine())?;
        run_build_script(context, remember).await?;
    }
    let mut results = Vec::new();
    // Each sandbox is launched while the one before it is at work.
    let sandboxes = &context.runner.sandboxes;
    let sandbox = sandbox_on(context, tree, ServiceNeed::All)?;
    let put_back = specs::for_script_between_checks(workspace, "put_back");
    let mut _for_check = first_sandbox;
    for (index, line) in lines.iter().enumerate() {
        let _for_put_back = if has_tracked_files { sandboxes.launch_ahead(&put_back).await } else { None };
        let result = match run_strict_shell(context, sandbox.clone(), tree.purpose(), line).await {
            // The service has started on this very code before, so no further attempt would help.
            Err(error @ StepError::ServiceFailed(_)) if !results.is_empty() => {
                return Err(StepError::Ended(context.ending_of(error)?));
            }
            finished => result_of(context, tree, line, finished?),
        };
        let is_last = !result.passed && tree.has_new_code();
        results.push(result);
        if has_tracked_files {
            if !is_last && index + 1 < lines.len() {
                _for_check = sandboxes.launch_ahead(&sandbox).await;
            }
            let rewritten = script_answer(context, put_back.clone()).await?;
            if !rewritten.is_empty() && tree == Tree::Result {
                context.journal.note(format!(
                    "the check `{}` changed tracked files, which were put back as the patch has them: {}",
                    text::one_line(line, 100),
                    rewritten.replace('\n', ", ")
                ));
            }
        }
        if is_last {
            break;
        }
    }
    Ok(results)
}

/// Makes a fresh workspace of a tree, with `setup` run again if the tree changes what that depends on.
pub(super) async fn build_tree(
    context: &RunContext<'_>,
    tree: Tree,
    purpose: Purpose,
    progress: &Progress,
) -> Result<Built, StepError> {
    if tree != Tree::Base
        && let Some(failure) = fetch_moved_submodules(context).await?
    {
        return Ok(Built::Failed(failure));
    }
    if tree == Tree::Result
        && let Some(failure) = dangling_pointers(context)
    {
        return Ok(Built::Failed(failure));
    }
    let shared = &context.resources.setup.lines;
    let own = &context.own_setup();
    if !(tree.has_new_code() && progress.work.touches_manifests) || shared.len() + own.len() == 0 {
        let build = renew_check_space(context, tree, progress).await?;
        let first_sandbox = match purpose {
            Purpose::Checks => sandbox_on(context, tree, ServiceNeed::All)?,
            Purpose::Metric => sandbox_for(context, Space::Check),
        };
        let first_sandbox = launch_during_build(context, &first_sandbox).await;
        return run_build_script(context, build).await.map(|()| Built::Ready(first_sandbox));
    }
    // The setup starts from nothing, or a dependency that the patch has removed would still be installed.
    spaces::make_empty(context, Space::Check).await?;
    run_build_script(context, script_on(context, tree, "check_out_result", progress)).await?;
    let stages = [(shared, ServiceNeed::None, "restore_tracked"), (own, ServiceNeed::All, "restore_patch")];
    for (lines, need, undo) in stages.into_iter().filter(|(lines, ..)| !lines.is_empty()) {
        for line in lines {
            let spec = sandbox_on(context, tree, need)?;
            let finished = run_shell(context, spec, "Setup, for the changed dependencies", line).await?;
            if finished.code != 0 {
                return Ok(Built::Failed(result_of(context, tree, line, finished)));
            }
        }
        run_build_script(context, script_on(context, tree, undo, progress)).await?;
    }
    Ok(Built::Ready(None))
}

/// Launches a sandbox while its workspace is being built, unless the build copies what a setup has made. bubblewrap may
/// make mount points in the very folders that the copy fills.
async fn launch_during_build(context: &RunContext<'_>, sandbox: &Spec) -> Option<Ahead> {
    let workspace = &context.workspace;
    let lacks_cached_setup = context.cached_setup().is_some() && !workspace.folder_of(Space::Check).has_record();
    if lacks_cached_setup || workspace.space(Space::Clean).exists() {
        return None;
    }
    context.runner.sandboxes.launch_ahead(sandbox).await
}

/// Gives a failed check for a service that did not start on the result, provided that it does start on the base.
/// Otherwise the patch is not the cause, and the run's setup has failed.
pub(super) async fn broken_service(
    context: &RunContext<'_>,
    log: &str,
    progress: &Progress,
) -> Result<CheckResult, StepError> {
    let failure = failure_before_checks(context, "environment.services", log);
    build_check_space(context, Tree::Base, progress).await?;
    run_shell(context, sandbox_on(context, Tree::Base, ServiceNeed::All)?, "Starting the services on the base", "true")
        .await?;
    Ok(CheckResult { on_base: Some(OnBase::Passed), ..failure })
}

/// Makes a fresh workspace of a tree around what `setup` made on the base.
pub(crate) async fn build_check_space(
    context: &RunContext<'_>,
    tree: Tree,
    progress: &Progress,
) -> Result<(), StepError> {
    run_build_script(context, renew_check_space(context, tree, progress).await?).await
}

/// Makes the checks' space clean or empty, and describes the sandbox that builds a workspace of the tree in it.
async fn renew_check_space(context: &RunContext<'_>, tree: Tree, progress: &Progress) -> Result<Spec, StepError> {
    let clean = context.workspace.folder_of(Space::Clean);
    let is_whole_copy = clean.0.exists() && !clean.holds_changes();
    let is_reused = match is_whole_copy {
        true => spaces::make_empty(context, Space::Check).await.map(|()| false)?,
        false => spaces::renew(context, Space::Check).await?,
    };
    let build = script_on(context, tree, "prepare_check", progress);
    let build = specs::with_space(&context.workspace, spaces::with_setup(context, build), Space::Check);
    let build = build.env("COPIES_SETUP", if is_reused || is_whole_copy { "" } else { "1" });
    Ok(if clean.0.exists() { build.read_only(clean.0, "/rondo/from") } else { build })
}

/// Describes a sandbox that calls a script function on a tree. The changes are committed with the title that they
/// would be pushed with, on the branch that they would be pushed to.
fn script_on(context: &RunContext<'_>, tree: Tree, function: &str, progress: &Progress) -> Spec {
    let definition = &context.run.definition;
    let subject = context.run.subject.as_ref();
    let mut parts = context.run.base.iter().flat_map(|base| &base.parts);
    let branch = match definition.deliver.pushes() && parts.any(|part| part.continues.is_none()) {
        true => offer::branch(definition, subject, context.run.id),
        false => context.workspace.branch().to_owned(),
    };
    let spec = specs::for_script(&context.workspace, function, Space::Check).env("TREE", tree.to_string());
    spec.env("RESULT_BRANCH", branch)
        .env("MESSAGE", offer::title(definition, subject, &context.run.inputs, &progress.summary))
}

/// Describes the sandbox of a check. On the base, the agent has made nothing yet, so `$RONDO_OUT` is empty.
fn sandbox_on(context: &RunContext<'_>, tree: Tree, need: ServiceNeed) -> Result<Spec, StepError> {
    let mut out = context.workspace.out();
    if tree == Tree::Base {
        out = context.workspace.space(Space::Check).join("out");
        context.runner.sandboxes.make_folder(&out)?;
    }
    Ok(sandbox_with(context, Space::Check, need).read_only(out, OUT).env("RONDO_OUT", OUT))
}

fn result_of(context: &RunContext<'_>, tree: Tree, line: &str, finished: CommandOutput) -> CheckResult {
    let CommandOutput { code, output, .. } = finished;
    if code != 0 {
        let last_line = output.lines().last().unwrap_or("no output");
        let meaning = if tree == Tree::NewTests { ", as a test of the change should on the old code" } else { "" };
        context.journal.record(Event::notice(&format!("failed with {code}{meaning}: {last_line}")));
    }
    CheckResult { command: line.to_owned(), passed: code == 0, exit_code: code, output, on_base: None }
}
