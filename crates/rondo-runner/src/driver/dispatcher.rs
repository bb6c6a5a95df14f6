//! Runs a lone server's own runs. This reconciler keeps one driver for each run that the database lists as running, and
//! tells it of any halt. After a crash there are no drivers, so recovery needs no code of its own.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use jiff::Timestamp;
use rondo_app::{Wakeup, reconcilers, runs};
use rondo_core::ids::RunId;
use rondo_store as store;
use tokio_util::task::TaskTracker;

use super::{served::try_served_run, whole_run::remove_leftover_folders};
use crate::{Control, Runner};

/// Cgroups that a killed process left behind are removed this long after the start, when their sandboxes have ended.
const TIDY_AFTER: Duration = Duration::from_secs(1);

/// The drivers of the runs that a server without workers runs itself.
pub struct Dispatcher {
    runner: Runner,
    live: Mutex<HashMap<RunId, Control>>,
    drivers: TaskTracker,
}

impl Dispatcher {
    /// Starts the reconciler. The caller must hold the data folder alone, because every run that is found running
    /// counts as interrupted.
    pub async fn start(runner: Runner) -> Result<Arc<Self>> {
        let app = runner.app.clone();
        runner.probe().await?;
        runner.sandboxes.keep_one_ready();
        for (run, _) in store::runs::running(&mut app.read()).await? {
            runs::interrupt(&app, run).await?;
        }
        remove_leftover_folders(&runner).await?;
        let sandboxes = runner.sandboxes.clone();
        tokio::spawn(async move {
            tokio::time::sleep(TIDY_AFTER).await;
            sandboxes.remove_orphaned_cgroups();
        });

        let dispatcher = Arc::new(Self { runner, live: Mutex::default(), drivers: TaskTracker::new() });
        let own = dispatcher.clone();
        reconcilers::spawn(&app, "dispatcher", Some(Wakeup::Runs), move |_| own.clone().dispatch());
        Ok(dispatcher)
    }

    /// Waits for the live runs of a server that is draining. If it is ended sooner, they go on at the next start.
    pub async fn drain(&self) {
        self.runner.expect_restart(None).await;
        self.drivers.close();
        self.drivers.wait().await;
    }

    async fn dispatch(self: Arc<Self>) -> Result<Option<Timestamp>> {
        let running = store::runs::running(&mut self.runner.app.read()).await?;
        let mut live = self.live.lock().unwrap_or_else(PoisonError::into_inner);
        for (run, halt) in running {
            let is_new = !live.contains_key(&run);
            let control = live.entry(run).or_default();
            // The halt comes before the driver exists, so that a run that is already stopped starts nothing.
            halt.into_iter().for_each(|ending| control.halt(ending));
            if is_new {
                self.drivers.spawn(self.clone().drive(run, control.clone()));
            }
        }
        Ok(None)
    }

    async fn drive(self: Arc<Self>, run: RunId, control: Control) {
        try_served_run(&self.runner, run, control).await;
        self.live.lock().unwrap_or_else(PoisonError::into_inner).remove(&run);
        self.runner.app.wake(Wakeup::Runs);
    }
}
