//! The record of every fire, whatever was decided about it.

use jiff::Timestamp;
use rondo_core::{
    events::{EventFacts, Subject},
    fire::Fire,
    ids::{EventId, LoopId, RunId},
    money::Usd,
    outcome::Outcome,
    page::{Listing, Page},
    text::template::Inputs,
};

use crate::{
    Conn, Result, Tx,
    db::{columns::from_row, sql::sql},
    loops::Viewer,
};

from_row! {
    /// A fire, and the run that it made or joined.
    pub struct FireWithRun {
        pub record: Fire,
        /// The payload of a call or a follow-up. That of an event is stored with the event.
        pub payload: Option<String>,
        pub inputs: Option<Inputs>,
        pub subject: Option<Subject>,
        pub outcome: Option<Outcome>,
        pub started_at: Option<Timestamp>,
        pub finished_at: Option<Timestamp>,
        /// What the run counts for in its loop's tallies. A run that was cancelled in the queue counts for none.
        pub runs: u64,
        pub tokens: u64,
        pub usd: Usd,
    }
}

from_row! {
    /// A fire, with what tells it from others.
    pub struct FireWithCause {
        pub record: Fire,
        /// The name of its event, unless that has expired.
        pub event: Option<String>,
        /// The start of its payload.
        pub payload: Option<String>,
    }
}

const WITH_CAUSE: &str =
    "SELECT record, name AS event, SUBSTR(COALESCE(events.payload, fires.payload), 1, 4000) AS payload
    FROM fires LEFT JOIN events ON events.id = event_id";

/// Saving a fire again changes only its record.
pub async fn save(tx: &mut Tx, fire: &Fire, payload: Option<&str>, idempotency_key: Option<&str>) -> Result<()> {
    sql!(
        "INSERT INTO fires (id, loop_id, run_id, idempotency_key, payload, record, event_id)
          VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (id) DO UPDATE SET record = $6",
        fire.id,
        fire.loop_id,
        fire.run_id,
        idempotency_key,
        payload,
        fire,
        fire.event_id
    )
    .run(tx)
    .await
}

pub async fn with_key(db: &mut Conn, loop_id: LoopId, idempotency_key: &str) -> Result<Option<Fire>> {
    sql!("SELECT record FROM fires WHERE loop_id = $1 AND idempotency_key = $2", loop_id, idempotency_key)
        .optional(db)
        .await
}

/// Tells whether an event has left a fire of this loop. Ids are in sequence, so that fire comes after the event.
pub async fn exists_for_event(db: &mut Conn, loop_id: LoopId, event: EventId) -> Result<bool> {
    sql!("SELECT 1 FROM fires WHERE loop_id = $1 AND id > $2 AND event_id = $2", loop_id, event).exists(db).await
}

pub async fn latest(db: &mut Conn, loop_id: LoopId) -> Result<Option<Fire>> {
    sql!("SELECT record FROM fires WHERE loop_id = $1 ORDER BY id DESC LIMIT 1", loop_id).optional(db).await
}

/// Finds the fire that made a run, unless it has expired.
pub async fn first_of_run(db: &mut Conn, run: RunId) -> Result<Option<Fire>> {
    sql!("SELECT record FROM fires WHERE run_id = $1 ORDER BY id LIMIT 1", run).optional(db).await
}

pub async fn list(db: &mut Conn, loop_id: LoopId, page: &Page) -> Result<Listing<Fire>> {
    sql!("SELECT record FROM fires WHERE loop_id = $1", loop_id).page(db, "id", page).await
}

pub async fn list_with_causes(db: &mut Conn, loop_id: LoopId, page: &Page) -> Result<Listing<FireWithCause>> {
    sql!(format!("{WITH_CAUSE} WHERE loop_id = $1"), loop_id).page(db, "fires.id", page).await
}

/// Finds the fire that made a run, unless it has expired.
pub async fn cause_of_run(db: &mut Conn, run: RunId) -> Result<Option<FireWithCause>> {
    sql!(format!("{WITH_CAUSE} WHERE run_id = $1 ORDER BY fires.id LIMIT 1"), run).optional(db).await
}

/// Lists the first fires that an event has made of the viewer's loops, each with its loop's name.
pub async fn of_event(
    db: &mut Conn,
    viewer: Viewer,
    event: EventId,
    limit: u64,
) -> Result<Vec<(Fire, Option<String>)>> {
    sql!(
        "SELECT record, name FROM fires JOIN loops ON loops.id = loop_id
         WHERE event_id = $1 AND COALESCE(private_to, $2) = $2 LIMIT $3",
        event,
        viewer.actor,
        limit
    )
    .all(db)
    .await
}

pub async fn list_with_runs(db: &mut Conn, loop_id: LoopId, page: &Page) -> Result<Listing<FireWithRun>> {
    sql!(
        "SELECT record, CASE WHEN event_id IS NULL THEN payload END AS payload, inputs, subject, outcome, started_at,
                 finished_at, CASE WHEN started_at IS NOT NULL OR status = 'queued' THEN 1 ELSE 0 END AS runs,
                 COALESCE(tokens, 0) AS tokens, COALESCE(usd, 0) AS usd
          FROM fires LEFT JOIN runs ON runs.id = run_id LEFT JOIN tallies ON period = 'run ' || run_id
          WHERE fires.loop_id = $1",
        loop_id
    )
    .page(db, "fires.id", page)
    .await
}

/// Lists the payloads, as the agent is told them, of the fire that made a run and of those that joined it.
pub async fn payloads(db: &mut Conn, run: RunId) -> Result<Vec<String>> {
    sql!("SELECT payload FROM fires WHERE run_id = $1 AND payload IS NOT NULL ORDER BY id", run).all(db).await
}

/// Lists the same fires, each with its event's name if it had one, and with its whole payload.
pub async fn causes(db: &mut Conn, run: RunId) -> Result<Vec<(Option<String>, Option<String>)>> {
    sql!(
        "SELECT name, COALESCE(events.payload, CASE WHEN event_id IS NULL THEN fires.payload END)
          FROM fires LEFT JOIN events ON events.id = event_id WHERE run_id = $1 ORDER BY fires.id",
        run
    )
    .all(db)
    .await
}

/// Lists the facts of the events of this name that made or joined a run, oldest first.
pub async fn facts_of_events(db: &mut Conn, run: RunId, event_name: &str) -> Result<Vec<EventFacts>> {
    sql!(
        "SELECT facts FROM fires JOIN events ON events.id = event_id WHERE run_id = $1 AND name = $2 ORDER BY fires.id",
        run,
        event_name
    )
    .all(db)
    .await
}

/// Lists, for each fire that made or joined a run, the facts of its event if it had one.
pub async fn facts_of_each(db: &mut Conn, run: RunId) -> Result<Vec<Option<EventFacts>>> {
    sql!("SELECT facts FROM fires LEFT JOIN events ON events.id = event_id WHERE run_id = $1 ORDER BY fires.id", run)
        .all(db)
        .await
}

/// Deletes all but a loop's latest `keep` fires, sparing those of unfinished runs.
pub async fn delete_old(tx: &mut Tx, loop_id: LoopId, keep: u64) -> Result<()> {
    sql!(
        "DELETE FROM fires WHERE loop_id = $1
          AND id <= (SELECT id FROM fires WHERE loop_id = $1 ORDER BY id DESC LIMIT 1 OFFSET $2)
          AND NOT EXISTS (SELECT 1 FROM runs WHERE runs.id = run_id AND status <> 'finished')",
        loop_id,
        keep
    )
    .run(tx)
    .await
}
