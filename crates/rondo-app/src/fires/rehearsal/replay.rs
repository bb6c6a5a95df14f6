//! Feeds a rehearsal with events. They come in batches, each read while the one before is replayed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    events::{self, EventFacts, Trust},
    identity::access::{Caller, Denied, KeyScope},
    loops::Loop,
    rehearsal::{HistoryItem, Past, PastEvent, Rehearsal, RehearsalReport, RehearsalSetup, RehearsedLoop},
};
use rondo_store as store;
use rondo_store::Conn;

use super::history::{self, History, Timeline};
use crate::{
    App, Result,
    fires::reactions::provenance,
    resources::{connections, models, roles},
};

const LONGEST_PERIOD: Duration = Duration::from_hours(366 * 24);
const LONGEST_REPLAY: Duration = Duration::from_secs(30);
/// The replay begins this long before the report. It is the longest day, and so covers every limit that is not for a
/// loop's whole life.
const LEAD: SignedDuration = SignedDuration::from_hours(25);
const EVENTS_AT_ONCE: u64 = 2000;
const BYTES_AT_ONCE: usize = 4 << 20;

/// Takes a loop as `loops::previews::preview` gives it, and the loop that it would replace.
pub async fn rehearse(
    app: &App,
    caller: &Caller,
    proposed: &Loop,
    current: Option<Loop>,
    since: Duration,
) -> Result<RehearsalReport> {
    caller.needs(KeyScope::Read)?;
    if since > LONGEST_PERIOD {
        return Err(Denied::invalid("since", "it is over a year", "give up to 366d").into());
    }
    let _turn = app.rehearsing.lock().await;
    let db = &mut app.read();
    let now = app.now();
    let from = now - since;
    let begin = proposed.created_at.clamp(from - LEAD, from);
    let History { mut timeline, runs, earlier } = match &current {
        Some(current) => history::read(db, current, begin).await?,
        None => History::default(),
    };

    // The replay is on another thread, which would not notice by itself that the caller has gone.
    let caller_is_there = Arc::new(());
    let watched = Arc::downgrade(&caller_is_there);
    let began = Instant::now();
    let setting = RehearsalSetup {
        begin,
        from,
        to: now,
        earlier,
        project: store::identity::projects::limits(db, proposed.home).await?,
        capacity: if app.settings.has_workers { u64::MAX } else { app.settings.capacity }.max(1),
        queue: app.settings.queue,
        past: Past::new(runs),
        is_wanted: Box::new(move || watched.strong_count() > 0 && began.elapsed() < LONGEST_REPLAY),
    };
    let current = match current {
        Some(mut current) => {
            current.definition = roles::apply(db, &current).await?.unwrap_or(current.definition);
            Some(prepare(app, current).await?)
        }
        None => None,
    };
    let mut rehearsal =
        Rehearsal::new(setting, prepare(app, proposed.clone()).await?, current).map_err(Denied::from)?;

    let patterns = rehearsal.patterns();
    let mut cursor = store::events::cursor_at(db, begin).await?.filter(|_| !patterns.is_empty());
    let mut batch = Vec::new();
    while cursor.is_some() || !batch.is_empty() {
        let replaying = tokio::task::spawn_blocking(move || {
            replay(&mut rehearsal, batch, &mut timeline).map(|()| (rehearsal, timeline))
        });
        batch = next_events(db, proposed, &patterns, &mut cursor, now).await?;
        (rehearsal, timeline) = replaying.await??;
    }
    let finishing = tokio::task::spawn_blocking(move || {
        timeline.iter().try_for_each(|(at, item)| rehearsal.replay(*at, item))?;
        rehearsal.finish()
    });
    Ok(finishing.await?.map_err(Denied::from)?)
}

async fn prepare(app: &App, loop_: Loop) -> Result<RehearsedLoop> {
    let is_priced = models::price_test(app, loop_.home.project()).await?(&loop_.definition);
    Ok(RehearsedLoop { accounts: connections::accounts(&mut app.read(), &loop_).await?, is_priced, loop_ })
}

/// Reads the next batch and moves the cursor on, which is empty after the last. The payloads are still text.
async fn next_events(
    db: &mut Conn,
    loop_: &Loop,
    patterns: &[String],
    cursor: &mut Option<String>,
    now: Timestamp,
) -> Result<Vec<(Timestamp, PastEvent)>> {
    let Some(after) = cursor.take() else { return Ok(Vec::new()) };
    let is_awaited = |name: &str| events::patterns_of(name).iter().any(|it| patterns.contains(it));
    let mut awaited = Vec::new();
    let mut bytes = 0;
    let visit = |event: store::events::RawEvent| {
        *cursor = Some(event.id.to_string()).filter(|_| event.created_at <= now);
        if cursor.is_some() && is_awaited(&event.name) {
            bytes += event.payload.len();
            awaited.push(event);
        }
        bytes < BYTES_AT_ONCE
    };
    store::events::scan(db, loop_.home.project(), &after, EVENTS_AT_ONCE, visit).await?;

    let mut batch = Vec::new();
    for event in awaited {
        let mut facts: EventFacts = serde_json::from_str(&event.facts)?;
        if facts.is_only_a_hint {
            continue;
        }
        // No loop waited for the event, so the forge was never asked about its sender. The dearer answer is assumed.
        if facts.trust == Trust::Unasked {
            facts.trust = Trust::Writer;
        }
        let from = provenance(db, loop_, &facts).await?;
        let past = PastEvent {
            id: event.id,
            name: event.name,
            payload: event.payload.into(),
            facts,
            is_own_write: from.is_own_write,
            origin_issue: from.origin_issue,
        };
        batch.push((event.created_at, past));
    }
    Ok(batch)
}

/// Replays each event after the calls and commands that came before it.
fn replay(rehearsal: &mut Rehearsal, events: Vec<(Timestamp, PastEvent)>, others: &mut Timeline) -> Result<()> {
    for (at, mut event) in events {
        event.payload = serde_json::from_str(event.payload.as_str().unwrap_or_default())?;
        let earlier = std::iter::from_fn(|| others.pop_front_if(|(time, _)| *time < at));
        earlier
            .chain([(at, HistoryItem::Event(Box::new(event)))])
            .try_for_each(|(at, item)| rehearsal.replay(at, &item))
            .map_err(Denied::from)?;
    }
    Ok(())
}
