//! Walks a commit and its submodules, and fetches what each points to.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use rondo_app::{App, is_cut_off};
use rondo_core::{
    repository::{Pointer, submodule_address},
    run::{Base, BaseSource, Branch},
    text,
};
use rondo_forge::{LfsObjects, TreeEntry};
use rondo_store::runs::StoredRun;

use super::{large_files::LargeFiles, source::Source};
use crate::{logs::Journal, workspace::Workspace};

const DEEPEST: usize = 5;
const MOST_SUBMODULES: usize = 100;

pub(crate) struct Fetcher<'a> {
    app: &'a App,
    run: &'a StoredRun,
    workspace: &'a Workspace,
    journal: &'a Journal,
    large_files: LargeFiles<'a>,
    submodules_taken: usize,
    /// A sentence for each thing that could not be fetched.
    missing: Vec<String>,
}

/// One repository within a commit: the whole commit, or one folder of it where a workspace has several.
struct Repository<'a> {
    source: Source,
    commit: &'a Base,
    folder: &'a str,
    /// The path from the top of the workspace to the top of the commit.
    place: &'a Path,
    /// The commit whose `.gitmodules` the loop's owner stands behind.
    trusted: Option<Base>,
    depth: usize,
}

impl<'a> Fetcher<'a> {
    pub(crate) fn new(app: &'a App, run: &'a StoredRun, workspace: &'a Workspace, journal: &'a Journal) -> Self {
        // The workspace holds each file once, and needs room for the work too.
        let bytes_left = run.definition.limits.run.disk / 2;
        let large_files = LargeFiles { app, run, workspace, journal, bytes_left, files_taken: 0 };
        Self { app, run, workspace, journal, large_files, submodules_taken: 0, missing: Vec::new() }
    }

    /// Fetches all that the base points to, and gives a sentence for each thing that is missing.
    pub(crate) async fn fetch_all(mut self, base: &Base, tree: &[TreeEntry]) -> Result<Vec<String>> {
        let large_files = self.app.mirrors.lfs_files(base, tree).await?;
        if !large_files.is_empty() || tree.iter().any(TreeEntry::is_submodule) {
            for repository in self.repositories(base).await {
                self.fetch_large_files(&repository, &large_files).await?;
                self.fetch_submodules(&repository, tree).await?;
            }
        }
        Ok(self.missing)
    }

    /// Fetches the commits to which a result has moved submodules. They come from the addresses that the base has, since
    /// the agent must not choose whom the host calls.
    pub(crate) async fn fetch_moved(mut self, base: &Base, moved: &[TreeEntry]) -> Result<Vec<String>> {
        for repository in self.repositories(base).await {
            self.fetch_submodules(&repository, moved).await?;
        }
        Ok(self.missing)
    }

    async fn repositories<'b>(&self, base: &'b Base) -> Vec<Repository<'b>> {
        let trusted = match base.source {
            BaseSource::OwnBase => Some(base.origin.as_ref().unwrap_or(&base.commit)),
            BaseSource::OtherBranch | BaseSource::Fork => base.target.as_ref().map(|target| &target.commit),
        };
        let trusted = trusted.map(|commit| Base { commit: commit.clone(), ..base.clone() });
        let own_folder = base.repo.to_string_lossy();
        let places: Vec<(&str, &str)> = match base.repo.is_absolute() {
            true => vec![(&own_folder, "")],
            false => {
                self.run.definition.repos.iter().zip(&base.parts).map(|(it, part)| (&*it.repo, &*part.folder)).collect()
            }
        };
        let mut repositories = Vec::new();
        for (repo, folder) in places {
            let source = Source::of_repository(repo).await;
            let folder = base.parts.iter().find(|part| part.folder == folder).map_or("", |part| &part.folder);
            repositories.push(Repository {
                source,
                commit: base,
                folder,
                place: Path::new(""),
                trusted: trusted.clone(),
                depth: 0,
            });
        }
        repositories
    }

    async fn fetch_large_files(&mut self, repository: &Repository<'_>, files: &[(String, Pointer)]) -> Result<()> {
        let own = files.iter().filter(|(path, _)| Path::new(path).starts_with(repository.folder));
        let own = own.map(|(path, pointer)| (repository.place.join(path).display().to_string(), pointer.clone()));
        let objects = LfsObjects::of_mirror(self.app.mirrors.path(repository.commit));
        self.missing.extend(self.large_files.fetch(&repository.source, &objects, own.collect()).await?);
        Ok(())
    }

    async fn fetch_submodules(&mut self, parent: &Repository<'_>, tree: &[TreeEntry]) -> Result<()> {
        let mirrors = &self.app.mirrors;
        let submodules: Vec<&TreeEntry> =
            tree.iter().filter(|it| it.is_submodule() && Path::new(&it.path).starts_with(parent.folder)).collect();
        if submodules.is_empty() {
            return Ok(());
        }
        let written = mirrors.submodule_addresses(parent.commit, parent.folder).await;
        let (trusted, trusted_tree) = match &parent.trusted {
            Some(trusted) if self.is_for_fork() => {
                (mirrors.submodule_addresses(trusted, parent.folder).await, mirrors.tree(trusted).await?)
            }
            Some(trusted) => (mirrors.submodule_addresses(trusted, parent.folder).await, Vec::new()),
            None => (BTreeMap::new(), Vec::new()),
        };
        for entry in submodules {
            let address = written.get(&entry.path);
            // A fork could otherwise read any commit of a private submodule.
            let is_known_commit =
                !self.is_for_fork() || trusted_tree.iter().any(|it| it.object == entry.object && it.path == entry.path);
            let is_trusted = address == trusted.get(&entry.path) && is_known_commit;
            let address = address.and_then(|written| submodule_address(written, parent.source.address.as_deref()));
            let within = Path::new(&entry.path).strip_prefix(parent.folder)?.to_string_lossy();
            let source = parent.source.of_submodule(self.app, self.run.home, &within, address, is_trusted).await?;
            let place = parent.place.join(&entry.path);
            match Box::pin(self.fetch_submodule(source, &entry.object, &place, parent.depth + 1)).await {
                Err(error) if is_cut_off(&error) => return Err(error),
                Err(error) => self.missing.push(format!(
                    "the submodule {} is empty, as its commit {:.10} could not be fetched: {}",
                    text::one_line(&place.to_string_lossy(), 100),
                    entry.object,
                    text::one_line(&format!("{error:#}"), 350)
                )),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    async fn fetch_submodule(&mut self, source: Source, commit: &str, place: &Path, depth: usize) -> Result<()> {
        let mirrors = &self.app.mirrors;
        if self.workspace.submodules().join(commit).exists() {
            return Ok(());
        }
        self.submodules_taken += 1;
        anyhow::ensure!(depth <= DEEPEST, "submodules are followed only {DEEPEST} deep");
        anyhow::ensure!(self.submodules_taken <= MOST_SUBMODULES, "a run gets at most {MOST_SUBMODULES} submodules");
        self.journal.step(&format!("Submodule {}: {commit:.10}", place.display()));
        let base = match self.take_from_checkout(&source, commit).await? {
            Some(base) => base,
            None => self.take_from_remote(&source, commit).await?,
        };
        mirrors.record_use(&base, self.run.loop_id)?;
        mirrors
            .export_submodule(&base, source.address.as_deref().unwrap_or_default(), &self.workspace.submodules())
            .await?;

        let tree = mirrors.tree(&base).await?;
        let repository = Repository { source, commit: &base, folder: "", place, trusted: Some(base.clone()), depth };
        self.fetch_large_files(&repository, &mirrors.lfs_files(&base, &tree).await?).await?;
        self.fetch_submodules(&repository, &tree).await
    }

    async fn take_from_checkout(&self, source: &Source, commit: &str) -> Result<Option<Base>> {
        let Some(checkout) = &source.checkout else { return Ok(None) };
        if !checkout.has_commit(commit).await {
            return Ok(None);
        }
        let at = |commit: &str| Base { repo: checkout.root.clone(), commit: commit.to_owned(), ..Base::default() };
        let target = checkout.default_branch().await;
        self.app.mirrors.fetch(&at(commit)).await?;
        if let Some(branch) = &target {
            self.app.mirrors.fetch(&at(&branch.commit)).await?;
        }
        Ok(Some(Base { target, ..at(commit) }))
    }

    async fn take_from_remote(&self, source: &Source, commit: &str) -> Result<Base> {
        let home = self.run.home;
        let mirrors = &self.app.mirrors;
        let base = Base { repo: source.mirror_name(home).into(), commit: commit.to_owned(), ..Base::default() };
        let remedy = match (home.is_served(), source.may_log_in) {
            (false, _) => "run `git submodule update --init --recursive` in your checkout",
            (true, false) => "if it is private, name it in the `repos` of a connection, and on the loop's own base",
            (true, true) => "check that the commit has been pushed",
        };
        let fetched = mirrors.fetch_commit(&base, source.remote(self.app, home)).await;
        fetched.map_err(|error| {
            if is_cut_off(&error) {
                error
            } else {
                anyhow::anyhow!("{}; {remedy}", text::one_line(&format!("{error:#}"), 220))
            }
        })?;
        // With its default branch, an agent can move a submodule on. The run can do without that.
        let target: Option<Branch> = match self.is_for_fork() {
            true => None,
            false => mirrors.fetch_default_branch(&base, source.remote(self.app, home)).await.unwrap_or_default(),
        };
        Ok(Base { target, ..base })
    }

    fn is_for_fork(&self) -> bool {
        self.run.base.as_ref().is_some_and(Base::is_from_a_fork)
    }
}
