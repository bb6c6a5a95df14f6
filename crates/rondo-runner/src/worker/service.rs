//! Starts a worker, and does its work in the background: the lease, the halts and the sweeping.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use rondo_app::budget;
use rondo_store::cluster::{
    assignments,
    signals::{Channel, Listener},
};

use super::{
    identity,
    state::{Worker, WorkerSettings},
};
use crate::{Runner, driver::remove_leftover_folders, sweeper};

/// The interval at which the database is looked at, in case a signal has been lost.
const LOOKED_AT_EVERY: Duration = Duration::from_secs(1);

impl Worker {
    /// Registers the worker, so that its slots count.
    pub async fn start(mut runner: Runner, settings: WorkerSettings) -> Result<Arc<Self>> {
        let (name, lock) = identity::acquire(&mut runner)?;
        runner.probe().await?;
        runner.sandboxes.keep_one_ready();
        let worker = Arc::new(Self::new(runner, name, lock, settings));
        worker.lease.send_replace(worker.register().await?);
        budget::backoffs::retry_rejected_keys(&worker.runner.app).await?;
        Ok(worker)
    }

    /// Keeps the lease, follows the database and sweeps old folders. It returns once the worker has drained.
    pub async fn work(self: &Arc<Self>) -> Result<()> {
        tokio::select! {
            left = self.keep_lease() => left,
            never = self.follow_database() => never,
            never = self.sweep_continuously() => never,
        }
    }

    async fn follow_database(self: &Arc<Self>) -> Result<()> {
        loop {
            let Err(error) = self.follow_until_cut_off().await;
            tracing::error!(reconciler = "halts", "{error:#}");
            tokio::time::sleep(LOOKED_AT_EVERY).await;
        }
    }

    /// Passes on the halts that the database holds. It also takes the runs that must not wait for Temporal: those that
    /// are halted, and those that can go on in a workspace which is here.
    async fn follow_until_cut_off(self: &Arc<Self>) -> Result<Infallible> {
        let store = &self.runner.app.store;
        let mut signals = Listener::open(store, Channel::Workers).await?;
        loop {
            for (run, halt) in assignments::concerning(&mut store.read(), &self.name).await? {
                let control = self.live().get(&run).cloned();
                match control {
                    Some(control) => halt.into_iter().for_each(|ending| control.halt(ending)),
                    None => drop(tokio::spawn(self.clone().claim_and_drive(run, self.try_take_slot()))),
                }
            }
            if let Ok(signal) = tokio::time::timeout(LOOKED_AT_EVERY, signals.next()).await {
                signal?;
                self.changed.send_replace(());
            }
        }
    }

    /// Frees what has expired, and also removes drafts and the folders of runs that have finished elsewhere.
    async fn sweep_continuously(&self) -> Result<()> {
        let runner = &self.runner;
        let leftovers = async || remove_leftover_folders(runner).await.and(runner.app.data.remove_drafts(true).await);
        sweeper::sweep_continuously(runner, leftovers).await
    }
}
