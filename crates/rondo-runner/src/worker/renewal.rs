//! Keeps a worker's lease, and gives up its runs before the database takes them away.
//!
//! These times are shares of the lease, counted from when a renewal was sent:
//!
//! ```text
//! 0.70  the worker commits nothing more for its runs
//! 0.85  every sandbox ends itself, even if the worker is frozen
//! 1.00  by the database's clock, and so no sooner: the runs go on elsewhere
//! ```

use std::{
    sync::{Arc, Mutex, atomic::Ordering},
    time::Duration,
};

use anyhow::{Result, bail};
use rondo_app::cluster::workers;
use rondo_core::{cluster::WorkerStatus, outcome::Reason, problem::Problem};
use rondo_sandbox::uptime;
use rondo_store as store;
use rondo_store::cluster::workers::{Registration, Renewal};
use tokio::time::{sleep, timeout};

use super::{lease::Lease, state::Worker};

const COMMITS_END_AT: f64 = 0.7;
const SANDBOXES_END_AT: f64 = 0.85;
const RENEWALS_IN_A_LEASE: u32 = 6;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);

/// Why a worker stopped renewing its lease.
enum Loss {
    Lapsed,
    Displaced,
    Drained,
}

impl Worker {
    /// Registers the worker and gives its new lease. The worker must have no sandbox when this is called.
    pub(super) async fn register(&self) -> Result<Arc<Lease>> {
        let sent = uptime();
        let length = self.settings.lease;
        let registration_id = workers::register(&self.runner.app, &self.registration()).await?;
        self.runner.sandboxes.end_all_at(sent + length.mul_f64(SANDBOXES_END_AT));
        let until = Mutex::new(sent + length.mul_f64(COMMITS_END_AT));
        Ok(Arc::new(Lease { registration_id, until, ..Lease::default() }))
    }

    /// Renews the lease, and registers again after each lapse. It returns once the worker has drained, and fails if
    /// another worker takes its name, or if it is draining and cannot register.
    pub(super) async fn keep_lease(&self) -> Result<()> {
        loop {
            let held = self.lease.borrow().clone();
            let loss = self.renew_until_lost(&held).await;
            held.move_end(Duration::ZERO);
            held.lapsed.cancel();
            self.release_all().await;
            match loss {
                Loss::Drained => return Ok(()),
                Loss::Displaced => bail!(Problem::new(
                    format!("another worker has taken the name {}", self.name),
                    "if the data folder is a copy, remove its worker*.name files"
                )),
                Loss::Lapsed => tracing::warn!("the lease has lapsed, and the runs have been given back"),
            }
            // A worker that is to end has no run left now, so it waits for the database only as long as a lease lasts.
            let gives_up = async {
                self.draining.cancelled().await;
                sleep(self.settings.lease).await;
            };
            tokio::select! {
                next = self.register_again() => self.lease.send_replace(next),
                () = gives_up => bail!(Problem::new(
                    "the worker has ended its runs, and cannot reach the database to say so",
                    format!("once the database is back, start it again or run `rondo workers rm {}`", self.name)
                )),
            };
        }
    }

    async fn register_again(&self) -> Arc<Lease> {
        loop {
            match self.register().await {
                Ok(lease) => return lease,
                Err(error) => tracing::error!("cannot register: {error:#}"),
            }
            sleep(PAUSE_AFTER_FAILURE).await;
        }
    }

    async fn renew_until_lost(&self, lease: &Lease) -> Loss {
        let usual = self.settings.lease / RENEWALS_IN_A_LEASE;
        let mut released = self.released.subscribe();
        loop {
            let was_draining = self.draining.is_cancelled();
            let pause = match timeout(lease.left(), self.renew(lease)).await {
                Ok(Ok(None)) => usual,
                Ok(Ok(Some(loss))) => return loss,
                Ok(Err(error)) => {
                    tracing::error!("cannot renew the lease: {error:#}");
                    PAUSE_AFTER_FAILURE
                }
                Err(_) => return Loss::Lapsed,
            };
            tokio::select! {
                () = sleep(pause.min(lease.left())) => {}
                () = self.draining.cancelled(), if !was_draining => {}
                _ = released.changed(), if was_draining => {}
            }
        }
    }

    async fn renew(&self, lease: &Lease) -> Result<Option<Loss>> {
        let store = &self.runner.app.store;
        let sent = uptime();
        let length = self.settings.lease;
        let is_draining =
            match store::cluster::workers::renew_lease(store, &self.registration(), &lease.registration_id).await? {
                Renewal::Renewed { is_draining } if lease.move_end(sent + length.mul_f64(COMMITS_END_AT)) => {
                    is_draining
                }
                Renewal::Renewed { .. } | Renewal::Lapsed => return Ok(Some(Loss::Lapsed)),
                Renewal::Displaced => return Ok(Some(Loss::Displaced)),
            };
        self.runner.sandboxes.end_all_at(sent + length.mul_f64(SANDBOXES_END_AT));
        if !is_draining {
            return Ok(None);
        }
        self.drain().await;
        let is_idle = self.live().is_empty();
        Ok((is_idle && workers::deregister(&self.runner.app, &self.name).await?).then_some(Loss::Drained))
    }

    /// Halts every run, and waits until all are released. The ending is never recorded, because the lease has ended.
    async fn release_all(&self) {
        let ending = Reason::Interrupted.because("the worker's lease has lapsed");
        self.live().values().for_each(|control| control.halt(ending.clone()));
        let _ = self.released.subscribe().wait_for(|()| self.live().is_empty()).await;
    }

    fn registration(&self) -> Registration {
        Registration {
            name: self.name.clone(),
            labels: self.settings.labels.clone(),
            capacity: self.settings.capacity,
            lease: self.settings.lease,
            is_draining: self.draining.is_cancelled(),
            hindrance: match self.temporal_is_reachable.load(Ordering::Relaxed) {
                true => self.runner.app.disk_is_low().then_some(WorkerStatus::LowDisk),
                false => Some(WorkerStatus::NoTemporal),
            },
        }
    }
}
