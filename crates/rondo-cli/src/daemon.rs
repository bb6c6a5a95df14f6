//! What `rondo serve` and `rondo worker` have in common: what the operator allows, the log, and how they are ended.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::Result;
use rondo_app::{Allowed, Options, Repo, Settings, Storage};
use rondo_core::{definition::HostRule, units::GIB};
use rondo_gateway::Upstreams;
use rondo_runner::Runner;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::open::open_runner;

/// A shell gives 1,024, which the connections of two busy runs would use up.
const OPEN_FILES: u64 = 65_536;

#[derive(clap::Args)]
pub(crate) struct Allow {
    /// Let loops work on the repositories below this folder or private URL. Every user can then read them
    #[arg(long, value_name = "DIR|URL")]
    allow_repo: Vec<Repo>,

    /// Let environments mount the folders below this one, read-only, as tools
    #[arg(long, value_name = "DIR", value_parser = |folder: &str| fs::canonicalize(folder))]
    allow_mount: Vec<PathBuf>,

    /// Let every user's loops, agents and connectors name this host, though it is at a private address
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<HostRule>,
}

pub(crate) struct Daemon {
    terminate: Signal,
    interrupt: Signal,
}

impl Allow {
    pub(crate) async fn open(self, data: &Path, storage: Storage, settings: Settings) -> Result<Runner> {
        let allowed = Allowed { repos: self.allow_repo, mounts: self.allow_mount, hosts: self.allow_host };
        open_runner(data, Options { storage, settings, allowed, upstreams: Upstreams::of_host(), ..Options::default() })
            .await
    }
}

impl Daemon {
    /// Starts the log. From here on no signal is missed.
    pub(crate) fn start() -> io::Result<Self> {
        let levels = Targets::new().with_target("rondo", Level::INFO).with_default(Level::WARN);
        tracing_subscriber::fmt().json().flatten_event(true).with_writer(io::stderr).finish().with(levels).init();
        let files = getrlimit(Resource::Nofile);
        let wanted = files.maximum.map_or(OPEN_FILES, |most| most.min(OPEN_FILES));
        setrlimit(Resource::Nofile, Rlimit { current: files.current.map(|now| now.max(wanted)), ..files })?;
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    /// Completes once `drain` has, which the first signal begins, or at a second signal.
    pub(crate) async fn end(mut self, drain: impl Future) {
        self.told_to_stop().await;
        tracing::info!("waiting for the live runs to finish");
        tokio::select! {
            _ = drain => {}
            () = self.told_to_stop() => {}
        }
    }

    async fn told_to_stop(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

pub(crate) fn usual_capacity() -> u64 {
    let system = rustix::system::sysinfo();
    let memory = (system.totalram as u64).saturating_mul(system.mem_unit.into());
    (memory / GIB).saturating_sub(1).max(1)
}
