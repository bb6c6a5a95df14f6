//! What `rondo serve` and `rondo worker` have in common: what the operator allows, the log, and how they are ended.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use rondo_app::{Allowed, Options, Repo, Settings, Storage};
use rondo_core::{definition::HostRule, units::GIB};
use rondo_gateway::Upstreams;
use rondo_runner::Runner;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::{logging, open::open_runner, shared_settings::Sharing};

/// The limit on open files that a daemon asks for. The connections of two busy runs would use up a shell's 1,024.
const OPEN_FILES: u64 = 65_536;

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct AllowArgs {
    /// Let loops work on the repositories below this folder or private URL. Every user can then read them. Repeatable
    #[arg(long, value_name = "DIR|URL")]
    allow_repo: Vec<Repo>,

    /// Let environments mount the folders below this one, read-only, as tools. Repeatable
    #[arg(long, value_name = "DIR", value_parser = |folder: &str| fs::canonicalize(folder))]
    allow_mount: Vec<PathBuf>,

    /// Let every user's loops, agents and connectors name this host, though it is at a private address. Repeatable
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<HostRule>,
}

/// A long-running process, which listens for the signals that end it.
pub(crate) struct Daemon {
    terminate: Signal,
    interrupt: Signal,
}

impl AllowArgs {
    /// Opens the data folder, and gives a runner that allows what these flags do.
    pub(crate) async fn open(
        self,
        data: &Path,
        storage: Storage,
        settings: Settings,
        sharing: &mut Sharing,
    ) -> Result<Runner> {
        let Self { allow_repo, allow_mount, allow_host } = sharing.flags(self)?;
        let allowed = Allowed { repos: allow_repo, mounts: allow_mount, hosts: allow_host };
        let prices = Some(sharing.prices(data)?);
        let options =
            Options { storage, settings, allowed, prices, upstreams: Upstreams::of_host(), ..Options::default() };
        open_runner(data, options).await
    }
}

impl Daemon {
    /// Starts the log and raises the limit on open files. No signal that comes afterwards is missed.
    pub(crate) fn start() -> Result<Self> {
        logging::start()?;
        let files = getrlimit(Resource::Nofile);
        let wanted = files.maximum.map_or(OPEN_FILES, |maximum| maximum.min(OPEN_FILES));
        setrlimit(Resource::Nofile, Rlimit { current: files.current.map(|current| current.max(wanted)), ..files })?;
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    /// Waits for a signal, and then runs `drain` until it completes or a second signal comes.
    pub(crate) async fn run_until_drained(mut self, drain: impl Future) {
        self.next_signal().await;
        tracing::info!("waiting for the live runs to finish");
        tokio::select! {
            _ = drain => {}
            () = self.next_signal() => {}
        }
    }

    async fn next_signal(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// Gives the number of runs that may go on at once: one for each GiB of memory beyond the first.
pub(crate) fn default_capacity() -> u64 {
    (rondo_sandbox::usable_memory() / GIB).saturating_sub(1).max(1)
}
