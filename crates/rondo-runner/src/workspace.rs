//! A run's folders on the host, and how sandboxes see them.
//!
//! ```text
//! agent/{work,home,tmp,out}   the agent's
//! clean/{work,home,tmp}       as `setup` left them, never shown to the agent
//! check/{work,home,tmp}       made anew for each attempt's checks
//! check/pristine/             the tracked files as the first check found them, seen only by Rondo's own script
//! vault/                      snapshots and the patch, seen only by Rondo's own script
//! checkpoint/                 on a worker, the archive from which the run can go on elsewhere
//! ```
//!
//! A sandbox can write inside these folders but cannot replace one, because each is a mount point.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use rondo_core::{
    adapters::WorkspaceLayout,
    definition::RunLimits,
    paths::TESTS,
    run::{Base, LEFT_IN_GIT, TRANSCRIPT},
    units::MIB,
};
use rondo_forge::Mirrors;
use rondo_sandbox::{HOME, Resources, Sandboxes, Spec, remove_tree};

use crate::claims::LOCK;

pub(crate) const OUT: &str = "/rondo/out";
pub(crate) const PROMPT: &str = "/rondo/prompt.md";
/// GitHub refuses a larger file.
pub(crate) const LARGEST_FILE: u64 = 100 * MIB;
pub(crate) const LARGEST_PATCH: u64 = 256 * MIB;
/// Of all changed files together. It bounds the time that collecting takes, which no stop cuts short.
pub(crate) const LARGEST_CHANGE: u64 = 1024 * MIB;
/// The name of the branch of a run that starts from no branch.
const NAMELESS_BRANCH: &str = "main";
const SCRIPT: &str = concat!(
    include_str!("scripts/workspace.sh"),
    include_str!("scripts/checks.sh"),
    include_str!("scripts/leftovers.sh"),
    "\"$1\"\n"
);

#[derive(Clone, Copy)]
pub(crate) enum Space {
    Agent,
    Clean,
    Check,
}

#[derive(Clone)]
pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    base: Option<Base>,
    pub(crate) layout: Option<&'static WorkspaceLayout>,
    mirror: Option<PathBuf>,
}

impl Workspace {
    pub(crate) fn new(
        root: PathBuf,
        base: Option<Base>,
        layout: Option<&'static WorkspaceLayout>,
        mirrors: &Mirrors,
    ) -> Self {
        Self { root, mirror: base.as_ref().map(|base| mirrors.path(base)), base, layout }
    }

    pub(crate) fn space(&self, space: Space) -> PathBuf {
        self.root.join(match space {
            Space::Agent => "agent",
            Space::Clean => "clean",
            Space::Check => "check",
        })
    }

    pub(crate) fn out(&self) -> PathBuf {
        self.space(Space::Agent).join("out")
    }

    pub(crate) fn vault(&self) -> PathBuf {
        self.root.join("vault")
    }

    /// The patch with its binary files spelt out. It is only written for a run that has secrets.
    pub(crate) fn readable_patch(&self) -> PathBuf {
        self.vault().join("readable")
    }

    /// Whether the patch changes tests that stand in the same files as the code, as Rust's do.
    pub(crate) fn has_inline_tests(&self) -> bool {
        let paths = fs::read(self.vault().join("inline-tests")).unwrap_or_default();
        String::from_utf8_lossy(&paths).split_terminator('\0').any(|path| !TESTS.matches(path))
    }

    /// The patches of the work that the agent left in git, but not in its files. Each comes with its name as an artifact.
    pub(crate) fn leftovers(&self) -> Vec<(String, PathBuf)> {
        let entries = fs::read_dir(self.vault().join("leftovers")).into_iter().flatten().flatten();
        let named = |entry: fs::DirEntry| (format!("{LEFT_IN_GIT}/{}", entry.file_name().display()), entry.path());
        let mut leftovers: Vec<_> = entries.map(named).collect();
        leftovers.sort();
        leftovers
    }

    /// What the gateway remembers of the run's model requests.
    pub(crate) fn recall(&self) -> PathBuf {
        self.root.join("recall.json")
    }

    /// The branch that is checked out.
    pub(crate) fn branch(&self) -> &str {
        match &self.base {
            Some(Base { branch: Some(branch), .. }) => branch,
            Some(Base { target: Some(_), .. }) => "detached",
            _ => NAMELESS_BRANCH,
        }
    }

    pub(crate) fn prompt(&self) -> PathBuf {
        self.root.join("prompt.md")
    }

    /// Holds the id of the agent's conversation from the moment it is known, for an attempt that is interrupted.
    pub(crate) fn conversation(&self) -> PathBuf {
        self.root.join("conversation")
    }

    /// What an agent reported through its tool.
    pub(crate) fn report(&self) -> PathBuf {
        self.root.join("report.json")
    }

    pub(crate) fn verdict(&self) -> PathBuf {
        self.root.join("verdict.json")
    }

    pub(crate) fn skills(&self) -> PathBuf {
        self.root.join("skills")
    }

    pub(crate) fn launch_files(&self) -> PathBuf {
        self.root.join("launch")
    }

    pub(crate) fn transcript(&self) -> PathBuf {
        self.root.join(TRANSCRIPT)
    }

    /// Present when some work could not be collected, so that the folder is its only copy.
    pub(crate) fn keep_mark(&self) -> PathBuf {
        self.root.join("keep")
    }

    pub(crate) fn checkpoint(&self) -> PathBuf {
        self.root.join("checkpoint")
    }

    /// What Rondo itself has written of the agent's work, each with its name in a checkpoint.
    pub(crate) fn own_files(&self) -> [(&'static str, PathBuf); 3] {
        [("conversation", self.conversation()), ("report", self.report()), ("recall", self.recall())]
    }

    /// A worker may still have the folder of a run that has gone on elsewhere since.
    pub(crate) fn is_built_in(&self, stint: Option<u64>) -> bool {
        fs::read_to_string(self.root.join("stint")).ok().and_then(|marked| marked.parse().ok()) == stint
    }

    pub(crate) fn mark_as_built_in(&self, stint: u64) -> io::Result<()> {
        fs::write(self.root.join("stint"), stint.to_string())
    }

    pub(crate) async fn clear(&self) -> anyhow::Result<()> {
        for entry in fs::read_dir(&self.root)?.flatten().filter(|entry| entry.file_name() != LOCK) {
            remove_tree(&entry.path()).await?;
        }
        Ok(())
    }

    pub(crate) fn make(&self, space: Space, sandboxes: &Sandboxes) -> io::Result<()> {
        ["", "work", "home", "tmp"].iter().try_for_each(|part| sandboxes.make_folder(&self.space(space).join(part)))
    }

    /// A sandbox for the owner's commands or the agent, with no program yet.
    pub(crate) fn for_user(&self, space: Space, limits: &RunLimits) -> Spec {
        let spec = Spec::new([""; 0], Resources::of(limits, &self.space(space)));
        // Where `setup` can install tools without touching the workspace.
        let path = [".venv/bin", ".local/bin", ".cargo/bin", "go/bin"].map(|folder| format!("{HOME}/{folder}")).into();
        let hidden = self.base.iter().flat_map(folders_on_host).collect();
        let workdir = self.base.as_ref().map_or("", |base| &base.workdir);
        Spec { cwd: format!("/work/{workdir}").trim_end_matches('/').into(), path, hidden, ..self.mount(spec, space) }
            .env("CI", "true")
            .env("RONDO_BASE", self.base.as_ref().map_or("", |base| &base.commit))
    }

    /// A sandbox that calls one function of `workspace.sh`.
    pub(crate) fn for_script(&self, function: &str, space: Space) -> Spec {
        self.mount(self.script(function).writable(self.vault(), "/rondo/vault"), space)
    }

    /// The same for the checks' workspace once the agent's code may have run there. It is not shown the vault.
    pub(crate) fn for_script_between_checks(&self, function: &str) -> Spec {
        self.mount(self.with_pristine(self.script(function)), Space::Check)
    }

    pub(crate) fn with_pristine(&self, spec: Spec) -> Spec {
        spec.writable(self.pristine(), "/rondo/pristine")
    }

    pub(crate) fn pristine(&self) -> PathBuf {
        self.space(Space::Check).join("pristine")
    }

    /// The same beside an agent that is at work: it can change nothing but a vault of its own.
    pub(crate) fn for_script_aside(&self, function: &str, vault: &Path) -> Spec {
        let agent = self.space(Space::Agent);
        let spec = self.script(function).read_only(agent.join("work"), "/work").read_only(agent.join("home"), HOME);
        self.with_mirror(spec.read_only(self.vault(), "/rondo/from").writable(vault, "/rondo/vault"))
    }

    fn script(&self, function: &str) -> Spec {
        let base = self.base.as_ref();
        let target = base.and_then(|base| base.target.as_ref());
        Spec::bash(SCRIPT, Resources::housekeeping())
            .without_toolchains()
            .arg(function)
            .env("BASE", base.map_or("", |base| &base.commit))
            .env("ORIGIN", base.map_or("", |base| base.origin.as_ref().unwrap_or(&base.commit)))
            .env("BRANCH", self.branch())
            .env("TARGET", target.map_or("", |target| &target.name))
            .env("TARGET_COMMIT", target.map_or("", |target| &target.commit))
            .env("WORKDIR", base.map_or("", |base| &base.workdir))
            .env("FORMAT", base.map_or("sha1", Mirrors::object_format))
            .env("LAYOUT_FOLDER", self.layout.map_or("", |layout| layout.folder))
            .env("LAYOUT_RESULT", self.layout.map_or("", |layout| layout.result_file))
            .env("LARGEST_FILE", LARGEST_FILE.to_string())
            .env("LARGEST_CHANGE", LARGEST_CHANGE.to_string())
            .env("LARGEST_PATCH", LARGEST_PATCH.to_string())
            // The home folder is the agent's, and git would read its settings there.
            .env("HOME", "/nonexistent")
    }

    fn mount(&self, spec: Spec, space: Space) -> Spec {
        let folder = self.space(space);
        let spec = spec
            .writable(folder.join("work"), "/work")
            .writable(folder.join("home"), HOME)
            .scratch(&folder.join("tmp"));
        self.with_mirror(spec)
    }

    /// A worker that only saves the work of a stopped run may never have fetched it.
    fn with_mirror(&self, spec: Spec) -> Spec {
        self.mirror
            .iter()
            .filter(|mirror| mirror.exists())
            .fold(spec, |spec, mirror| spec.read_only(mirror, "/rondo/mirror"))
    }
}

fn folders_on_host(base: &Base) -> impl Iterator<Item = PathBuf> {
    let parts = base.parts.iter().map(|part| PathBuf::from(&part.repo));
    parts.chain([base.repo.clone()]).filter(|repo| repo.is_absolute())
}
