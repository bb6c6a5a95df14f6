//! What a server does when it is one of several: it stands for leader, hears what the others have changed, hands runs
//! to Temporal, and ends the leases of lost workers.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::Result;
use jiff::Timestamp;
use rondo_store::cluster::{
    assignments,
    signals::{Channel, Listener, NamedLock},
};

use super::harness::{report, spawn, spawn_unhurried};
use crate::{
    App, Wakeup,
    cluster::{
        handover::{self, Handover},
        workers,
    },
};

const LEADERSHIP_RENEWED_EVERY: Duration = Duration::from_secs(1);
/// A leader that has frozen is replaced after this long.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
const SHORTEST_OUTAGE: Duration = Duration::from_secs(4);

/// When the database last answered, and when it last did so after an outage.
struct Contact {
    last: Instant,
    back_since: Option<Instant>,
}

pub(super) fn start(app: &App, handover: Arc<dyn Handover>, is_leader: Arc<AtomicBool>) {
    let contact = Arc::new(Mutex::new(Contact { last: Instant::now(), back_since: None }));
    let checked = handover.clone();
    spawn(app, "leases", None, move |app| end_lapsed_leases(app, contact.clone()));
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

async fn end_lapsed_leases(app: App, contact: Arc<Mutex<Contact>>) -> Result<Option<Timestamp>> {
    app.store.check_reachable().await?;
    let is_steady = contact.lock().unwrap_or_else(PoisonError::into_inner).is_steady();
    if is_steady {
        for worker in workers::release_lost(&app).await? {
            tracing::warn!(worker, "a worker's lease has run out, and its runs go on elsewhere");
        }
    }
    Ok(None)
}

async fn hand_over(app: App, handover: Arc<dyn Handover>) -> Result<Option<Timestamp>> {
    let handed = if app.starts_runs() { handover::hand_over_due(&app, &*handover).await } else { Ok(0) };
    handover::finish_halted(&app).await?;
    Ok((handed? == assignments::DUE_AT_ONCE).then(|| app.now()))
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
