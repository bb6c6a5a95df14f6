//! Gives a run the image, the toolchains and the services that its loop and its repository ask for.

use std::collections::BTreeMap;

use anyhow::Result;
use rondo_core::{
    definition::{HOST_IMAGE, Package, ToolchainRef},
    pins::{Needs, PinFolders, devcontainer},
    problem::Problem,
    run::{ResourceKind, UsedResource, provisions::Provisions},
    toolchain::{Language, Requirement},
};
use rondo_environments::{Observer, Toolchain, images::ImageAccess, services};
use rondo_forge::TreeEntry;

use crate::steps::context::RunContext;

/// What a run has been given so far.
#[derive(Default)]
pub(super) struct Provided {
    pub(super) provisions: Provisions,
    pub(super) used: Vec<UsedResource>,
    /// The package manager that the repository pins. It is installed like a tool of the loop.
    pub(super) package_manager: Option<Package>,
}

struct Provider<'a> {
    context: &'a RunContext<'a>,
    observer: Observer<'a>,
    provided: Provided,
}

/// Installs what is missing. `tree` lists the files of the run's base.
pub(super) async fn provide(context: &RunContext<'_>, tree: &[TreeEntry]) -> Result<Provided> {
    let resources = &context.resources;
    let definition = &context.run.definition;
    let repositories: Vec<String> = definition.repos.iter().map(|repo| repo.folder.clone()).collect();
    let within_first =
        |file| format!("{}/{file}", repositories.first().map_or("", String::as_str)).trim_start_matches('/').to_owned();
    let dev_containers = devcontainer::FILES.map(within_first);
    let lines = [&resources.setup.lines, &definition.setup, &definition.only_if].into_iter().flatten();
    let folders = PinFolders::new(&definition.workdir, repositories, lines.chain(definition.all_checks()));
    let files = match &context.run.base {
        Some(base) => {
            context
                .runner
                .app
                .mirrors
                .read_settings(base, tree, &[folders.files(), dev_containers.to_vec()].concat())
                .await?
        }
        None => BTreeMap::new(),
    };

    let on_event = |event| context.journal.record(event);
    let observer = Observer { on_event: &on_event, halted: context.control.token() };
    let mut provider = Provider { context, observer, provided: Provided::default() };
    provider.image(dev_containers.iter().find_map(|path| files.get_key_value(path))).await?;
    let needs = Needs::read(&folders, &files, &resources.toolchains, provider.is_in_image())?;
    needs.notes.iter().for_each(|note| context.journal.note(note.clone()));
    provider.packages(needs.uses_maven).await?;
    provider.languages(&needs).await?;
    provider.services().await?;
    Ok(Provided { package_manager: needs.package_manager, ..provider.provided })
}

impl Provider<'_> {
    fn is_in_image(&self) -> bool {
        self.provided.provisions.image.is_some()
    }

    /// Pulls the loop's image, or else that of the dev container. The run can do without the latter.
    async fn image(&mut self, dev_container: Option<(&String, &Vec<u8>)>) -> Result<()> {
        let RunContext { runner, run, resources, journal, .. } = self.context;
        let image = match (resources.image.as_deref(), dev_container) {
            (Some(HOST_IMAGE), _) | (None, None) => return Ok(()),
            (Some(name), _) => {
                let access = ImageAccess {
                    registries: resources.registries.clone(),
                    is_operators: resources.registries.added_by_operator,
                };
                runner.images.ensure(name, &access, self.observer).await?
            }
            (None, Some((path, bytes))) => {
                let access = ImageAccess {
                    registries: resources.registries_in_sandboxes(),
                    is_operators: !run.home.is_served(),
                };
                let pulled = match devcontainer::image(path, bytes) {
                    Ok(name) => or_problem(runner.images.ensure(&name, &access, self.observer).await)?
                        .map_err(|problem| devcontainer::unused(path, &problem.message)),
                    Err(note) => Err(note),
                };
                let Ok(image) = pulled.map_err(|note| journal.note(note)) else { return Ok(()) };
                image
            }
        };
        let name = image.pinned.split('@').next().unwrap_or_default().to_owned();
        self.provided.used.push(UsedResource { kind: ResourceKind::Image, name, source: image.pinned.clone() });
        self.provided.provisions.image = Some(image);
        Ok(())
    }

    async fn packages(&mut self, uses_maven: bool) -> Result<()> {
        let RunContext { runner, resources, .. } = self.context;
        for toolchain in &resources.toolchains {
            if let ToolchainRef::Conda(name, version) = toolchain {
                let wanted = Requirement::of_key(None, version.as_ref(), "environment.tools");
                let package = runner.toolchains.package(name, &wanted, self.observer).await?;
                package.add_to(&mut self.provided.provisions);
                self.record(ResourceKind::Tool, name, &wanted, &package);
            }
        }
        let has_maven =
            runner.sandboxes.host().has_program("mvn") || self.provided.used.iter().any(|used| used.name == "maven");
        if uses_maven && !has_maven && !self.is_in_image() {
            let installed = runner.toolchains.package("maven", &Requirement::default(), self.observer).await;
            if let Some(maven) = self.or_note(installed)? {
                maven.add_to(&mut self.provided.provisions);
                self.record(ResourceKind::Tool, "maven", &Requirement::default(), &maven);
            }
        }
        Ok(())
    }

    async fn languages(&mut self, needs: &Needs) -> Result<()> {
        let RunContext { runner, resources, .. } = self.context;
        let mut found = Vec::new();
        for (&language, wanted) in &needs.languages {
            let is_named = resources.toolchains.iter().any(|named| named.language() == Some(language));
            let of_host = runner.toolchains.host_default(language).filter(|_| needs.left_to_host.contains(&language));
            let toolchain = match of_host {
                _ if self.is_in_image() && !is_named => {
                    self.or_note(runner.toolchains.open_registries_for_image(language, self.observer).await)?;
                    continue;
                }
                _ if self.is_in_image() => runner.toolchains.installed(language, wanted, self.observer).await,
                Some(toolchain) => Ok(toolchain),
                None => runner.toolchains.language(language, wanted, self.observer).await,
            };
            // A manifest alone does not show that the loop needs its language.
            let is_needed = is_named || !wanted.constraints.is_empty();
            let toolchain = if is_needed {
                Some(toolchain.map_err(|error| explain(error, language, wanted))?)
            } else {
                self.or_note(toolchain)?
            };
            found.extend(toolchain.map(|toolchain| (language, wanted, toolchain)));
        }
        // A folder of the host may hold the programs of other languages too, so it must come after those.
        found.sort_by_key(|(_, _, toolchain)| toolchain.mount().is_none());
        let has_compiler = !self.is_in_image() && runner.sandboxes.host().has_program("cc");
        for (language, wanted, toolchain) in &found {
            toolchain.add_as(*language, has_compiler, &mut self.provided.provisions);
            self.record(ResourceKind::Toolchain, &language.to_string(), wanted, toolchain);
        }
        for (language, ..) in found {
            runner.toolchains.open_registries(language, &self.provided.provisions, self.observer).await?;
        }
        Ok(())
    }

    async fn services(&mut self) -> Result<()> {
        let RunContext { runner, resources, .. } = self.context;
        for service in &resources.services {
            let added =
                services::add(service, &runner.toolchains, &mut self.provided.provisions, self.observer).await?;
            if let Some((wanted, server)) = added {
                self.record(ResourceKind::Service, &service.name(), &wanted, &server);
            }
        }
        Ok(())
    }

    fn record(&mut self, kind: ResourceKind, name: &str, wanted: &Requirement, toolchain: &Toolchain) {
        if let Some(version) = toolchain.version.as_ref().filter(|version| !wanted.is_met_by(version)) {
            self.context.journal.note(format!("{name} {wanted} cannot be had, so the run has the nearest, {version}"));
        }
        self.provided.used.push(UsedResource { kind, name: name.to_owned(), source: toolchain.source() });
    }

    /// Turns the failure of something that the run may not need into a note.
    fn or_note<T>(&self, result: Result<T>) -> Result<Option<T>> {
        let note = |problem: Problem| self.context.journal.note(format!("the run may lack a toolchain: {problem}"));
        Ok(or_problem(result)?.map_err(note).ok())
    }
}

/// Sets apart a failure that has a remedy from one that must end the run, such as a stop.
fn or_problem<T>(result: Result<T>) -> Result<Result<T, Problem>> {
    result.map(Ok).or_else(|error| error.downcast().map(Err))
}

fn explain(error: anyhow::Error, language: Language, wanted: &Requirement) -> anyhow::Error {
    error.downcast().map_or_else(
        |other| other,
        |Problem { message, remedy, .. }| {
            let remedy = format!("{remedy}; `{language}@host` in `environment.tools` leaves it to the host");
            Problem::new(format!("the run needs {language} {wanted}, and {message}"), remedy).into()
        },
    )
}
