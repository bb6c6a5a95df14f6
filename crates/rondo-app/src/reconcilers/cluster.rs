//! What a server does when it is one of several: it stands for leader, hears what the others have changed, places runs
//! on workers, and tells those through Temporal.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::Result;
use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use rondo_core::cluster::Placement;
use rondo_store as store;
use rondo_store::cluster::{
    assignments,
    signals::{Channel, Listener, NamedLock},
};

use super::harness::{report, spawn, spawn_unhurried};
use crate::{
    App, Wakeup,
    cluster::{
        placement::{self, Handover},
        workers,
    },
    runs::queue,
};

const LEADERSHIP_RENEWED_EVERY: Duration = Duration::from_secs(1);
/// A leader that has frozen is replaced after this long.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
const SHORTEST_OUTAGE: Duration = Duration::from_secs(4);
/// A run is handed over again this often, in case its workflow has been lost or someone has ended it.
const HAND_OVER_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(1);

/// When the database last answered, and when it last did so after an outage.
struct Contact {
    last: Instant,
    back_since: Option<Instant>,
}

pub(super) fn start(app: &App, handover: Arc<dyn Handover>, is_leader: Arc<AtomicBool>) {
    let contact = Arc::new(Mutex::new(Contact { last: Instant::now(), back_since: None }));
    let checked = handover.clone();
    spawn(app, "placer", Some(Wakeup::Runs), move |app| place(app, contact.clone()));
    spawn_unhurried(app, "outbox", Some(Wakeup::Runs), move |app| hand_over(app, handover.clone()));
    spawn_unhurried(app, "handover", None, move |app| check_handover(app, checked.clone()));
    spawn_unhurried(app, "leadership", None, move |app| lead(app, is_leader.clone()));
    spawn_unhurried(app, "signals", None, hear_changes);
}

impl Contact {
    /// Notes that the database has answered, and tells whether it has done so for long enough to judge leases. After an
    /// outage every lease has run out, and the workers need a moment to come back for their workspaces.
    fn is_steady(&mut self) -> bool {
        if std::mem::replace(&mut self.last, Instant::now()).elapsed() > SHORTEST_OUTAGE {
            self.back_since = Some(self.last);
        }
        self.back_since.is_none_or(|back| back.elapsed() > LONGEST_SILENCE)
    }
}

async fn place(app: App, contact: Arc<Mutex<Contact>>) -> Result<Option<Timestamp>> {
    app.store.check_reachable().await?;
    let is_steady = contact.lock().unwrap_or_else(PoisonError::into_inner).is_steady();
    if is_steady {
        for worker in workers::release_lost(&app).await? {
            tracing::warn!(worker, "a worker's lease has run out, and its runs go on elsewhere");
        }
    }
    placement::finish_withdrawn(&app).await?;
    // A run that has lost its worker goes before the queue.
    placement::assign_running(&app).await?;
    queue::start_queued(&app).await?;
    Ok(store::runs::queue::next_ready(&mut app.read(), app.now()).await?)
}

async fn hand_over(app: App, handover: Arc<dyn Handover>) -> Result<Option<Timestamp>> {
    if !app.starts_runs() {
        return Ok(None);
    }
    let now = app.now();
    let due = assignments::due(&mut app.read(), now).await?;
    let hand_over = async |placement: Placement| {
        handover.hand_over(&placement).await?;
        Ok(assignments::hand_over_again_at(&app.store, placement.assignment, now + HAND_OVER_AGAIN_AFTER).await?)
    };
    let handed = join_all(due.into_iter().map(hand_over)).await.into_iter().collect::<Result<Vec<()>>>()?;
    Ok((!handed.is_empty()).then_some(now))
}

/// While nothing can be handed over, fires are queued. An outage is logged once.
async fn check_handover(app: App, handover: Arc<dyn Handover>) -> Result<Option<Timestamp>> {
    let checked = handover.check().await;
    if app.set_starts_runs(checked.is_ok()) != checked.is_ok() {
        app.wake(Wakeup::Runs);
        checked?;
    }
    Ok(None)
}

/// Waits to become the leader, and returns only once that has ended.
async fn lead(app: App, is_leader: Arc<AtomicBool>) -> Result<Option<Timestamp>> {
    let mut lock = NamedLock::acquire(&app.store, "leader", LONGEST_SILENCE).await?;
    is_leader.store(true, Relaxed);
    app.wake(Wakeup::Outside);
    while lock.is_held().await {
        report(&app, "leadership", Ok(()));
        tokio::time::sleep(LEADERSHIP_RENEWED_EVERY).await;
    }
    is_leader.store(false, Relaxed);
    Ok(None)
}

/// Turns the other processes' signals into wake-ups. It returns only if its connection fails.
async fn hear_changes(app: App) -> Result<Option<Timestamp>> {
    let mut listener = Listener::open(&app.store, Channel::Changes).await?;
    loop {
        let changed_loop = listener.next().await?;
        app.wakeups.check_retention_of(changed_loop);
        app.wake(Wakeup::Runs);
    }
}
