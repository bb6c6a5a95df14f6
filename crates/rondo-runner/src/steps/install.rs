//! Installs a run's agents, tools and skills on this machine, and pins their versions.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use rondo_agents::{Installed, Purpose, Request, archive};
use rondo_app::resources::{
    bundles,
    skill_files::{self, SkillFolder, locate},
};
use rondo_core::{
    catalog::{
        resources::{InstallSpec, Skill, Tool},
        skills,
    },
    definition::{AgentConfig, Package},
    outcome::Reason,
    paths::file_name,
    run::{ResourceKind, UsedResource, progress::InstalledResources},
    text::mask,
};
use rondo_environments::Observer;
use rondo_sandbox::remove_tree;

use super::{context::RunContext, error::StepError};

/// Adds the agents, the tools and the skills to `installed`. `package_manager` is the one that the repository pins.
pub(super) async fn install_resources(
    context: &RunContext<'_>,
    mut installed: InstalledResources,
    package_manager: Option<Package>,
) -> Result<InstalledResources, StepError> {
    let definition = &context.run.definition;
    let resources = &context.resources;
    let is_for_image = installed.provisions.image.is_some();
    let provided = std::mem::take(&mut installed.used);
    installed.agents = resources.agents.clone();
    for agent in definition.stages.iter().flat_map(|stage| &stage.agents) {
        let recipe = installed.agents.for_agent(&agent.config, definition);
        let recipe = match pin_agent(context, recipe, &agent.config, is_for_image).await {
            // The candidate meets the failure again when it begins, and fails alone.
            Err(StepError::Ended(ending)) if ending.reason == Reason::SetupFailed && agent.candidate.is_some() => None,
            pinned => pinned?,
        };
        let Some(recipe) = recipe else { continue };
        installed.used.extend(Some(used(ResourceKind::Agent, &recipe)).filter(|it| !installed.used.contains(it)));
        installed.agents.pin(&agent.config, definition, recipe);
    }
    if let Some(reviewer) = &definition.reviewer {
        let recipe = pin_agent(context, resources.agents.reviewer.as_ref(), &reviewer.agent, is_for_image).await?;
        installed.used.extend(recipe.iter().map(|recipe| used(ResourceKind::Reviewer, recipe)));
        installed.agents.reviewer = recipe;
    }
    // The loop's own choice of a package manager wins over the repository's.
    let is_named = |pinned: &InstallSpec| {
        resources
            .tools
            .iter()
            .any(|tool| matches!(tool, Tool::Installed(own) if own.short_name() == pinned.short_name()))
    };
    let package_manager = package_manager.map(InstallSpec::of).filter(|pinned| !is_named(pinned)).map(Tool::Installed);
    for tool in resources.tools.iter().chain(&package_manager) {
        let (name, folder, used) = match tool {
            Tool::Installed(recipe) => {
                let Installed { recipe, folder, runtime } =
                    install(context, recipe, Purpose::Tool, is_for_image).await?;
                installed.runtimes.extend(Some(runtime).filter(|runtime| !runtime.mounts.is_empty()));
                (recipe.short_name(), folder, used(ResourceKind::Tool, &recipe))
            }
            Tool::Folder(folder) => {
                let source = folder.display().to_string();
                let name = file_name(&folder.to_string_lossy());
                (name.clone(), folder.clone(), UsedResource { kind: ResourceKind::Tool, name, source })
            }
        };
        context.require_result(add(&mut installed.tools, "tools", name, folder))?;
        installed.used.push(used);
    }
    context.require(place_skills(context, &mut installed)).await?;
    installed.used.extend(provided);
    for secret in resources.secrets.iter().filter(|secret| secret.value.trim().len() < mask::SHORTEST) {
        context.journal.note(format!("the secret {} is too short to be masked", secret.name));
    }
    Ok(installed)
}

/// Installs an agent, unless the loop runs a plain command. It costs nothing for an agent that the run has
/// installed already.
pub(super) async fn install_agent(
    context: &RunContext<'_>,
    recipe: Option<&InstallSpec>,
) -> Result<Option<Installed>, StepError> {
    let Some(recipe) = recipe else { return Ok(None) };
    install(context, recipe, Purpose::Agent, context.installed().provisions.image.is_some()).await.map(Some)
}

async fn install(
    context: &RunContext<'_>,
    recipe: &InstallSpec,
    purpose: Purpose,
    is_for_image: bool,
) -> Result<Installed, StepError> {
    let observer = Observer { on_event: &|event| context.journal.record(event), halted: context.control.token() };
    let request = Request { purpose, is_for_image, registries: &context.resources.registries, observer };
    context.require_result(context.runner.installer.ensure(recipe, request).await)
}

/// Installs an agent, and gives its recipe with the exact version.
async fn pin_agent(
    context: &RunContext<'_>,
    recipe: Option<&InstallSpec>,
    config: &AgentConfig,
    is_for_image: bool,
) -> Result<Option<InstallSpec>, StepError> {
    let Some(recipe) = recipe else { return Ok(None) };
    let installed = install(context, recipe, Purpose::Agent, is_for_image).await?;
    if config.command.is_none() {
        installed.check_default_program()?;
    }
    Ok(Some(installed.recipe))
}

async fn place_skills(context: &RunContext<'_>, installed: &mut InstalledResources) -> Result<()> {
    let root = context.workspace.skills();
    remove_tree(&root).await?;
    if !context.resources.skills.is_empty() {
        archive::make_folder(&root)?;
    }
    for (index, skill) in context.resources.skills.iter().enumerate() {
        let into = root.join(index.to_string());
        let parts = |bundle: SkillFolder| (bundle.heading.name, bundle.digest, bundle.folder);
        let (name, digest, folder) = match skill {
            Skill::Uploaded { name, digest } => {
                (name.clone(), digest.clone(), skill_files::fetch(&context.runner.app, digest).await?)
            }
            Skill::BuiltIn(name) => {
                parts(SkillFolder::write(skills::built_in(name).context("the skill is gone")?, &into)?)
            }
            Skill::Bundle { name, digest } => {
                let folder =
                    skill_files::fetch(&context.runner.app, &bundles::folder_name(context.run.home.project(), digest))
                        .await?;
                ensure!(folder.is_dir(), "the bundle of the skill `{name}` is gone; upload it again");
                (name.clone(), digest.clone(), folder)
            }
            Skill::Repository(folder, name) => parts(
                (take_skill(context, folder, name.as_deref(), into).await)
                    .with_context(|| format!("cannot take the skill {} from the commit", folder.display()))?,
            ),
        };
        add(&mut installed.skills, "skills", name.clone(), folder)?;
        installed.used.push(UsedResource { kind: ResourceKind::Skill, name, source: format!("sha256:{digest}") });
    }
    Ok(())
}

/// Unpacks a skill from the run's base commit.
async fn take_skill(context: &RunContext<'_>, folder: &Path, name: Option<&str>, into: PathBuf) -> Result<SkillFolder> {
    let mirrors = &context.runner.app.mirrors;
    let base = context.run.base.as_ref().context("there is no repository")?;
    let first = base.parts.first().map_or("", |part| &part.folder);
    let tar = into.with_extension("tar");
    mirrors.archive(base, &locate(mirrors, base, &Path::new(first).join(folder), name).await?, &tar).await?;
    tokio::task::spawn_blocking(move || SkillFolder::unpack(File::open(tar)?, &into)).await?
}

fn add(mounted: &mut Vec<(String, PathBuf)>, plural: &str, name: String, folder: PathBuf) -> Result<()> {
    ensure!(mounted.iter().all(|(other, _)| *other != name), "two {plural} are named `{name}`; remove one");
    mounted.push((name, folder));
    Ok(())
}

fn used(kind: ResourceKind, recipe: &InstallSpec) -> UsedResource {
    let name = recipe.registered.as_ref().map_or_else(|| recipe.short_name(), |(name, _)| name.clone());
    UsedResource { kind, name, source: recipe.origin.to_string() }
}
