//! Starts a driver for each run that is assigned to this worker, and passes steps and halts on to it.

use std::{
    collections::HashMap,
    fs::File,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Result, bail};
use rondo_app::budget;
use rondo_core::{cluster::Assignment, run::progress::Step};
use rondo_store as store;
use rondo_store::cluster::signals::{Channel, Listener};
use tokio::sync::{RwLock, watch};
use tokio_util::sync::CancellationToken;

use super::{identity, lease::Lease};
use crate::{
    Control, Runner,
    driver::{TryOutcome, remove_leftover_folders, try_served_run},
    machine::{AssignedRun, Gate, GateState},
    sweeper,
};

/// The interval at which halts are looked up, in case a signal has been lost.
const HALTS_LOOKED_AT_EVERY: Duration = Duration::from_secs(1);

/// What the operator has chosen for a worker.
#[derive(Clone, Debug)]
pub struct WorkerSettings {
    /// The number of runs that the worker takes at once.
    pub capacity: u64,
    pub labels: Vec<String>,
    /// The time without a renewal after which the worker counts as lost.
    pub lease: Duration,
    pub checkpoint_every: Duration,
}

/// A registered worker, with its lease and the runs that it is driving.
pub struct Worker {
    pub(super) runner: Runner,
    pub(super) name: String,
    pub(super) settings: WorkerSettings,
    /// The current lease. It is locked for writing from the lapse of one lease until the next is granted, so that no
    /// run is started in between.
    pub(super) lease: RwLock<Arc<Lease>>,
    live: Mutex<HashMap<Assignment, LiveRun>>,
    /// The signal that is sent whenever a run leaves `live`.
    pub(super) released: watch::Sender<()>,
    pub(super) draining: CancellationToken,
    pub(super) temporal_is_reachable: AtomicBool,
    _name_lock: File,
}

/// The handles on the driver of one of the worker's runs.
#[derive(Clone)]
pub(super) struct LiveRun {
    pub(super) control: Control,
    gate: Gate,
}

impl Worker {
    /// Registers the worker, so that it is given runs.
    pub async fn start(mut runner: Runner, settings: WorkerSettings) -> Result<Arc<Self>> {
        let (name, lock) = identity::acquire(&mut runner)?;
        runner.probe().await?;
        let worker = Arc::new(Self {
            runner,
            name,
            settings,
            lease: RwLock::default(),
            live: Mutex::default(),
            released: watch::Sender::new(()),
            draining: CancellationToken::new(),
            temporal_is_reachable: true.into(),
            _name_lock: lock,
        });
        *worker.lease.write().await = worker.register().await?;
        budget::backoffs::retry_rejected_keys(&worker.runner.app).await?;
        Ok(worker)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Keeps the lease, follows halts and sweeps old folders. It returns once the worker has drained.
    pub async fn work(self: &Arc<Self>) -> Result<()> {
        tokio::select! {
            left = self.keep_lease() => left,
            never = self.follow_halts() => never,
            never = self.sweep_continuously() => never,
        }
    }

    /// Asks that the worker be given no further run. If it is ended before its runs are, that does not count against
    /// them.
    pub async fn drain(&self) {
        self.draining.cancel();
        self.runner.expect_restart(Some(&self.name)).await;
    }

    /// Records whether Temporal answers. While it does not, a run that this worker was given would only wait.
    pub fn set_temporal_reachable(&self, is_reachable: bool) {
        self.temporal_is_reachable.store(is_reachable, Ordering::Relaxed);
    }

    /// Lets a run take its next step, or waits for the one that it is taking. The result is the step after that, unless
    /// the run has no more to do here.
    pub async fn step(self: &Arc<Self>, assignment: Assignment) -> Result<Option<Step>> {
        match self.ensure_driver(assignment).await.gate.open().await {
            GateState::WaitingBefore(next) => Ok(Some(next)),
            GateState::Done => Ok(None),
            GateState::Interrupted => bail!("the step was interrupted; the worker's log has the cause"),
        }
    }

    /// Starts a driver for the assignment unless it has one, and gives that driver's handles.
    async fn ensure_driver(self: &Arc<Self>, assignment: Assignment) -> LiveRun {
        let lease = self.lease.read().await;
        let start = || {
            let control = Control::default();
            let gate = Gate::default();
            let lease = lease.clone();
            let assigned =
                AssignedRun { assignment, gate: gate.clone(), checkpoint_every: self.settings.checkpoint_every };
            let app = self.runner.app.fenced(assignment, move || lease.holds());
            let runner = Runner { app, assigned: Some(Arc::new(assigned)), ..self.runner.clone() };
            tokio::spawn(self.clone().drive(runner, assignment, control.clone()));
            LiveRun { control, gate }
        };
        self.live().entry(assignment).or_insert_with(start).clone()
    }

    async fn drive(self: Arc<Self>, runner: Runner, assignment: Assignment, control: Control) {
        let state = match try_served_run(&runner, assignment.run, control).await {
            TryOutcome::Finished | TryOutcome::Released => GateState::Done,
            TryOutcome::Interrupted => GateState::Interrupted,
        };
        self.live().remove(&assignment).iter().for_each(|run| run.gate.end(state));
        self.released.send_replace(());
    }

    /// Passes on the halts that the database holds. A halted run that has no driver gets one here, so that no stop
    /// waits for Temporal.
    async fn follow_halts(self: &Arc<Self>) -> Result<()> {
        loop {
            let store = &self.runner.app.store;
            let follow = async {
                let mut signals = Listener::open(store, Channel::Halts).await?;
                loop {
                    for (assignment, ending) in
                        store::cluster::assignments::halted_on(&mut store.read(), &self.name).await?
                    {
                        self.ensure_driver(assignment).await.control.halt(ending);
                    }
                    tokio::time::timeout(HALTS_LOOKED_AT_EVERY, signals.next()).await.unwrap_or(Ok(None))?;
                }
            };
            let Err::<std::convert::Infallible, anyhow::Error>(error) = follow.await;
            tracing::error!(reconciler = "halts", "{error:#}");
            tokio::time::sleep(HALTS_LOOKED_AT_EVERY).await;
        }
    }

    /// Frees what has expired, and also removes drafts and the folders of runs that have finished elsewhere.
    async fn sweep_continuously(&self) -> Result<()> {
        let runner = &self.runner;
        let leftovers = async || remove_leftover_folders(runner).await.and(runner.app.data.remove_drafts(true).await);
        sweeper::sweep_continuously(runner, leftovers).await
    }

    pub(super) fn live(&self) -> MutexGuard<'_, HashMap<Assignment, LiveRun>> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
