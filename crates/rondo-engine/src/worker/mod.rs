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
use rondo_core::progress::Step;
use rondo_store::{Channel, Ticket};
use tokio::sync::{RwLock, watch};
use tokio_util::sync::CancellationToken;

pub(crate) use self::stint::Stint;
use self::{
    lease::Lease,
    stint::{Gate, Passage},
};
use crate::{Control, Engine, served::Served};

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
    engine: Engine,
    name: String,
    settings: WorkerSettings,
    /// Locked for writing from the lapse of one until the next is granted, so that no run is taken up in between.
    lease: RwLock<Arc<Lease>>,
    live: Mutex<HashMap<Ticket, (Control, Gate)>>,
    /// Tells of each run that leaves `live`.
    put_down: watch::Sender<()>,
    draining: CancellationToken,
    hears_temporal: AtomicBool,
    _name: File,
}

impl Worker {
    /// Registers it, so that it is given runs from now on.
    pub async fn start(mut engine: Engine, settings: WorkerSettings) -> Result<Arc<Self>> {
        let (name, lock) = identity::assume(&mut engine)?;
        engine.probe().await?;
        let worker = Arc::new(Self {
            engine,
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
        worker.engine.store.retry_rejected_keys().await?;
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
    pub async fn step(self: &Arc<Self>, ticket: Ticket) -> Result<Option<Step>> {
        match self.take_up(ticket).await.1.let_through().await {
            Passage::Before(next) => Ok(Some(next)),
            Passage::Over => Ok(None),
            Passage::Interrupted => bail!("the step was interrupted; the worker's log has the cause"),
        }
    }

    async fn take_up(self: &Arc<Self>, ticket: Ticket) -> (Control, Gate) {
        let lease = self.lease.read().await;
        let start = || {
            let control = Control::default();
            let gate = Gate::default();
            let lease = lease.clone();
            let stint = Stint { ticket, gate: gate.clone(), checkpoint_every: self.settings.checkpoint_every };
            let store = self.engine.store.holding(ticket, move || lease.holds());
            let engine = Engine { store, stint: Some(Arc::new(stint)), ..self.engine.clone() };
            tokio::spawn(self.clone().serve(engine, ticket, control.clone()));
            (control, gate)
        };
        self.live().entry(ticket).or_insert_with(start).clone()
    }

    async fn serve(self: Arc<Self>, engine: Engine, ticket: Ticket, control: Control) {
        let passage = match engine.serve(ticket.run, control).await {
            Served::Finished(_) | Served::PutDown => Passage::Over,
            Served::Interrupted => Passage::Interrupted,
        };
        self.live().remove(&ticket).iter().for_each(|(_, gate)| gate.end(passage));
        self.put_down.send_replace(());
    }

    /// A halted run is taken up here, so that no stop waits for Temporal.
    async fn follow_halts(self: &Arc<Self>) -> Result<()> {
        loop {
            let store = &self.engine.store;
            let follow = async {
                let mut signals = store.listen(Channel::Halts).await?;
                loop {
                    for (ticket, halt) in store.placed_on(&self.name).await? {
                        if let Some(ending) = halt {
                            self.take_up(ticket).await.0.halt(ending);
                        }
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
            if let Err(error) = self.engine.sweep().await.and(self.engine.remove_drafts().await) {
                tracing::error!(reconciler = "sweeper", "{error:#}");
            }
            tokio::time::sleep(SWEPT_EVERY).await;
        }
    }

    fn live(&self) -> MutexGuard<'_, HashMap<Ticket, (Control, Gate)>> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
