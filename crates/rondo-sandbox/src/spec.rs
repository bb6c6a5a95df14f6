//! Describes what to run in a sandbox, and what it may see and use.

use std::{
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::Arc,
};

use rondo_core::definition::RunLimits;

/// The path at which a sandbox sees the `rondo` program.
pub const PROGRAM: &str = "/rondo/init";
/// The command of [`PROGRAM`] that git in a sandbox starts in place of git-lfs.
pub const LFS_FILTER: &str = "__lfs-filter";
pub const HOME: &str = "/home/rondo";
/// The path at which a sandbox sees its workspace. Nothing of the host's is mounted below it, or that would pass for
/// the repository's files.
pub const WORK: &str = "/work";
/// The port on which a sandbox finds the gateway. It lies below the ephemeral range, and a project's own tests are
/// unlikely to want it.
pub const GATEWAY_PORT: u16 = 24_680;

pub fn gateway_url() -> String {
    format!("http://127.0.0.1:{GATEWAY_PORT}")
}

#[derive(Clone, Debug)]
pub struct Spec {
    pub argv: Vec<String>,
    /// A program that must succeed before the main one starts, unless this is empty. What it leaves running stays.
    pub prelude: Vec<String>,
    /// The image that is the sandbox's root, in place of the host's system and toolchains.
    pub image: Option<Image>,
    /// The variables that are set on top of the host's toolchain and registry settings.
    pub env: Vec<(String, String)>,
    /// The folders that come before the host's toolchains on `PATH`.
    pub path: Vec<String>,
    /// The folders that come after them.
    pub fallback_path: Vec<String>,
    pub cwd: String,
    /// The file inside the sandbox that the program gets as its stdin.
    pub stdin: Option<String>,
    /// An open file that is the program's stdin instead. A terminal also gets its output, and becomes its own.
    pub console: Option<Arc<OwnedFd>>,
    pub mounts: Vec<Mount>,
    /// The folder below which the sources of mounts are this run's alone, and may be replaced by equal ones. Only with it
    /// can a run take the ready sandbox.
    pub own_folder: Option<PathBuf>,
    /// The host folders to keep out of sight even where they lie inside `/usr` or a toolchain.
    pub hidden: Vec<PathBuf>,
    /// The loopback ports inside the sandbox on which the host will answer.
    pub ports: Vec<u16>,
    pub resources: Resources,
    /// Whether the program needs more of the host than the system and git. Every mount adds to the time that a start
    /// takes.
    pub needs_toolchains: bool,
    /// Whether a stop's SIGTERM goes to the program alone, and not to every process.
    pub ends_its_children: bool,
    /// Whether the system call filter lets the program make user namespaces, and mount within them.
    pub allows_user_namespaces: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
    pub writable: bool,
}

/// An unpacked OCI image.
#[derive(Clone, Debug)]
pub struct Image {
    pub root: PathBuf,
    /// The variables that the image sets, with its `PATH`.
    pub env: Vec<(String, String)>,
}

/// One part of a sandbox's file system.
#[derive(Clone, PartialEq)]
pub(crate) enum Entry {
    Mount(Mount),
    Symlink {
        target: PathBuf,
        path: PathBuf,
    },
    /// A read-only folder that holds only the entries that lie inside it.
    EmptyFolder(PathBuf),
}

impl Entry {
    /// Gives the entry's path in the sandbox.
    pub(crate) fn path(&self) -> &Path {
        match self {
            Self::Mount(Mount { target: path, .. }) | Self::Symlink { path, .. } | Self::EmptyFolder(path) => path,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Resources {
    pub memory: u64,
    pub processes: u64,
    pub disk: Option<DiskLimit>,
}

/// A host folder, and the bytes to which it may grow.
#[derive(Clone, Debug)]
pub struct DiskLimit {
    pub folder: PathBuf,
    pub bytes: u64,
    /// The folder's size and the disk's free bytes together, if both were measured at some time before.
    pub room: Option<u64>,
}

impl Spec {
    pub fn new(argv: impl IntoIterator<Item: Into<String>>, resources: Resources) -> Self {
        let argv = argv.into_iter().map(Into::into).collect();
        Self {
            argv,
            prelude: vec![],
            image: None,
            fallback_path: vec![],
            console: None,
            env: vec![],
            path: vec![],
            cwd: "/".into(),
            stdin: None,
            mounts: vec![],
            own_folder: None,
            hidden: vec![],
            ports: vec![],
            resources,
            needs_toolchains: true,
            ends_its_children: false,
            allows_user_namespaces: false,
        }
    }

    pub fn bash(script: &str, resources: Resources) -> Self {
        Self::new(["bash", "-c", script, "bash"], resources)
    }

    pub fn without_toolchains(self) -> Self {
        Self { needs_toolchains: false, ..self }
    }

    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.argv.push(arg.into());
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.push((name.to_owned(), value.into()));
        self
    }

    pub fn read_only(mut self, source: impl Into<PathBuf>, target: &str) -> Self {
        self.mounts.retain(|mount| mount.target != Path::new(target));
        self.mounts.push(Mount { source: source.into(), target: target.into(), writable: false });
        self
    }

    pub fn writable(mut self, source: impl Into<PathBuf>, target: &str) -> Self {
        self.mounts.push(Mount { source: source.into(), target: target.into(), writable: true });
        self
    }

    /// Puts `/tmp`, `/var/tmp` and `/dev/shm` on disk, where the disk limit sees them. In memory, rlimits would not.
    pub fn scratch(self, folder: &Path) -> Self {
        self.writable(folder, "/tmp").writable(folder, "/var/tmp").writable(folder, "/dev/shm")
    }
}

impl Resources {
    pub fn of(limits: &RunLimits, folder: &Path, room: Option<u64>) -> Self {
        let disk = Some(DiskLimit { folder: folder.to_owned(), bytes: limits.disk, room });
        Self { memory: limits.memory, processes: limits.processes, disk }
    }

    /// Gives the limits for Rondo's own work, which must succeed even when the agent's limits are tiny or used up.
    pub fn housekeeping() -> Self {
        Self { memory: 4 << 30, processes: 4096, disk: None }
    }
}
