//! Serves loops unattended: the use cases behind every API, and the reconcilers.
//!
//! A use case commits and then nudges. The reconcilers take no arguments: they read the database and move the world
//! toward it, so starting after a crash is no different from any other wake-up.

mod artifacts;
mod cluster;
mod dispatcher;
mod errands;
mod events;
mod folder;
mod follower;
mod launches;
mod mover;
mod notifier;
mod placer;
mod poller;
mod previews;
mod reaper;
mod scheduler;
mod syncer;
mod uploads;

use std::{
    collections::HashMap,
    fs::File,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    access::{Caller, Denied, UserStatus},
    admission::Fire,
    definition::{Definition, Place},
    edit::Edit,
    ids::{ActorId, LoopId, ProjectId, RunId},
    kit::Kit,
    loops::{Loop, LoopStatus, Order},
    model_variables,
    prices::Prices,
    problem::Problem,
    text,
};
use rondo_store::{Call, Room, Store, User};
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::cluster::Cluster;
pub use self::cluster::Handover;
use crate::{Control, Engine};

/// A server holds it for as long as it lives, and servers that share a database share it.
pub const SERVER_LOCK: &str = "server.lock";
/// How long a stop waits for its proof before it answers without.
const RECEIPT_TIME: Duration = Duration::from_mins(1);
/// A reconciler looks this often even with no nudge, in case the clock has jumped or a look has failed.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// The operator's choices.
#[derive(Clone, Debug)]
pub struct Settings {
    pub capacity: u64,
    pub queue: u64,
    /// How many of a loop's latest runs keep their transcript.
    pub keep_runs: u32,
}

/// Which of several servers run a reconciler.
#[derive(PartialEq)]
enum By {
    /// It only writes to the database, which keeps them from doing anything twice.
    All,
    /// It talks to the world outside.
    Leader,
}

pub struct Service {
    engine: Engine,
    settings: Settings,
    live: Mutex<HashMap<RunId, Control>>,
    grown: reaper::Grown,
    errands: errands::Errands,
    rehearsing: tokio::sync::Mutex<()>,
    claiming: tokio::sync::Mutex<()>,
    /// Set where workers take the runs.
    cluster: Option<Cluster>,
    changed: watch::Sender<()>,
    /// Apart from `changed`, so that runs do not wake what has to do with the world outside.
    received: watch::Sender<()>,
    draining: CancellationToken,
    drivers: TaskTracker,
    _lock: File,
}

impl Service {
    /// With a `handover`, it is one of any number of servers, and runs nothing itself.
    pub async fn start(engine: Engine, settings: Settings, handover: Option<Arc<dyn Handover>>) -> Result<Arc<Self>> {
        let lock = match handover {
            Some(_) => engine.share_folder().await?,
            None => engine.resume_alone().await?,
        };
        engine.store.retry_rejected_keys().await?;
        engine.remove_drafts().await?;
        let service = Arc::new(Self {
            engine,
            settings,
            live: Mutex::default(),
            grown: reaper::Grown::default(),
            errands: errands::Errands::default(),
            rehearsing: tokio::sync::Mutex::default(),
            claiming: tokio::sync::Mutex::default(),
            cluster: handover.map(Cluster::new),
            changed: watch::Sender::new(()),
            received: watch::Sender::new(()),
            draining: CancellationToken::new(),
            drivers: TaskTracker::new(),
            _lock: lock,
        });
        service.reconcile("scheduler", &service.changed, By::All, scheduler::claim_due_slots);
        service.reconcile("fan-out", &service.received, By::All, events::fan_out);
        service.reconcile("notifier", &service.received, By::Leader, notifier::send_due);
        service.reconcile("poller", &service.received, By::Leader, poller::poll_due);
        service.reconcile("vetter", &service.received, By::Leader, poller::vet_senders);
        service.reconcile("follower", &service.received, By::Leader, follower::follow_due);
        service.reconcile("syncer", &service.received, By::Leader, syncer::sync_due);
        if service.cluster.is_some() {
            service.reconcile("placer", &service.changed, By::All, placer::place);
            service.reconcile("outbox", &service.changed, By::All, placer::hand_over);
            tokio::spawn(cluster::keep_in_touch(service.clone()));
        } else {
            service.reconcile("dispatcher", &service.changed, By::All, dispatcher::dispatch);
            service.reconcile("queue", &service.changed, By::All, dispatcher::start_queued);
        }
        tokio::spawn(reaper::reap(service.clone()));
        Ok(service)
    }

    /// Starts no further run, and waits for the live ones. What is queued stays for the next start.
    pub async fn drain(&self) {
        self.draining.cancel();
        self.drivers.close();
        self.drivers.wait().await;
    }

    /// For what only reads, or sets nothing in motion.
    pub fn store(&self) -> &Store {
        &self.engine.store
    }

    pub fn now(&self) -> Timestamp {
        self.engine.clock.now()
    }

    pub fn prices(&self) -> &Prices {
        &self.engine.gateway.prices
    }

    pub async fn create_loop(&self, caller: &Caller, edit: Edit) -> Result<Loop> {
        let vet = self.vetter(caller.project).await?;
        self.nudging(self.store().create_loop(caller, edit, &vet, self.now()).await)
    }

    pub async fn edit_loop(
        &self,
        caller: &Caller,
        id: LoopId,
        edit: impl FnOnce(&Loop) -> Result<Edit, Denied>,
    ) -> Result<Loop> {
        let vet = self.vetter(caller.project).await?;
        self.nudging(self.store().edit_loop(caller, id, edit, &vet, self.now()).await)
    }

    pub async fn retire_loop(&self, caller: &Caller, id: LoopId) -> Result<()> {
        self.nudging(self.store().retire_loop(caller, id, self.now()).await)?;
        self.release_bundles(caller.project).await
    }

    pub async fn set_user_status(&self, caller: &Caller, id: ActorId, status: UserStatus) -> Result<User> {
        self.nudging(self.store().set_user_status(caller, id, status, self.now()).await)
    }

    pub async fn fire(&self, caller: &Caller, id: LoopId, call: &Call) -> Result<Fire> {
        self.nudging(self.store().fire(caller, id, call, &self.room(), self.now()).await)
            .inspect(|_| self.grown.add(id))
    }

    /// Runs that wait for a dead model key try again at once.
    pub async fn after_secret_changed(&self, name: &str) -> Result<()> {
        if model_variables::is_read(name) { self.nudging(self.store().retry_rejected_keys().await) } else { Ok(()) }
    }

    pub async fn cancel_run(&self, caller: &Caller, run: RunId) -> Result<()> {
        self.nudging(self.store().cancel_run(caller, run, self.now()).await)
    }

    pub async fn redeliver(&self, caller: &Caller, run: RunId) -> Result<()> {
        self.nudging(self.store().redeliver(caller, run, self.now()).await)
    }

    /// A stop returns once the loop's runs have ended. If that takes too long, or a worker is lost, its receipt is not
    /// `confirmed`.
    pub async fn order(&self, caller: &Caller, id: LoopId, order: Order, why: Option<String>) -> Result<Loop> {
        let mut changes = self.changed.subscribe();
        let why = why.map(|why| text::one_line(&why, 500));
        let mut ordered = self.nudging(self.store().order(caller, id, order, why, self.now()).await)?;
        let deadline = tokio::time::Instant::now() + RECEIPT_TIME;
        let is_under_way = |of: &Loop| {
            let can_be_proved = of.state.receipt.iter().all(|receipt| receipt.unreachable_workers.is_empty());
            of.state.status == LoopStatus::Stopping && can_be_proved
        };
        while is_under_way(&ordered) && tokio::time::Instant::now() < deadline {
            let _ = tokio::time::timeout(LONGEST_SLEEP, changes.changed()).await;
            ordered = self.store().stored_loop(id).await?;
        }
        Ok(ordered)
    }

    fn nudging<T>(&self, committed: T) -> T {
        self.changed.send_replace(());
        committed
    }

    fn room(&self) -> Room {
        let queue = self.settings.queue;
        match &self.cluster {
            Some(cluster) => Room { capacity: cluster.capacity(), has_workers: true, queue, disk_is_low: false },
            None => {
                let capacity = if self.draining.is_cancelled() { 0 } else { self.settings.capacity };
                Room { capacity, has_workers: false, queue, disk_is_low: self.engine.disk_is_low() }
            }
        }
    }

    /// Gives the test of what this server cannot run of one of the project's loops.
    async fn vetter(&self, project: ProjectId) -> Result<impl Fn(&Definition, &Kit) -> Vec<Problem>> {
        let upstreams = self.engine.upstreams(project).await?;
        Ok(move |definition: &Definition, kit: &Kit| {
            let mut unconnected = definition.repos.iter().filter(|it| !kit.connected.contains(&it.repo));
            let forbidden = unconnected.find_map(|it| self.engine.repo(&it.repo).err());
            [
                definition.unavailable(if self.cluster.is_some() { Place::Workers } else { Place::Server }),
                upstreams.unenforceable(self.prices(), definition),
                Vec::from_iter(forbidden),
                self.engine.vet_folders(project, &mut kit.clone()),
            ]
            .concat()
        })
    }

    /// `look` gives the time at which it next has work.
    fn reconcile<Look>(
        self: &Arc<Self>,
        name: &'static str,
        wake: &watch::Sender<()>,
        by: By,
        look: fn(Arc<Self>) -> Look,
    ) where
        Look: Future<Output = Result<Option<Timestamp>>> + Send + 'static,
    {
        let service = self.clone();
        let mut changes = wake.subscribe();
        tokio::spawn(async move {
            loop {
                let mut next = None;
                if by == By::All || service.leads() {
                    let looked = look(service.clone()).await;
                    next = looked.inspect_err(|error| tracing::error!(reconciler = name, "{error:#}")).ok().flatten();
                }
                let until_next = next.map(|next| next.duration_since(service.now()).try_into().unwrap_or_default());
                let _ = tokio::time::timeout(until_next.unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP), changes.changed())
                    .await;
            }
        });
    }
}
