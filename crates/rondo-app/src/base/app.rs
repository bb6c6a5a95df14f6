//! The handle that every use case takes: the store, the clock, and the operator's settings.

use std::{
    ops::Deref,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use jiff::Timestamp;
use rondo_core::{adapters::Adapters, cluster::Assignment, definition::Ceilings, prices::Prices, units::GIB};
use rondo_forge::{Forges, Mirrors};
use rondo_gateway::Upstreams;
use rondo_store::{Conn, Scope, Store, Tx, blobs::Blobs, cluster::signals::NamedLock};

use super::{
    allowed::Allowed,
    clock::Clock,
    data_folder::{DataFolder, Storage, read_prices},
    error::Result,
    last_successes::LastSuccesses,
    metrics::Metrics,
    retention::Retention,
    wakeups::{Wakeup, Wakeups},
};

/// A named lock must outlast the longest fetch.
const LONGEST_NAMED_LOCK: Duration = Duration::from_mins(20);

/// A clone is cheap, and is the same application.
#[derive(Clone)]
pub struct App {
    pub store: Store,
    parts: Arc<Parts>,
}

/// What all clones of an [`App`] share.
pub struct Parts {
    pub data: DataFolder,
    pub blobs: Blobs,
    pub clock: Clock,
    pub settings: Settings,
    pub allowed: Allowed,
    pub adapters: Adapters,
    pub prices: Prices,
    /// The operator's model providers. An org may have its own.
    pub upstreams: Arc<Upstreams>,
    pub mirrors: Mirrors,
    pub metrics: Metrics,
    pub(crate) forges: Forges,
    pub(crate) wakeups: Wakeups,
    /// Rehearsals take turns by this lock, so that they cannot take the processors from the loops.
    pub(crate) rehearsing: tokio::sync::Mutex<()>,
    pub(crate) last_successes: LastSuccesses,
    starts_runs: AtomicBool,
    is_draining: AtomicBool,
}

pub struct Options {
    pub storage: Storage,
    pub settings: Settings,
    pub allowed: Allowed,
    pub adapters: Adapters,
    pub upstreams: Upstreams,
    /// The prices to use in place of those in the data folder.
    pub prices: Option<Prices>,
    pub clock: Clock,
}

/// The operator's limits on a server. The default limits no run, as the foreground needs.
#[derive(Clone, Debug)]
pub struct Settings {
    /// How many runs may go on at once in the server itself.
    pub capacity: u64,
    /// Whether workers take the runs instead, each up to its own capacity.
    pub has_workers: bool,
    /// How many runs may wait.
    pub queue: u64,
    pub retention: Retention,
    pub ceilings: Ceilings,
    /// With fewer free bytes than this in the data folder, no run starts and no upload is taken.
    pub least_free_disk: u64,
    /// The address at which others reach the web app, if the operator has named one. It ends in no slash.
    pub public_url: Option<String>,
    /// The address that the server listens on, which only its owner is given links to.
    pub local_url: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            capacity: u64::MAX,
            has_workers: false,
            queue: u64::MAX,
            retention: Retention::default(),
            ceilings: Ceilings::NONE,
            least_free_disk: GIB,
            public_url: None,
            local_url: None,
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            storage: Storage::Embedded,
            settings: Settings::default(),
            allowed: Allowed::default(),
            adapters: Adapters::default(),
            upstreams: Upstreams::new(|_| None),
            prices: None,
            clock: Clock::system(),
        }
    }
}

impl App {
    /// Makes the data folder if it is missing, and migrates the database. It starts nothing.
    pub async fn open(data: &Path, options: Options) -> anyhow::Result<Self> {
        let Options { storage, settings, allowed, adapters, upstreams, prices, clock } = options;
        let data = DataFolder::create(data)?;
        // The database comes first, so that the data of a newer release is refused before anything is added to it.
        let (store, blobs) = storage.open(&data).await?;
        for name in ["skills"].into_iter().chain(DataFolder::BLOB_FOLDERS) {
            data.make_folder(name)?;
        }
        let forge_clock = clock.clone();
        let parts = Parts {
            prices: prices.map_or_else(|| read_prices(&data.0), Ok)?,
            upstreams: Arc::new(upstreams),
            mirrors: Mirrors::new(data.make_folder("mirrors")?),
            metrics: Metrics::new()?,
            forges: Forges::new(Arc::new(move || forge_clock.now())),
            wakeups: Wakeups::default(),
            rehearsing: tokio::sync::Mutex::default(),
            last_successes: LastSuccesses::default(),
            starts_runs: true.into(),
            is_draining: false.into(),
            data,
            blobs,
            clock,
            settings,
            allowed,
            adapters,
        };
        Ok(Self { store, parts: Arc::new(parts) })
    }

    /// Gives the same application for one run on a worker. It commits nothing once the worker has lost the run.
    pub fn fenced(&self, assignment: Assignment, is_leased: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { store: self.store.fenced(assignment, is_leased), parts: self.parts.clone() }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn read(&self) -> Conn {
        self.store.read()
    }

    pub fn wake(&self, wakeup: Wakeup) {
        self.wakeups.sender(wakeup).send_replace(());
    }

    pub fn subscribe(&self, wakeup: Wakeup) -> tokio::sync::watch::Receiver<()> {
        self.wakeups.sender(wakeup).subscribe()
    }

    pub fn disk_is_low(&self) -> bool {
        rondo_sandbox::free_bytes(&self.data.0) < self.settings.least_free_disk
    }

    /// While this is off, fires are queued. A server turns it off while Temporal is out of reach.
    /// Gives what it was before.
    pub fn set_starts_runs(&self, starts_runs: bool) -> bool {
        self.starts_runs.swap(starts_runs, Relaxed)
    }

    pub(crate) fn starts_runs(&self) -> bool {
        self.starts_runs.load(Relaxed) && !self.is_draining()
    }

    /// Records that this server is shutting down. From now on it queues fires, and starts no run.
    pub fn begin_draining(&self) {
        self.is_draining.store(true, Relaxed);
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.is_draining.load(Relaxed)
    }

    pub(crate) async fn write(&self, scope: impl Into<Scope>) -> Result<Tx> {
        let scope = scope.into();
        let began = Instant::now();
        let tx = self.store.write(scope).await;
        let label = if scope == Scope::Installation { "installation" } else { "project" };
        self.metrics.lock_wait_seconds.with_label_values(&[label]).observe(began.elapsed().as_secs_f64());
        Ok(tx?)
    }

    /// Begins a transaction that may admit or start runs. Their ids come after all that other servers have stored.
    pub(crate) async fn write_in_order(&self, scope: impl Into<Scope>) -> Result<Tx> {
        let mut tx = self.write(scope).await?;
        rondo_store::ids::catch_up(&mut tx).await?;
        Ok(tx)
    }

    /// Commits a change to loops or runs, and wakes the reconcilers that act on those.
    pub(crate) async fn commit_and_wake(&self, tx: Tx) -> Result<()> {
        let committed = tx.commit().await;
        // A commit that reports an error may still have happened.
        self.wake(Wakeup::Runs);
        Ok(committed?)
    }

    /// Waits until no other task of any server holds the lock of this name. It lasts until the result is dropped.
    pub(crate) async fn named_lock(&self, name: &str) -> Result<Box<dyn Send>> {
        Ok(match self.store.is_shared() {
            true => Box::new(NamedLock::acquire(&self.store, name, LONGEST_NAMED_LOCK).await?),
            false => Box::new(rondo_sandbox::lock::acquire(&self.data.0.join(format!("mirrors/{name}.lock"))).await?),
        })
    }
}

impl Deref for App {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.parts
    }
}
