//! Holds what a machine needs in order to run sandboxes.

use std::{fs::File, sync::Arc};

use anyhow::{Context, Result, bail};
use rondo_agents::{Installer, Objects};
use rondo_app::App;
use rondo_core::{problem::Problem, run::Enforcement};
use rondo_environments::{Installs, Toolchains, images::Images};
use rondo_gateway::Gateway;
use rondo_sandbox::{Resources, Sandboxes, Spec};

use super::{assigned_run::AssignedRun, run_locks::RunLocks, setup_cache::SetupCache, spares::Reuse};

/// The application, and this machine's sandboxes, gateway and caches. Its clones share all of them.
#[derive(Clone)]
pub struct Runner {
    pub app: App,
    pub(crate) sandboxes: Arc<Sandboxes>,
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) installer: Installer,
    pub(crate) toolchains: Toolchains,
    pub(crate) images: Images,
    pub(crate) run_locks: RunLocks,
    /// The folders of `rondo try` and `rondo shell`.
    pub(crate) trial_locks: RunLocks,
    pub(crate) setup_cache: SetupCache,
    pub reuse: Reuse,
    /// The run that this runner serves. Only a worker sets it: it makes a runner for each of its runs, with a fenced
    /// `app`.
    pub(crate) assigned: Option<Arc<AssignedRun>>,
}

impl Runner {
    /// Makes a runner. The running program must be `rondo`, because every sandbox starts with it.
    pub fn new(app: App) -> Result<Self> {
        let data = &app.data;
        let sandboxes = Arc::new(Sandboxes::new(&data.0)?);
        let gateway = Arc::new(Gateway::new(app.prices.clone(), app.allowed.hosts.clone(), sandboxes.clone()));
        let installs = |folder: &str| Installs {
            root: data.0.join(folder),
            sandboxes: sandboxes.clone(),
            gateway: gateway.clone(),
        };
        let toolchains = Toolchains(installs("toolchains"));
        let runs = data.make_folder("runs")?;
        let setups = data.make_folder("setups")?;
        Ok(Self {
            reuse: Reuse::probe(&runs, &setups)?,
            installer: Installer::new(installs("agents"), object_opener(app.clone()), toolchains.clone()),
            toolchains,
            images: Images(installs("images")),
            trial_locks: RunLocks::new(data.make_folder("trials")?),
            run_locks: RunLocks::new(runs),
            setup_cache: SetupCache::new(setups, sandboxes.clone()),
            assigned: None,
            sandboxes,
            gateway,
            app,
        })
    }

    pub async fn close(&self) {
        self.app.store.close().await;
    }

    /// Marks the live runs of a worker, or else of the server, so that ending this process does not count against them.
    pub(crate) async fn expect_restart(&self, worker: Option<&str>) {
        if let Err(error) = rondo_store::runs::expect_restart(&self.app.store, worker).await {
            tracing::warn!("the live runs may count the restart as a crash: {error:#}");
        }
    }

    /// Gives the folders on `PATH` of which a sandbox sees only the programs.
    pub fn program_folders(&self) -> &[std::path::PathBuf] {
        &self.sandboxes.host().program_folders
    }

    /// Gives the host's toolchains that no sandbox sees, because it has its workspace at their path.
    pub fn toolchains_left_out(&self) -> &[std::path::PathBuf] {
        &self.sandboxes.host().left_out
    }

    /// Says how this machine enforces a run's resource limits.
    pub fn enforcement(&self) -> Enforcement {
        self.sandboxes.enforcement()
    }

    /// Checks that a sandbox can start and has the tools that every run needs.
    pub async fn probe(&self) -> Result<()> {
        let probe = self.sandboxes.start(Spec::bash("type -P git", Resources::housekeeping())).await?;
        if probe.wait(|_, _| {}, std::future::pending::<()>()).await?.code != 0 {
            bail!(Problem::new("a sandbox has no bash or no git", "install both on the host"));
        }
        Ok(())
    }
}

/// Gives the installer a way to open uploaded objects.
fn object_opener(app: App) -> Objects {
    Arc::new(move |file| {
        let app = app.clone();
        Box::pin(async move {
            let copy =
                app.blobs.local_copy(&format!("objects/{file}")).await?.context("the object has been deleted")?;
            Ok(File::open(&copy.path)?)
        })
    })
}
