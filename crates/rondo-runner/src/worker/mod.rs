//! A machine that runs sandboxes for servers elsewhere.
//!
//! The database says which runs are this worker's, and for how long. Temporal only says when each takes its next step,
//! so a step that is under way outlasts an outage of Temporal, and is not begun a second time.

mod identity;
mod lease;
mod stint;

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

use self::{
    lease::Lease,
    stint::{Gate, Passage},
};
use crate::{Control, Runner, served::Served};

pub(crate) use self::stint::AssignedRun;

/// In case a signal has been lost.
const HALTS_LOOKED_AT_EVERY: Duration = Duration::from_secs(1);
const SWEPT_EVERY: Duration = Duration::from_mins(1);

#[derive(Clone, Debug)]
pub struct WorkerSettings {
    pub capacity: u64,
    pub labels: Vec<String>,
    pub lease: Duration,
    pub checkpoint_every: Duration,
}

pub struct Worker {
    runner: Runner,
    name: String,
    settings: WorkerSettings,
    /// Locked for writing from the lapse of one until the next is granted, so that no run is taken up in between.
    lease: RwLock<Arc<Lease>>,
    live: Mutex<HashMap<Assignment, (Control, Gate)>>,
    /// Tells of each run that leaves `live`.
    put_down: watch::Sender<()>,
    draining: CancellationToken,
    hears_temporal: AtomicBool,
    _name: File,
}

impl Worker {
    /// Registers it, so that it is given runs from now on.
    pub async fn start(mut runner: Runner, settings: WorkerSettings) -> Result<Arc<Self>> {
        let (name, lock) = identity::assume(&mut runner)?;
        runner.probe().await?;
        let worker = Arc::new(Self {
            runner,
            name,
            settings,
            lease: RwLock::default(),
            live: Mutex::default(),
            put_down: watch::Sender::new(()),
            draining: CancellationToken::new(),
            hears_temporal: true.into(),
            _name: lock,
        });
        *worker.lease.write().await = worker.register().await?;
        budget::backoffs::retry_rejected_keys(&worker.runner.app).await?;
        Ok(worker)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns once it has drained.
    pub async fn work(self: &Arc<Self>) -> Result<()> {
        tokio::select! {
            left = self.keep_leased() => left,
            never = self.follow_halts() => never,
            never = self.keep_tidy() => never,
        }
    }

    /// It is given no further run.
    pub fn drain(&self) {
        self.draining.cancel();
    }

    /// While it does not, a run that it was given would only wait.
    pub fn set_hears_temporal(&self, hears: bool) {
        self.hears_temporal.store(hears, Ordering::Relaxed);
    }

    /// Lets a run take its next step, or waits for the one that it is taking. Gives the step after that, unless the run
    /// has no more to do here.
    pub async fn step(self: &Arc<Self>, ticket: Assignment) -> Result<Option<Step>> {
        match self.take_up(ticket).await.1.let_through().await {
            Passage::Before(next) => Ok(Some(next)),
            Passage::Over => Ok(None),
            Passage::Interrupted => bail!("the step was interrupted; the worker's log has the cause"),
        }
    }

    async fn take_up(self: &Arc<Self>, ticket: Assignment) -> (Control, Gate) {
        let lease = self.lease.read().await;
        let start = || {
            let control = Control::default();
            let gate = Gate::default();
            let lease = lease.clone();
            let stint = AssignedRun { ticket, gate: gate.clone(), checkpoint_every: self.settings.checkpoint_every };
            let app = self.runner.app.fenced(ticket, move || lease.holds());
            let runner = Runner { app, assigned: Some(Arc::new(stint)), ..self.runner.clone() };
            tokio::spawn(self.clone().serve(runner, ticket, control.clone()));
            (control, gate)
        };
        self.live().entry(ticket).or_insert_with(start).clone()
    }

    async fn serve(self: Arc<Self>, runner: Runner, ticket: Assignment, control: Control) {
        let passage = match runner.serve(ticket.run, control).await {
            Served::Finished | Served::PutDown => Passage::Over,
            Served::Interrupted => Passage::Interrupted,
        };
        self.live().remove(&ticket).iter().for_each(|(_, gate)| gate.end(passage));
        self.put_down.send_replace(());
    }

    /// A halted run is taken up here, so that no stop waits for Temporal.
    async fn follow_halts(self: &Arc<Self>) -> Result<()> {
        loop {
            let store = &self.runner.app.store;
            let follow = async {
                let mut signals = Listener::open(store, Channel::Halts).await?;
                loop {
                    for (ticket, ending) in
                        store::cluster::assignments::halted_on(&mut store.read(), &self.name).await?
                    {
                        self.take_up(ticket).await.0.halt(ending);
                    }
                    tokio::time::timeout(HALTS_LOOKED_AT_EVERY, signals.next()).await.unwrap_or(Ok(None))?;
                }
            };
            let Err::<std::convert::Infallible, anyhow::Error>(error) = follow.await;
            tracing::error!(reconciler = "halts", "{error:#}");
            tokio::time::sleep(HALTS_LOOKED_AT_EVERY).await;
        }
    }

    /// Among others, it finds the folders of runs that have finished elsewhere.
    async fn keep_tidy(&self) -> Result<()> {
        loop {
            if let Err(error) = self.runner.sweep().await.and(self.runner.app.data.remove_drafts(true).await) {
                tracing::error!(reconciler = "sweeper", "{error:#}");
            }
            tokio::time::sleep(SWEPT_EVERY).await;
        }
    }

    fn live(&self) -> MutexGuard<'_, HashMap<Assignment, (Control, Gate)>> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
