//! Limits the memory, the processes and the processor share of a whole sandbox, where this process is allowed to make cgroups.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use anyhow::{Context, Result};
use rustix::process::Pid;

use crate::Resources;

const ROOT: &str = "/sys/fs/cgroup";
const PREFIX: &str = "rondo-";
/// The file that sets a sandbox's share of the processors, and a quarter of that file's default, in each version.
const V1_CPU_SHARE: (&str, &str) = ("cpu.shares", "256");
const V2_CPU_SHARE: (&str, &str) = ("cpu.weight", "25");

/// The parents under which sandboxes get their cgroups.
pub(crate) enum Cgroups {
    V1 { memory: PathBuf, pids: PathBuf, cpu: Option<PathBuf> },
    V2(PathBuf),
}

/// One sandbox's cgroup. In version 1 that is a folder each for memory, processes and perhaps the processors.
pub(crate) struct Cgroup {
    folders: Vec<PathBuf>,
    is_v1: bool,
}

impl Cgroups {
    /// Finds a place where making a cgroup really works.
    pub(crate) fn discover() -> Option<Self> {
        let works = |cgroups: &Self| {
            cgroups.create(&Resources::housekeeping()).is_ok_and(|cgroup| cgroup.cgroup_procs_files().is_ok())
        };
        let cgroups = match own_folder("memory").zip(own_folder("pids")) {
            Some((memory, pids)) => [own_folder("cpu"), None]
                .into_iter()
                .map(|cpu| Self::V1 { memory: memory.clone(), pids: pids.clone(), cpu })
                .find(works)?,
            None => Some(Self::V2(delegated_parent(&own_folder("")?)?)).filter(works)?,
        };
        cgroups.remove_orphans();
        Some(cgroups)
    }

    pub(crate) fn remove_orphans(&self) {
        self.parents().into_iter().for_each(remove_orphans_in);
    }

    fn parents(&self) -> Vec<&Path> {
        match self {
            Self::V1 { memory, pids, cpu } => [memory, pids].into_iter().chain(cpu).map(PathBuf::as_path).collect(),
            Self::V2(parent) => vec![parent],
        }
    }

    pub(crate) fn create(&self, resources: &Resources) -> Result<Cgroup> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let name = format!("{PREFIX}{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let folders = self.parents().iter().map(|parent| parent.join(&name)).collect();
        let cgroup = Cgroup { folders, is_v1: matches!(self, Self::V1 { .. }) };
        cgroup.limit(resources).context("cannot make a cgroup for the sandbox")?;
        Ok(cgroup)
    }
}

impl Cgroup {
    fn limit(&self, resources: &Resources) -> io::Result<()> {
        self.folders.iter().try_for_each(fs::create_dir_all)?;
        let memory = &self.folders[0];
        let pids = self.folders.get(1).unwrap_or(memory);
        let cpu = &self.folders[self.folders.len() - 1];
        let (limit, swap_limit, swap) = match self.is_v1 {
            true => ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes", resources.memory),
            false => ("memory.max", "memory.swap.max", 0),
        };
        fs::write(memory.join(limit), resources.memory.to_string())?;
        // The file is absent where the kernel does not account for swap.
        let _ = fs::write(memory.join(swap_limit), swap.to_string());
        let (share_file, share) = if self.is_v1 { V1_CPU_SHARE } else { V2_CPU_SHARE };
        // The file is absent where Rondo has not been given the processors to share out. Niceness still applies there.
        let _ = fs::write(cpu.join(share_file), share);
        fs::write(pids.join("pids.max"), resources.processes.to_string())
    }

    /// Opens the files to which a process writes "0" to move itself into this cgroup.
    pub(crate) fn cgroup_procs_files(&self) -> io::Result<Vec<File>> {
        // Through `tasks`, the kernel skips a global lock that costs several milliseconds.
        let file_name = if self.is_v1 { "tasks" } else { "cgroup.procs" };
        self.folders.iter().map(|folder| File::options().write(true).open(folder.join(file_name))).collect()
    }

    pub(crate) fn ran_out_of_memory(&self) -> bool {
        let events = self.folders[0].join(if self.is_v1 { "memory.oom_control" } else { "memory.events" });
        let events = fs::read_to_string(events).unwrap_or_default();
        events.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|kills| kills != "0"))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        for folder in &self.folders {
            // A cgroup that is still in use is removed by a later start.
            let _ = fs::remove_dir(folder);
        }
    }
}

/// Gives the folder of this process's cgroup for a controller of version 1, or with no name that of version 2.
pub(crate) fn own_folder(controller: &str) -> Option<PathBuf> {
    fs::read_to_string("/proc/self/cgroup").ok()?.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        controllers.split(',').any(|name| name == controller).then(|| Path::new(ROOT).join(controllers).join(path))
    })
}

/// Finds a version 2 cgroup whose children can have both limits. Such a cgroup may hold no process of its own.
fn delegated_parent(own: &Path) -> Option<PathBuf> {
    let lists_both = |file: PathBuf| {
        let names = fs::read_to_string(file).unwrap_or_default();
        ["memory", "pids"].iter().all(|wanted| names.split_whitespace().any(|name| name == *wanted))
    };
    // A process that is alone in its cgroup, as in a service with `Delegate=yes`, moves down into a child, so that its
    // sandboxes stay within that cgroup's limits.
    let is_alone = fs::read_to_string(own.join("cgroup.procs")).ok()?.trim() == std::process::id().to_string();
    if is_alone && lists_both(own.join("cgroup.controllers")) {
        let _ = fs::create_dir_all(own.join("supervisor"))
            .and_then(|()| fs::write(own.join("supervisor/cgroup.procs"), "0"))
            .and_then(|()| fs::write(own.join("cgroup.subtree_control"), "+memory +pids"))
            // This is asked for by itself, so that its absence does not cost the other two.
            .and_then(|()| fs::write(own.join("cgroup.subtree_control"), "+cpu"));
    }
    // Otherwise the sandboxes become siblings of this cgroup, which systemd allows within a user's own slice.
    let is_usable = |folder: &&Path| {
        lists_both(folder.join("cgroup.subtree_control"))
            && File::options().write(true).open(folder.join("cgroup.procs")).is_ok()
    };
    own.ancestors().take(2).find(is_usable).map(Path::to_owned)
}

/// Removes the empty cgroups of Rondo processes that were killed.
fn remove_orphans_in(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let owner =
            name.to_str().and_then(|name| Pid::from_raw(name.strip_prefix(PREFIX)?.split_once('-')?.0.parse().ok()?));
        if owner.is_some_and(|owner| rustix::process::test_kill_process(owner) == Err(rustix::io::Errno::SRCH)) {
            let _ = fs::remove_dir(entry.path());
        }
    }
}
