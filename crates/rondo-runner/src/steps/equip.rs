//! Brings a run's agents, tools and skills onto this machine, and fixes their versions.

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

use super::{Halt, Steps};

impl Steps<'_> {
    pub(super) async fn equip(&self) -> Result<InstalledResources, Halt> {
        let definition = &self.run.definition;
        let kit = &self.kit;
        let mut outfit = InstalledResources::default();
        outfit.agent = self.pin(kit.agent.as_ref(), &definition.agent).await?;
        outfit.used.extend(outfit.agent.iter().map(|recipe| used(ResourceKind::Agent, recipe)));
        if let Some(reviewer) = &definition.reviewer {
            outfit.reviewer = self.pin(kit.reviewer.as_ref(), &reviewer.agent).await?;
            outfit.used.extend(outfit.reviewer.iter().map(|recipe| used(ResourceKind::Reviewer, recipe)));
        }
        for tool in &kit.tools {
            let (name, folder, used) = match tool {
                Tool::Installed(recipe) => {
                    let Installed { recipe, folder } = self.install(recipe, Purpose::Tool).await?;
                    (recipe.short_name(), folder, used(ResourceKind::Tool, &recipe))
                }
                Tool::Folder(folder) => {
                    let source = folder.display().to_string();
                    let name = file_name(&folder.to_string_lossy());
                    (name.clone(), folder.clone(), UsedResource { kind: ResourceKind::Tool, name, source })
                }
            };
            self.prepared(add(&mut outfit.tools, "tools", name, folder))?;
            outfit.used.push(used);
        }
        self.needed(self.place_skills(&mut outfit)).await?;
        for secret in kit.secrets.iter().filter(|secret| secret.value.trim().len() < mask::SHORTEST) {
            self.journal.note(format!("the secret {} is too short to be masked", secret.name));
        }
        Ok(outfit)
    }

    /// Costs nothing for a recipe of the outfit.
    pub(super) async fn installed(&self, recipe: Option<&InstallSpec>) -> Result<Option<Installed>, Halt> {
        let Some(recipe) = recipe else { return Ok(None) };
        self.install(recipe, Purpose::Agent).await.map(Some)
    }

    async fn install(&self, recipe: &InstallSpec, purpose: Purpose) -> Result<Installed, Halt> {
        self.prepared(
            self.runner
                .installer
                .ensure(recipe, purpose, &|event| self.journal.record(event), self.control.token())
                .await,
        )
    }

    async fn pin(&self, recipe: Option<&InstallSpec>, config: &AgentConfig) -> Result<Option<InstallSpec>, Halt> {
        let installed = self.installed(recipe).await?;
        installed.iter().filter(|_| config.command.is_none()).try_for_each(Installed::check_default_program)?;
        Ok(installed.map(|installed| installed.recipe))
    }

    async fn place_skills(&self, outfit: &mut InstalledResources) -> Result<()> {
        let root = self.workspace.skills();
        remove_tree(&root).await?;
        if !self.kit.skills.is_empty() {
            archive::make_folder(&root)?;
        }
        for (index, skill) in self.kit.skills.iter().enumerate() {
            let into = root.join(index.to_string());
            let parts = |bundle: SkillFolder| (bundle.heading.name, bundle.digest, bundle.folder);
            let (name, digest, folder) = match skill {
                Skill::Uploaded { name, digest } => {
                    (name.clone(), digest.clone(), skill_files::fetch(&self.runner.app, digest).await?)
                }
                Skill::BuiltIn(name) => {
                    parts(SkillFolder::write(skills::built_in(name).context("the skill is gone")?, &into)?)
                }
                Skill::Bundle { name, digest } => {
                    let folder =
                        skill_files::fetch(&self.runner.app, &bundles::folder_name(self.run.home.project(), digest))
                            .await?;
                    ensure!(folder.is_dir(), "the bundle of the skill `{name}` is gone; upload it again");
                    (name.clone(), digest.clone(), folder)
                }
                Skill::Repository(folder, name) => parts(
                    (self.take_skill(folder, name.as_deref(), into).await)
                        .with_context(|| format!("cannot take the skill {} from the commit", folder.display()))?,
                ),
            };
            add(&mut outfit.skills, "skills", name.clone(), folder)?;
            outfit.used.push(UsedResource { kind: ResourceKind::Skill, name, source: format!("sha256:{digest}") });
        }
        Ok(())
    }

    async fn take_skill(&self, folder: &Path, name: Option<&str>, into: PathBuf) -> Result<SkillFolder> {
        let mirrors = &self.runner.app.mirrors;
        let base = self.run.base.as_ref().context("there is no repository")?;
        let first = base.parts.first().map_or("", |part| &part.folder);
        let tar = into.with_extension("tar");
        mirrors.archive(base, &locate(mirrors, base, &Path::new(first).join(folder), name).await?, &tar).await?;
        tokio::task::spawn_blocking(move || SkillFolder::unpack(File::open(tar)?, &into)).await?
    }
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
