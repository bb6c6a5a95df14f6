//! Describes the sandboxes that work in a run's folders: what each one mounts, and what Rondo's own script is told.

use std::path::{Path, PathBuf};

use rondo_core::{definition::RunLimits, run::Base, units::MIB};
use rondo_forge::Mirrors;
use rondo_sandbox::{HOME, Resources, Spec, WORK, host::WRAPPERS};

use super::{
    folders::{Space, Workspace},
    space::SpaceFolder,
};

pub(crate) const OUT: &str = "/rondo/out";
pub(crate) const PROMPT: &str = "/rondo/prompt.md";
const SPACE: &str = "/rondo/space";
/// The size limit of one file in a patch. GitHub refuses a larger file.
pub(crate) const LARGEST_FILE: u64 = 100 * MIB;
pub(crate) const LARGEST_PATCH: u64 = 256 * MIB;
/// The size limit of all changed files together. It bounds the time that collecting takes, which no stop cuts short.
pub(crate) const LARGEST_CHANGE: u64 = 1024 * MIB;
const SCRIPT: &str = concat!(
    include_str!("../scripts/workspace.sh"),
    include_str!("../scripts/spaces.sh"),
    include_str!("../scripts/checks.sh"),
    include_str!("../scripts/leftovers.sh"),
    include_str!("../scripts/submodules.sh"),
    "\"$1\"\n"
);

/// Describes a sandbox for the owner's commands or the agent, with no program yet.
pub(crate) fn for_user(workspace: &Workspace, space: Space, limits: &RunLimits) -> Spec {
    let spec = Spec::new([""; 0], Resources::of(limits, &workspace.space(space), workspace.folder_of(space).room()));
    // These are the folders where `setup` can install tools without touching the workspace.
    let in_home =
        [".venv/bin", ".local/bin", ".cargo/bin", "go/bin", ".gem/bin"].map(|folder| format!("{HOME}/{folder}"));
    let path = in_home.into_iter().chain([WRAPPERS.to_owned()]).collect();
    let hidden = workspace.base.iter().flat_map(folders_on_host).collect();
    let workdir = workspace.base.as_ref().map_or("", |base| &base.workdir);
    Spec {
        cwd: format!("{WORK}/{workdir}").trim_end_matches('/').into(),
        path,
        hidden,
        ..mount(workspace, spec, space)
    }
    .env("CI", "true")
    // The system is read-only, so what CI would install into it goes to the home folder.
    .env("GEM_HOME", format!("{HOME}/.gem"))
    .env("PIP_BREAK_SYSTEM_PACKAGES", "1")
    .env("RONDO_BASE", workspace.base.as_ref().map_or("", |base| &base.commit))
}

/// Describes a sandbox that calls one function of Rondo's own script.
pub(crate) fn for_script(workspace: &Workspace, function: &str, space: Space) -> Spec {
    mount(workspace, script(workspace, function).writable(workspace.vault(), "/rondo/vault"), space)
}

/// Describes a sandbox that calls a script function which builds a space, and so is shown all of that.
pub(crate) fn for_building(workspace: &Workspace, function: &str, space: Space) -> Spec {
    with_space(workspace, for_script(workspace, function, space), space)
}

pub(crate) fn with_space(workspace: &Workspace, spec: Spec, space: Space) -> Spec {
    spec.writable(workspace.space(space), SPACE)
}

/// Describes such a sandbox for any space of the run. It is not shown the vault.
pub(crate) fn for_filling(workspace: &Workspace, function: &str, folder: &SpaceFolder) -> Spec {
    mount_folder(workspace, script(workspace, function), &folder.0).writable(&folder.0, SPACE)
}

/// Describes a sandbox that calls a script function in the checks' workspace, once the agent's code may have run
/// there. The sandbox is not shown the vault.
pub(crate) fn for_script_between_checks(workspace: &Workspace, function: &str) -> Spec {
    mount(workspace, with_pristine(workspace, script(workspace, function)), Space::Check)
}

pub(crate) fn with_pristine(workspace: &Workspace, spec: Spec) -> Spec {
    spec.writable(workspace.pristine(), "/rondo/pristine")
}

/// Describes a sandbox that calls a script function while the agent may be at work. The sandbox can change nothing
/// but a vault of its own.
pub(super) fn for_script_aside(workspace: &Workspace, function: &str, vault: &Path) -> Spec {
    let agent = workspace.space(Space::Agent);
    let spec = script(workspace, function).read_only(agent.join("work"), WORK).read_only(agent.join("home"), HOME);
    with_history(workspace, spec.read_only(workspace.vault(), "/rondo/from").writable(vault, "/rondo/vault"))
}

fn script(workspace: &Workspace, function: &str) -> Spec {
    let base = workspace.base.as_ref();
    let target = base.and_then(|base| base.target.as_ref());
    Spec::bash(SCRIPT, Resources::housekeeping())
        .without_toolchains()
        .arg(function)
        .env("BASE", base.map_or("", |base| &base.commit))
        .env("ORIGIN", base.map_or("", |base| base.origin.as_ref().unwrap_or(&base.commit)))
        .env("BRANCH", workspace.branch())
        .env("TARGET", target.map_or("", |target| &target.name))
        .env("TARGET_COMMIT", target.map_or("", |target| &target.commit))
        .env("WORKDIR", base.map_or("", |base| &base.workdir))
        .env("FORMAT", base.map_or("sha1", Mirrors::object_format))
        .env("LAYOUT_FOLDER", workspace.layout.map_or("", |layout| layout.folder))
        .env("LAYOUT_RESULT", workspace.layout.map_or("", |layout| layout.result_file))
        .env("LARGEST_FILE", LARGEST_FILE.to_string())
        .env("LARGEST_CHANGE", LARGEST_CHANGE.to_string())
        .env("LARGEST_PATCH", LARGEST_PATCH.to_string())
        // A path is any bytes, and each of the script's many programs starts faster with no locale to load.
        .env("LC_ALL", "C")
        // The home folder is the agent's, and git would read its settings there.
        .env("HOME", "/nonexistent")
}

fn mount(workspace: &Workspace, spec: Spec, space: Space) -> Spec {
    mount_folder(workspace, spec, &workspace.space(space))
}

fn mount_folder(workspace: &Workspace, spec: Spec, folder: &Path) -> Spec {
    let spec =
        spec.writable(folder.join("work"), WORK).writable(folder.join("home"), HOME).scratch(&folder.join("tmp"));
    with_history(workspace, spec)
}

/// Mounts the run's history if it exists. A worker that only saves the work of a stopped run may never have fetched it.
fn with_history(workspace: &Workspace, spec: Spec) -> Spec {
    if workspace.history().exists() { spec.read_only(workspace.history(), "/rondo/mirror") } else { spec }
}

fn folders_on_host(base: &Base) -> impl Iterator<Item = PathBuf> {
    let parts = base.parts.iter().map(|part| PathBuf::from(&part.repo));
    parts.chain([base.repo.clone()]).filter(|repo| repo.is_absolute())
}
