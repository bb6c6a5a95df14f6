//! Gets everything ready for the first attempt: the agents, tools and skills, the workspace, `setup`, `only_if`, and
//! any earlier work that the run goes on from.

use futures_util::future::try_join;
use rondo_app::{is_cut_off, resources::models};
use rondo_core::{
    definition::Builtin,
    outcome::Reason,
    run::progress::{InstalledResources, Prepared, Progress, StepReport},
    text::error_lines::ErrorLines,
};
use rondo_sandbox::remove_tree;

use super::{
    earlier_work, previous_runs,
    setup::{describe_failure, run_setup_lines, run_setup_unless_cached, setup_key},
    toolchains::{Provided, provide},
};
use crate::{
    contents::Fetcher,
    delivery::{self, Moment},
    steps::{
        checks::{Tree, build_check_space, read_metric},
        commands::{run_build_script, run_shell, sandbox_for},
        context::RunContext,
        error::StepError,
        install::install_resources,
        layout::{copy_layout_in, write_launch_files},
        spaces,
    },
    workspace::{Space, specs},
};

const MOST_MISSING_NAMED: usize = 10;

pub(crate) async fn prepare(context: &RunContext<'_>) -> Result<StepReport, StepError> {
    let definition = &context.run.definition;
    let message_rules = Box::pin(look_at_the_forges(context)).await?;
    require_model_key(context).await?;
    let installed = set_up_workspace(context).await?;
    if !context.run.progress.has_waited {
        run_only_if(context).await?;
    }
    remember_setup(context).await?;
    for agent in Builtin::ALL.into_iter().filter(|it| definition.working_agents().any(|own| own.builtin() == Some(*it)))
    {
        note_ignored_settings(context, agent).await?;
    }
    let mut before = None;
    if let Some(metric) = &definition.metric {
        build_check_space(context, Tree::Base, &Progress::default()).await?;
        before = Some(
            read_metric(context, metric)
                .await?
                .map_err(|cause| StepError::Ended(Reason::SetupFailed.because(cause)))?,
        );
    }
    earlier_work::take_up(context).await?;
    let enforcement = context.runner.sandboxes.enforcement();
    Ok(StepReport::Prepared(Box::new(Prepared { enforcement, installed: installed.clone(), message_rules }), before))
}

/// Ends a run before its installs and its setup if it is sure to start an agent that has no model key.
async fn require_model_key(context: &RunContext<'_>) -> Result<(), StepError> {
    let RunContext { runner, run, .. } = context;
    let Progress { has_waited, is_moved, stage, .. } = run.progress;
    let may_need_no_agent =
        has_waited || is_moved || !run.definition.only_if.is_empty() || run.definition.metric.is_some();
    // Of several candidates, one that lacks a key fails alone.
    if !may_need_no_agent
        && let [only] = &run.definition.stages[stage].agents[..]
        && let Some(agent) = only.config.builtin()
    {
        let upstreams = models::upstreams(&runner.app, run.home).await?;
        models::require_key(&upstreams, run.home, agent.provider())?;
    }
    Ok(())
}

/// Ends a run whose work is no longer wanted or could not be delivered. Gives what the forges demand of a commit's
/// message.
async fn look_at_the_forges(context: &RunContext<'_>) -> Result<Vec<String>, StepError> {
    let RunContext { runner, run, .. } = context;
    if !run.progress.is_moved {
        match context.until_halted(delivery::why_obsolete(runner, run, Moment::BeforeStart)).await? {
            Ok(Some(cause)) => return Err(StepError::Ended(Reason::Obsolete.because(cause))),
            Err(error) if is_cut_off(&error) => return Err(error.into()),
            // A forge that does not answer is asked again before the delivery.
            Ok(None) | Err(_) => {}
        }
    }
    context.until_halted(delivery::look_ahead(runner, run)).await??.map_err(|obstacle| {
        StepError::Ended(Reason::SetupFailed.because(format!("the result could not be delivered: {obstacle}")))
    })
}

/// Runs the lines of `only_if`, and ends the step at the first that fails.
pub(in crate::steps) async fn run_only_if(context: &RunContext<'_>) -> Result<(), StepError> {
    for line in &context.run.definition.only_if {
        let finished = run_shell(context, sandbox_for(context, Space::Agent), "Only if", line).await?;
        let reason = match finished.code {
            0 => continue,
            // A command that is mistyped or crashes would otherwise make the loop skip its work for ever, in silence.
            126.. => Reason::SetupFailed,
            _ => Reason::OnlyIf,
        };
        return Err(StepError::Ended(reason.because(describe_failure(line, &finished, &ErrorLines::default()))));
    }
    Ok(())
}

/// Fetches what the base points to, installs the run's resources, checks out its base and runs `setup`.
pub(in crate::steps) async fn set_up_workspace<'a>(
    context: &'a RunContext<'_>,
) -> Result<&'a InstalledResources, StepError> {
    let mut tree = Vec::new();
    let mut missing = Vec::new();
    if let Some(base) = &context.run.base {
        context.journal.step(&format!("Checking out {:.10}", base.commit));
        context.require(context.runner.app.mirrors.fetch(base)).await?;
        context.runner.app.mirrors.record_use(base, context.run.loop_id)?;
        let history = context.workspace.history();
        let mirrors = &context.runner.app.mirrors;
        ((), tree) = context.require(try_join(mirrors.export_history(base, &history), mirrors.tree(base))).await?;
        if context.runner.app.mirrors.lacks_target(base).await {
            let cause = "the partial clone could not get the files of its default branch from its remote";
            context.journal.note(format!("{cause}, so the workspace lacks that branch"));
        }
        if !base.workdir.is_empty() && !context.runner.app.mirrors.has_folder(base, &base.workdir).await {
            return Err(StepError::Ended(Reason::SetupFailed.because(format!(
                "the commit has no folder {}; `workdir` must be a committed folder, and not a submodule",
                base.workdir
            ))));
        }
        let fetcher = Fetcher::new(&context.runner.app, &context.run, &context.workspace, &context.journal);
        missing = context.require(fetcher.fetch_all(base, &tree)).await?;
        if missing.len() > MOST_MISSING_NAMED {
            let more = missing.drain(MOST_MISSING_NAMED..).count();
            missing.push(format!("{more} more submodules or groups of LFS files are missing"));
        }
        missing.iter().for_each(|sentence| context.journal.note(sentence.clone()));
    }
    let Provided { provisions, used, package_manager } = context.require_result(provide(context, &tree).await)?;
    let provided = InstalledResources { provisions, used, missing, ..InstalledResources::default() };
    let installed = install_resources(context, provided, package_manager).await?;
    let installed = InstalledResources { setup: setup_key(context, &installed, &tree).await?, ..installed };
    let installed = InstalledResources { spares: spaces::spares_for(context, &installed, &tree), ..installed };
    let installed = context.installed.get_or_init(|| installed);
    context.until_halted(context.hold_cache()).await??;
    write_launch_files(context).await?;
    make_workspace(context).await?;
    copy_layout_in(context).await?;
    // They come only now, so that they can have no effect on a setup that is cached for other runs.
    context.require(previous_runs::copy_in(context)).await?;

    run_setup_lines(context, "Setup", &context.own_setup(), sandbox_for(context, Space::Agent)).await?;
    Ok(installed)
}

/// Notes the repository's agent settings that are ignored. The built-in agents get only the MCP servers that the
/// loop names, which a repository's owner may not expect.
async fn note_ignored_settings(context: &RunContext<'_>, agent: Builtin) -> Result<(), StepError> {
    let Some(base) = &context.run.base else { return Ok(()) };
    let (file, remedy) = match agent {
        Builtin::Claude => (".mcp.json", "the loop's `connectors` give the agent MCP servers"),
        Builtin::Codex => (".codex/config.toml", "the loop's `model`, `effort` and `connectors` set up the agent"),
    };
    let in_workdir = format!("{}/{file}", base.workdir);
    for path in context.runner.app.mirrors.paths(base, &[file, in_workdir.trim_start_matches('/')]).await? {
        context.journal.note(format!("the repository's {path} is not used; {remedy}"));
    }
    Ok(())
}

async fn make_workspace(context: &RunContext<'_>) -> Result<(), StepError> {
    let workspace = &context.workspace;
    let setup = &context.installed().setup;
    for leftover in [workspace.space(Space::Clean), workspace.vault(), workspace.previous()] {
        remove_tree(&leftover).await?;
    }
    let has_run_setup = match setup {
        Some(key) => run_setup_unless_cached(context, key).await?,
        None => false,
    };
    if !has_run_setup {
        let is_reused = spaces::renew(context, Space::Agent).await?;
        let has_candidates = context.run.definition.stages.iter().any(|stage| stage.agents.len() > 1);
        if is_reused && (has_own_setup(context) || has_candidates) {
            spaces::seal(context, Space::Agent).await?;
        }
    }
    [workspace.out(), workspace.vault()].iter().try_for_each(|folder| context.runner.sandboxes.make_folder(folder))?;
    let function = match (setup, &context.run.base) {
        (Some(_), _) if has_run_setup || workspace.folder_of(Space::Agent).has_record() => "prepare_on_setup",
        (Some(_), _) => "prepare_on_copy_of_setup",
        (None, Some(_)) => "prepare",
        (None, None) => return Ok(()),
    };
    run_build_script(context, spaces::with_setup(context, specs::for_building(workspace, function, Space::Agent))).await
}

fn has_own_setup(context: &RunContext<'_>) -> bool {
    !context.own_setup().is_empty() || !context.run.definition.only_if.is_empty()
}

/// Records what `setup` and `only_if` made, so that it stays out of the patch, and keeps a copy of it for the checks.
pub(in crate::steps) async fn remember_setup(context: &RunContext<'_>) -> Result<(), StepError> {
    let workspace = &context.workspace;
    let definition = &context.run.definition;
    let is_uncached = context.installed().setup.is_some() && context.cached_setup().is_none();
    if !has_own_setup(context) && !is_uncached {
        return Ok(());
    }
    run_build_script(context, context.with_layout(specs::for_script(workspace, "record_baseline", Space::Agent)))
        .await?;
    if definition.all_checks().next().is_some() || definition.metric.is_some() || definition.reviewer.is_some() {
        workspace.make(Space::Clean, &context.runner.sandboxes)?;
        let function = if workspace.folder_of(Space::Agent).has_manifest() { "save_changes" } else { "copy_space" };
        let copy = specs::for_building(workspace, function, Space::Clean);
        run_build_script(context, copy.read_only(workspace.space(Space::Agent), "/rondo/from")).await?;
    }
    Ok(())
}
