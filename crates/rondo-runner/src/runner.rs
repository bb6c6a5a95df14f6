//! What a machine needs in order to run sandboxes.

use std::{fs::File, sync::Arc};

use anyhow::{Context, Result, bail};
use rondo_agents::{Installer, Objects};
use rondo_app::{App, is_cut_off};
use rondo_core::{problem::Problem, run::Enforcement, text};
use rondo_gateway::Gateway;
use rondo_sandbox::{Resources, Sandboxes, Spec};
use rondo_store::runs::StoredRun;
use tokio_util::task::TaskTracker;

use crate::{claims::Claims, setups::Setups, worker::AssignedRun, workspace::Workspace};

#[derive(Clone)]
pub struct Runner {
    pub app: App,
    pub(crate) sandboxes: Arc<Sandboxes>,
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) installer: Installer,
    pub(crate) claims: Claims,
    pub(crate) setups: Setups,
    /// Tasks that outlast the run that began them.
    pub(crate) background_jobs: TaskTracker,
    /// A worker makes a runner for each of its runs, which has this, and whose `app` is fenced.
    pub(crate) assigned: Option<Arc<AssignedRun>>,
}

impl Runner {
    /// The running program must be `rondo`, which every sandbox starts with.
    pub fn new(app: App) -> Result<Self> {
        let data = &app.data;
        let sandboxes = Arc::new(Sandboxes::new(&data.0)?);
        let gateway = Arc::new(Gateway::new(app.prices.clone(), app.allowed.hosts.clone(), sandboxes.clone()));
        Ok(Self {
            installer: Installer::new(
                data.0.join("agents"),
                objects_of(app.clone()),
                sandboxes.clone(),
                gateway.clone(),
            ),
            claims: Claims::new(data.make_folder("runs")?),
            setups: Setups::new(data.make_folder("setups")?, sandboxes.clone()),
            background_jobs: TaskTracker::new(),
            assigned: None,
            sandboxes,
            gateway,
            app,
        })
    }

    pub async fn close(&self) {
        self.background_jobs.close();
        self.background_jobs.wait().await;
        self.app.store.close().await;
    }

    pub fn enforcement(&self) -> Enforcement {
        self.sandboxes.enforcement()
    }

    /// Shows that a sandbox can start and has the tools that every run needs.
    pub async fn probe(&self) -> Result<()> {
        let probe = self.sandboxes.start(Spec::bash("type -P git", Resources::housekeeping())).await?;
        if probe.wait(|_, _| {}, std::future::pending::<()>()).await?.code != 0 {
            bail!(Problem::new("a sandbox has no bash or no git", "install both on the host"));
        }
        Ok(())
    }

    pub(crate) fn workspace(&self, run: &StoredRun) -> Workspace {
        let layout = self.app.adapters.layout_of(&run.definition);
        Workspace::new(self.claims.folder(run.id), run.base.clone(), layout, &self.app.mirrors)
    }
}

/// Puts an error in words, for a run's ending. Losing touch with the store ends no run, and stays an error.
pub(crate) fn unless_cut_off(error: anyhow::Error) -> Result<String> {
    if is_cut_off(&error) { Err(error) } else { Ok(text::one_line(&format!("{error:#}"), 1000)) }
}

fn objects_of(app: App) -> Objects {
    Arc::new(move |file| {
        let app = app.clone();
        Box::pin(async move {
            let copy =
                app.blobs.local_copy(&format!("objects/{file}")).await?.context("the object has been deleted")?;
            Ok(File::open(&copy.path)?)
        })
    })
}
