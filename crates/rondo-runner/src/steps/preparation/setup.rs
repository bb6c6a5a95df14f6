//! Runs an environment's `setup` once for the same inputs, and gives later runs what it made.

use std::{fs::File, io, path::Path};

use rondo_core::{
    definition::RepoRef,
    outcome::Reason,
    run::{BaseSource, ResourceKind, UsedResource, progress::InstalledResources},
    text::{self, error_lines::ErrorLines, mask::Mask},
};
use rondo_environments::{services::ServiceNeed, short_digest};
use rondo_forge::TreeEntry;
use rondo_sandbox::{Spec, remove_tree};
use rondo_store as store;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use crate::{
    steps::{
        commands::{CommandOutput, input_variables, run_build_script, run_shell, sandbox_with},
        context::RunContext,
        error::StepError,
        spaces,
    },
    workspace::{Space, specs},
};

/// Gives the key under which the environment's setup is cached, if it has a setup.
pub(super) async fn setup_key(
    context: &RunContext<'_>,
    installed: &InstalledResources,
    tree: &[TreeEntry],
) -> anyhow::Result<Option<String>> {
    let resources = &context.resources;
    if resources.setup.lines.is_empty() {
        return Ok(None);
    }
    let mut files = Vec::new();
    if let Some(base) = &context.run.base {
        let mut depends_on = resources.setup.depends_on();
        // A setup may well build a submodule, whatever files that has.
        let inputs =
            tree.iter().filter(|entry| entry.is_submodule() || base.within(&entry.path).is_some_and(&mut depends_on));
        files.extend(inputs.map(|entry| [&entry.mode, &entry.object, &entry.path]));
    }
    let secrets: Vec<_> = resources.secrets.iter().map(|secret| [&secret.name, &secret.revision]).collect();
    let repo = context.run.base.as_ref().map(|base| base.repo.to_string_lossy());
    // In the foreground, the loop's base is whichever branch is checked out, and each has its own cache.
    let own_branch = context.run.base.as_ref().filter(|base| !context.run.home.is_served() && base.target.is_some());
    let own_branch = own_branch.map(|base| base.branch.as_ref().unwrap_or(&base.commit));
    let registries = resources.registries_in_sandboxes();
    // What a login could fetch is not for a run that has none. The key holds no login itself.
    let logins = registries.all_logins(&context.runner.sandboxes.host().registries.logins).map(|login| &login.scope);
    let registries = json!([registries.added, logins.collect::<Vec<_>>()]);
    let lines = &resources.setup.lines;
    let workdir = context.run.base.as_ref().map(|base| &base.workdir);
    let given: Vec<_> = input_variables(context).filter(|(name, _)| resources.setup.names_variable(name)).collect();
    let is_beneath_setup =
        |used: &&UsedResource| matches!(used.kind, ResourceKind::Toolchain | ResourceKind::Tool | ResourceKind::Image);
    let toolchains: Vec<_> = installed.used.iter().filter(is_beneath_setup).collect();
    let inputs = json!([
        sharers(context).await?,
        lines,
        workdir,
        given,
        resources.variables,
        secrets,
        resources.network,
        resources.network_is_operators,
        resources.user_namespaces,
        resources.services,
        registries,
        installed.tools,
        toolchains,
        installed.missing.len(),
        repo,
        own_branch,
        files
    ]);
    Ok(Some(short_digest(&inputs.to_string())))
}

/// Names the loops that may share a cached setup: a project's team loops with the same bases. Any other loop has its
/// own, and so has one with a `layout`, whose files `setup` can read.
async fn sharers(context: &RunContext<'_>) -> anyhow::Result<Value> {
    let run = &context.run;
    if !run.home.is_served() || run.private_to.is_some() || context.workspace.layout.is_some() {
        return Ok(json!(run.loop_id));
    }
    // A run on another base only reads the cache, and that is the one of its loop's own base.
    let bases = |repos: &[RepoRef]| json!([run.home.project(), repos.iter().map(|it| &it.base).collect::<Vec<_>>()]);
    Ok(match run.base.as_ref().is_none_or(|base| base.source == BaseSource::OwnBase) {
        true => bases(&run.definition.repos),
        false => bases(&store::loops::load(&mut context.runner.app.read(), run.loop_id).await?.definition.repos),
    })
}

/// Runs the setup in the agent's space unless it is cached, and tells whether it did. That leaves no checkout there.
pub(super) async fn run_setup_unless_cached(context: &RunContext<'_>, key: &str) -> Result<bool, StepError> {
    let setup_cache = &context.runner.setup_cache;
    let lock = context.until_halted(setup_cache.lock(key)).await??;
    if setup_cache.made(key).is_some() {
        context.journal.step("Setup of the environment: cached");
        return Ok(false);
    } else if context.run.base.as_ref().is_some_and(|base| !base.is_own()) {
        // Setup runs the commit's code, and only that of the loop's own base may decide how later runs are checked.
        drop(lock);
        return run_environment_setup(context).await.map(|()| true);
    }
    run_environment_setup(context).await?;
    let space = context.workspace.space(Space::Agent);
    let mask = context.journal.mask.clone();
    let made = space.clone();
    let halted = context.control.token().clone();
    let found = tokio::task::spawn_blocking(move || find_secret(&mask, &made, &halted)).await?;
    match context.require_result(found.map_err(Into::into))? {
        Some(found) => context.journal.note(format!("the environment's setup is not cached, because it left {found}")),
        None => {
            context
                .require_result(setup_cache.store(key, context.run.loop_id, &space, context.control.token()).await)?;
            spaces::adopt(context, Space::Agent).await?;
        }
    }
    Ok(true)
}

async fn run_environment_setup(context: &RunContext<'_>) -> Result<(), StepError> {
    let workspace = &context.workspace;
    let sandboxes = &context.runner.sandboxes;
    spaces::make_empty(context, Space::Agent).await?;
    sandboxes.make_folder(&workspace.vault())?;
    run_build_script(context, specs::for_script(workspace, "prepare", Space::Agent)).await?;
    let setup = &context.resources.setup;
    // An input that is not in the cache's key must not change what is cached.
    let withheld: Vec<String> =
        input_variables(context).map(|(name, _)| name).filter(|name| !setup.names_variable(name)).collect();
    // An environment's `setup` has no services, because it may be what installs them.
    let mut spec = sandbox_with(context, Space::Agent, ServiceNeed::None);
    spec.env.retain(|(name, _)| !withheld.contains(name));
    run_setup_lines(context, "Setup of the environment", &setup.lines, spec).await?;
    run_build_script(context, specs::for_script(workspace, "remove_checkout", Space::Agent)).await?;
    Ok(remove_tree(&workspace.vault()).await?)
}

/// A reader that fails once the run is halted. A sparse file can be vast, and costs whoever made it nothing.
struct UntilHalted<'a> {
    file: File,
    halted: &'a CancellationToken,
}

impl io::Read for UntilHalted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.halted.is_cancelled() { Err(io::Error::other("the run was halted")) } else { self.file.read(buffer) }
    }
}

/// Says which secret lies where. No sandbox runs in the folder, and no link is followed.
fn find_secret(mask: &Mask, folder: &Path, halted: &CancellationToken) -> io::Result<Option<String>> {
    for entry in WalkDir::new(folder).into_iter().take_while(|_| !mask.is_empty()) {
        let entry = entry?;
        if entry.file_type().is_file()
            && let Some(label) = mask.find(UntilHalted { file: File::open(entry.path())?, halted })?
        {
            return Ok(Some(format!("{label} in {}", entry.path().strip_prefix(folder).unwrap_or(folder).display())));
        }
    }
    Ok(None)
}

/// Runs both kinds of `setup` once more in the agent's workspace, after a patch has changed its dependencies.
pub(in crate::steps) async fn run_setup_again(context: &RunContext<'_>) -> Result<(), StepError> {
    const PURPOSE: &str = "Setup, for the changed dependencies";
    let sandbox = |need| sandbox_with(context, Space::Agent, need);
    run_setup_lines(context, PURPOSE, &context.resources.setup.lines, sandbox(ServiceNeed::None)).await?;
    run_setup_lines(context, PURPOSE, &context.own_setup(), sandbox(ServiceNeed::ThoseThatStart)).await
}

/// Runs the lines of a `setup` in the agent's workspace. The first line that fails ends the run.
pub(super) async fn run_setup_lines(
    context: &RunContext<'_>,
    purpose: &str,
    lines: &[String],
    sandbox: Spec,
) -> Result<(), StepError> {
    let mut earlier = ErrorLines::default();
    for line in lines {
        let finished = run_shell(context, sandbox.clone(), purpose, line).await?;
        if finished.code != 0 {
            let failure = describe_failure(line, &finished, &earlier);
            context.journal.advise(&failure);
            return Err(StepError::Ended(Reason::SetupFailed.because(failure)));
        }
        earlier.append(finished.error_lines);
    }
    Ok(())
}

/// Describes the failure of a line. `earlier` holds the error lines that the lines before it printed.
pub(super) fn describe_failure(line: &str, finished: &CommandOutput, earlier: &ErrorLines) -> String {
    let said = finished.error_lines.explain(earlier, &finished.output);
    format!(
        "`{}` exited with {}{}{said}",
        text::one_line(line, 200),
        finished.code,
        if said.is_empty() { "" } else { ":\n" }
    )
}
