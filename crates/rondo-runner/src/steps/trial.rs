//! Does the work of `rondo try` and `rondo shell`, which prepare a workspace as a run does, but start no agent.

use std::{os::fd::OwnedFd, sync::Arc};

use rondo_core::{
    outcome::Reason,
    run::{evidence::CheckResult, progress::Progress},
};
use rondo_environments::services::ServiceNeed;
use rondo_sandbox::{Spec, Stream};
use rondo_store::blobs::LocalCopy;

use super::{
    checks::{Tree, build_check_space, run_checks},
    collect::collect_work,
    commands::{interruption_of, run_shell, sandbox_for, sandbox_with},
    context::RunContext,
    error::StepError,
    preparation::{remember_setup, run_only_if, run_setup_again, set_up_workspace, take_over},
};
use crate::workspace::{OUT, Space};

/// What a shell is connected to.
pub struct Console<'a> {
    /// The shell's stdin. A terminal also gets its output.
    pub input: OwnedFd,
    /// The shell line to run, in place of an interactive shell.
    pub line: Option<String>,
    /// The value of `TERM`.
    pub terminal_type: String,
    pub on_output: &'a (dyn Fn(Stream, &[u8]) + Sync),
}

/// The work of a run, as its artifacts hold it.
pub(crate) struct RunResult {
    pub(crate) patch: LocalCopy,
    pub(crate) lfs_objects: Vec<LocalCopy>,
}

/// Runs `setup` and `only_if`, and then every check on the base.
pub(crate) async fn try_checks(context: &RunContext<'_>) -> Result<Vec<CheckResult>, StepError> {
    let checks = &context.run.definition.checks;
    set_up_workspace(context).await?;
    match run_only_if(context).await {
        Err(StepError::Ended(ending)) if ending.reason == Reason::OnlyIf => {
            context.journal.note(format!("a run would have nothing to do now: {}", ending.detail));
        }
        ran => ran?,
    }
    if context.run.definition.all_checks().count() > checks.len() {
        context.journal.note("the checks of the stages are not tried, since they judge what an agent has made".into());
    }
    if checks.is_empty() {
        if !context.resources.services.is_empty() {
            run_shell(context, sandbox_for(context, Space::Agent), "Starting the services", "true").await?;
        }
        return Ok(Vec::new());
    }
    remember_setup(context).await?;
    build_check_space(context, Tree::Head, &Progress::default()).await?;
    run_checks(context, Tree::Head, checks, &Progress::default(), None).await
}

/// Makes the workspace in which a shell starts, with a run's patch applied if there is one. A `setup` that fails leaves
/// the workspace as it was at that point, since that is what its owner wants to look at.
pub(crate) async fn prepare_shell(context: &RunContext<'_>, result: Option<RunResult>) -> Result<(), StepError> {
    let prepare = async {
        set_up_workspace(context).await?;
        let Some(RunResult { patch, lfs_objects }) = &result else { return Ok(()) };
        remember_setup(context).await?;
        let vault = context.workspace.vault();
        let sandboxes = &context.runner.sandboxes;
        sandboxes.copy_file(&patch.path, &vault.join("patch"))?;
        sandboxes.make_folder(&vault.join("lfs"))?;
        for (index, object) in lfs_objects.iter().enumerate() {
            sandboxes.copy_file(&object.path, &vault.join(format!("lfs/{index}")))?;
        }
        take_over(context).await?;
        if collect_work(context, &Progress::default()).await?.touches_manifests {
            run_setup_again(context).await?;
        }
        Ok(())
    };
    let prepared = prepare.await;
    let can_go_on = result.is_none() && context.workspace.space(Space::Agent).join("work/.git").exists();
    let cause = match prepared {
        Err(StepError::Ended(ending)) if can_go_on && ending.reason == Reason::SetupFailed => ending.detail,
        Err(StepError::ServiceFailed(log)) if can_go_on => log,
        prepared => return prepared,
    };
    context.journal.note(format!("the shell starts where setup stopped: {cause}"));
    Ok(())
}

/// Runs a shell in the agent's sandbox, with no model, and gives its exit code.
pub(crate) async fn open_shell(context: &RunContext<'_>, console: Console<'_>) -> Result<i32, StepError> {
    context.runner.sandboxes.make_folder(&context.workspace.out())?;
    let spec = sandbox_with(context, Space::Agent, ServiceNeed::ThoseThatStart);
    let spec = spec.writable(context.workspace.out(), OUT).env("RONDO_OUT", OUT);
    let spec = Spec { console: Some(Arc::new(console.input)), ..spec }.env("TERM", console.terminal_type);
    let spec = match console.line {
        Some(line) => spec.arg("bash").arg("-c").arg(line),
        None => spec.env("PS1", r"rondo:\w\$ ").arg("bash").arg("--norc"),
    };
    let gateway = &context.runner.gateway;
    let exit = gateway.run_sandbox(spec, context.grants(), console.on_output, context.control.halted()).await?;
    interruption_of(context, exit).map_or(Ok(exit.code), |ending| Err(StepError::Ended(ending)))
}
