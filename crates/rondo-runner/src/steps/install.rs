//! Installs a run's agents, tools and skills on this machine, and pins their versions.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use rondo_agents::{Installed, Purpose, archive};
use rondo_app::resources::{
    bundles,
    skill_files::{self, SkillFolder, locate},
};
use rondo_core::{
    catalog::{
        resources::{InstallSpec, Skill, Tool},
        skills,
    },
    definition::AgentConfig,
    paths::file_name,
    run::{ResourceKind, UsedResource, progress::InstalledResources},
    text::mask,
};
use rondo_sandbox::remove_tree;

use super::{context::RunContext, error::StepError};

pub(super) async fn install_resources(context: &RunContext<'_>) -> Result<InstalledResources, StepError> {
    let definition = &context.run.definition;
    let resources = &context.resources;
    let agent = pin_agent(context, resources.agent.as_ref(), &definition.agent).await?;
    let mut installed = InstalledResources { agent, ..InstalledResources::default() };
    installed.used.extend(installed.agent.iter().map(|recipe| used(ResourceKind::Agent, recipe)));
    if let Some(reviewer) = &definition.reviewer {
        installed.reviewer = pin_agent(context, resources.reviewer.as_ref(), &reviewer.agent).await?;
        installed.used.extend(installed.reviewer.iter().map(|recipe| used(ResourceKind::Reviewer, recipe)));
    }
    for tool in &resources.tools {
        let (name, folder, used) = match tool {
            Tool::Installed(recipe) => {
                let Installed { recipe, folder } = install(context, recipe, Purpose::Tool).await?;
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
    install(context, recipe, Purpose::Agent).await.map(Some)
}

async fn install(context: &RunContext<'_>, recipe: &InstallSpec, purpose: Purpose) -> Result<Installed, StepError> {
    context.require_result(
        context
            .runner
            .installer
            .ensure(
                recipe,
                purpose,
                &context.resources.registries,
                &|event| context.journal.record(event),
                context.control.token(),
            )
            .await,
    )
}

/// Installs an agent, and gives its recipe with the exact version.
async fn pin_agent(
    context: &RunContext<'_>,
    recipe: Option<&InstallSpec>,
    config: &AgentConfig,
) -> Result<Option<InstallSpec>, StepError> {
    let installed = install_agent(context, recipe).await?;
    installed.iter().filter(|_| config.command.is_none()).try_for_each(Installed::check_default_program)?;
    Ok(installed.map(|installed| installed.recipe))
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

pub(super) fn agent_name(recipe: Option<&InstallSpec>) -> String {
    recipe.map_or("command".to_owned(), InstallSpec::to_string)
}
