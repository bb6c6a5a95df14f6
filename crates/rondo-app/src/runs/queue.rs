//! Starts the queued runs that may start, and takes back those that must wait for a provider or a forge.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    admission::{self, ConcurrencyKeys, PendingRun, QueueFacts, WaitReason, may_start},
    ids::{LoopId, RunId},
    loops::Unfinished,
    run::{backoff::Backoff, progress::Progress},
};
use rondo_store as store;
use rondo_store::{
    Conn, Scope, Tx,
    cluster::signals::{self, Channel},
    runs::{
        StoredRun,
        queue::{self, QueuedRun},
    },
};

use crate::{
    App, Result,
    free_slots::{self, FreeSlots},
    notices::outbox,
};

/// The queue is read this far at first, and to its end only if none of these runs may start.
const HEADS_AT_ONCE: u64 = 64;
/// A project's runs that back off for one reason come back this far apart, so that they do not all meet the provider at
/// once. They are spread over so many places, and then double up.
const STAGGER: SignedDuration = SignedDuration::from_secs(2);
const STAGGERED_PLACES: u64 = 30;

/// Starts queued runs while there are free slots. Loops take turns, and the one whose last turn is longest ago goes
/// first.
pub async fn start_queued(app: &App) -> Result<()> {
    let now = app.now();
    let db = &mut app.read();
    if !queue::has_ready(db, now).await? || free_slots::lacks_disk(app) || !could_one_start(app, db, now).await? {
        return Ok(());
    }
    let mut tx = app.write_in_order(Scope::Installation).await?;
    let mut slots = FreeSlots::read(app, &mut tx).await?;
    let mut has_started = false;
    let mut limit = HEADS_AT_ONCE;
    while slots.has_one(None) {
        let heads = queue::heads(&mut tx, now, limit).await?;
        if start_one_of_each_loop(&mut tx, &heads, &mut slots, now).await? {
            has_started = true;
        } else if heads.len() as u64 == limit {
            limit = u64::MAX;
        } else {
            break;
        }
    }
    if has_started { app.commit_and_wake(tx).await } else { Ok(tx.commit().await?) }
}

/// Puts a running run back in the queue until its backoff ends, unless it has been told to end.
pub async fn back_off(app: &App, run: &StoredRun, progress: &Progress, backoff: &Backoff) -> Result<()> {
    let now = app.now();
    let mut tx = app.write(run.home).await?;
    let others = queue::count_backing_off(&mut tx, run.home, backoff.reason).await?;
    let until = backoff.until.checked_add(STAGGER * (others % STAGGERED_PLACES) as i32)?;
    let backoff = &Backoff { until, ..backoff.clone() };
    if queue::back_off(&mut tx, run.id, progress, backoff).await? {
        let mut loop_ = store::loops::load(&mut tx, run.loop_id).await?;
        loop_.state.backoff = Some(backoff.clone());
        loop_.notify_of_backoff(run.id, backoff);
        outbox::post(&mut tx, &mut loop_, now).await?;
        store::loops::save(&mut tx, &loop_).await?;
        signals::send(&mut tx, Channel::Changes, None).await?;
    }
    app.commit_and_wake(tx).await
}

/// Says what a queued run waits for now, which may no longer be what its fire said.
pub(super) async fn wait_of(app: &App, run: &StoredRun) -> Result<Option<String>> {
    let db = &mut app.read();
    let Some(queued) = queue::find(db, run.id).await? else { return Ok(None) };
    let mut holders = Holders::default();
    if queued.has_keys {
        holders.key_holders = queue::key_holders(db).await?;
        holders.keys_of_runs.insert(run.id, ConcurrencyKeys(queue::keys_of(db, run.id).await?));
    }
    let slots = FreeSlots::read(app, db).await?;
    let reason = holders.let_start(db, &queued, &slots, app.now()).await?.err();
    Ok(Some(match (reason, &run.backoff) {
        (Some(WaitReason::Backoff), None) => {
            "it waits for an earlier run, which a provider or a forge has turned away".into()
        }
        (Some(WaitReason::Backoff), Some(backoff)) => format!("it waits to try again: {}", backoff.ending().detail),
        (Some(WaitReason::KeyBusy), _) if !queued.has_keys => "it waits for the loop's earlier run to end".into(),
        (Some(reason), _) => admission::queued(&run.definition, reason).detail.unwrap_or_default(),
        (None, _) if free_slots::lacks_disk(app) => "it waits, as the server's disk is nearly full".into(),
        (None, _) => "it waits for its turn".into(),
    }))
}

/// Looks at the queue with no lock. On PostgreSQL the lock holds up every project, so it is not taken for runs that go on
/// waiting. On SQLite it costs less than a second reading of the queue.
async fn could_one_start(app: &App, db: &mut Conn, now: Timestamp) -> Result<bool> {
    let slots = FreeSlots::read(app, db).await?;
    if !slots.has_one(None) {
        return Ok(false);
    } else if !app.store.is_shared() {
        return Ok(true);
    }
    let heads = queue::heads(db, now, HEADS_AT_ONCE).await?;
    let mut holders = Holders::read(db, &heads).await?;
    for run in &heads {
        if holders.let_start(db, run, &slots, now).await?.is_ok() {
            return Ok(true);
        }
    }
    Ok(heads.len() as u64 == HEADS_AT_ONCE)
}

/// Goes through the heads of the queue in order, and tells whether any started.
async fn start_one_of_each_loop(
    tx: &mut Tx,
    heads: &[QueuedRun],
    slots: &mut FreeSlots,
    now: Timestamp,
) -> Result<bool> {
    let mut holders = Holders::read(tx, heads).await?;
    let mut had_their_turn = HashSet::new();
    for run in heads {
        if had_their_turn.contains(&run.loop_id) || !slots.has_one(None) {
            continue;
        }
        if holders.let_start(tx, run, slots, now).await?.is_ok() {
            queue::start(tx, run.id, now).await?;
            slots.take(run.runs_on.clone());
            store::loops::record_turn(tx, run.loop_id).await?;
            had_their_turn.insert(run.loop_id);
        }
    }
    Ok(!had_their_turn.is_empty())
}

/// Who holds the concurrency keys and the places for open pull requests that queued runs need.
#[derive(Default)]
struct Holders {
    keys_of_runs: HashMap<RunId, ConcurrencyKeys>,
    key_holders: HashMap<String, u64>,
    open_pr_groups: HashMap<LoopId, HashSet<String>>,
}

impl Holders {
    async fn read(db: &mut Conn, heads: &[QueuedRun]) -> Result<Self> {
        let mut holders = Self::default();
        if heads.iter().any(|run| run.has_keys) {
            holders.key_holders = queue::key_holders(db).await?;
            for key in queue::keys(db).await? {
                holders.keys_of_runs.entry(key.run_id).or_default().0.push((key.name, key.max_holders));
            }
        }
        Ok(holders)
    }

    /// Counts a run among the holders of its keys if it may start, and otherwise says why it may not.
    async fn let_start(
        &mut self,
        db: &mut Conn,
        run: &QueuedRun,
        slots: &FreeSlots,
        now: Timestamp,
    ) -> Result<Result<(), WaitReason>> {
        if run.max_open.is_some() && !self.open_pr_groups.contains_key(&run.loop_id) {
            self.open_pr_groups.insert(run.loop_id, queue::open_pr_groups(db, run.loop_id).await?);
        }
        let pending = PendingRun {
            mode: run.mode,
            ready_at: run.ready_at,
            keys: self.keys_of_runs.remove(&run.id).unwrap_or_default(),
            pr_group: run.pr_group.clone(),
            max_open: run.max_open,
            is_backing_off: run.is_backing_off,
        };
        let no_groups = HashSet::new();
        let facts = QueueFacts {
            loop_status: run.loop_status,
            loop_runs: Unfinished {
                running: run.loop_running,
                backing_off: run.loop_backing_off,
                waiting: run.loop_waiting,
                queued: 1,
                ..Unfinished::default()
            },
            key_holders: &self.key_holders,
            open_pr_groups: self.open_pr_groups.get(&run.loop_id).unwrap_or(&no_groups),
            // Older runs come first among the heads, so they have had their chance.
            is_behind_another: false,
            has_free_slot: slots.has_one_for(db, run.project_id, run.runs_on.as_deref()).await?,
        };
        if let Err(reason) = may_start(&pending, &facts, now) {
            tracing::trace!(run_id = %run.id, ?reason, "the run goes on waiting");
            return Ok(Err(reason));
        }
        // A run that was backing off is counted as a holder already.
        for (key, _) in pending.keys.0.into_iter().filter(|_| !run.is_backing_off) {
            *self.key_holders.entry(key).or_default() += 1;
        }
        Ok(Ok(()))
    }
}
