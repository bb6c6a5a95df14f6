//! The table of events.
//!
//! `fanned_to` is the last loop that has been fired for an event, and null once all have been. `vet_at` says when to ask
//! the forge about it, for the loops that cannot be fired without that. `occurrence` is set until the event has come
//! both by webhook and by polling.

use futures_util::TryStreamExt;
use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    events::{EventFacts, Occurrence, StoredEvent},
    ids::{ActorId, EventId, LoopId, ProjectId},
    page::{Listing, Page},
};
use serde_json::Value;

use crate::{
    Conn, Result, Tx,
    db::{
        columns::{FromRow, from_row},
        sql::{first_of_each_project, sql},
    },
    loops::Viewer,
};

const VISIBLE: &str = "project_id = $1 AND COALESCE(private_to, $2) = $2";
const SUMMARY: &str = "id, name, sent_by, created_at, CAST(NULL AS TEXT) AS payload";

from_row!(StoredEvent { id, name, sent_by, created_at, payload });

pub struct NewEventRow<'a> {
    pub project: ProjectId,
    pub name: &'a str,
    /// The sender's id for the event, which a repeated delivery has too.
    pub delivery: Option<&'a str>,
    pub sent_by: &'a str,
    /// The payload as JSON text.
    pub payload: &'a str,
    pub facts: &'a EventFacts,
    pub occurrence: Option<&'a OccurrenceKey>,
    /// The only person who may see the event, and whose personal loops alone hear it.
    pub private_to: Option<ActorId>,
    pub is_polled: bool,
    pub is_awaited: bool,
}

/// Something that happened on a forge, by which two reports of it are paired.
pub struct OccurrenceKey {
    pub key: String,
    pub at: Timestamp,
}

from_row! {
    /// An event that a forge must be asked about.
    pub struct UncheckedEvent {
        pub id: EventId,
        pub project_id: ProjectId,
        pub facts: EventFacts,
        pub created_at: Timestamp,
    }
}

from_row! {
    /// An event for which some loops are still to be fired.
    pub struct PendingEvent {
        pub id: EventId,
        pub project_id: ProjectId,
        pub name: String,
        pub sent_by: String,
        pub payload: Value,
        pub facts: EventFacts,
        pub private_to: Option<ActorId>,
        /// The id of the last loop that has been fired, which is empty before the first.
        pub fanned_to: String,
    }
}

from_row! {
    /// An event as a rehearsal reads it. Most are not wanted, so the JSON is still text.
    pub struct RawEvent {
        pub id: EventId,
        pub name: String,
        pub payload: String,
        pub facts: String,
        pub created_at: Timestamp,
    }
}

impl OccurrenceKey {
    pub fn new(repo: &str, occurrence: &Occurrence) -> Self {
        Self { key: format!("{repo} {}", occurrence.key), at: occurrence.at.unwrap_or_default() }
    }
}

pub async fn insert(tx: &mut Tx, event: &NewEventRow<'_>, now: Timestamp) -> Result<StoredEvent> {
    let text = format!(
        "INSERT INTO events (id, project_id, name, delivery, sent_by, payload, facts, occurrence, occurred_at,
                             is_polled, fanned_to, created_at, private_to)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13) RETURNING {SUMMARY}"
    );
    sql!(
        text,
        crate::ids::next::<EventId>(),
        event.project,
        event.name,
        event.delivery,
        event.sent_by,
        event.payload,
        event.facts,
        event.occurrence.map(|occurrence| &occurrence.key),
        event.occurrence.map(|occurrence| occurrence.at).unwrap_or_default(),
        event.is_polled,
        event.is_awaited.then_some(""),
        now,
        event.private_to
    )
    .one(tx)
    .await
}

pub async fn with_delivery(db: &mut Conn, project: ProjectId, delivery: &str) -> Result<Option<StoredEvent>> {
    let text = format!(
        "SELECT {SUMMARY} FROM events WHERE project_id = $1 AND delivery = $2
         UNION ALL SELECT {SUMMARY} FROM events WHERE project_id = $1 AND second_delivery = $2"
    );
    sql!(text, project, delivery).optional(db).await
}

/// Pairs an event with the nearest report of the same occurrence that came the other way, if there is one `within` that
/// time. A report is paired only once, so what happens twice counts twice.
pub async fn pair(
    tx: &mut Tx,
    project: ProjectId,
    OccurrenceKey { key, at }: &OccurrenceKey,
    is_polled: bool,
    delivery: Option<&str>,
    within: SignedDuration,
) -> Result<Option<StoredEvent>> {
    let text = format!(
        "UPDATE events SET occurrence = NULL, second_delivery = $6 WHERE id = (
             SELECT id FROM events
             WHERE project_id = $1 AND occurrence = $2 AND ABS(occurred_at - $3) <= $4 AND is_polled <> $5
             ORDER BY ABS(occurred_at - $3), id LIMIT 1)
         RETURNING {SUMMARY}"
    );
    sql!(text, project, key, at, within.as_secs() * 1000, is_polled, delivery).optional(tx).await
}

pub async fn find(db: &mut Conn, viewer: Viewer, id: EventId) -> Result<Option<StoredEvent>> {
    sql!(format!("SELECT * FROM events WHERE {VISIBLE} AND id = $3"), viewer.project, viewer.actor, id)
        .optional(db)
        .await
}

/// The events come without their payloads.
pub async fn list(db: &mut Conn, viewer: Viewer, page: &Page) -> Result<Listing<StoredEvent>> {
    sql!(format!("SELECT {SUMMARY} FROM events WHERE {VISIBLE}"), viewer.project, viewer.actor)
        .page(db, "id", page)
        .await
}

pub async fn due_for_trust_check(db: &mut Conn, now: Timestamp) -> Result<Vec<UncheckedEvent>> {
    let due = "SELECT id, project_id, facts, created_at, vet_at FROM events WHERE vet_at IS NOT NULL AND vet_at <= $1";
    sql!(first_of_each_project(due, "vet_at, id"), now).all_readable(db).await
}

/// Has the forge asked about an event, unless that is due already.
pub async fn ask_forge_about(tx: &mut Tx, id: EventId) -> Result<()> {
    sql!("UPDATE events SET vet_at = COALESCE(vet_at, 0) WHERE id = $1", id).run(tx).await
}

/// Stores what the forge has said of an event, and goes through its loops again.
pub async fn record_answers(tx: &mut Tx, id: EventId, facts: &EventFacts) -> Result<()> {
    sql!("UPDATE events SET facts = $2, fanned_to = '' WHERE id = $1", id, facts).run(tx).await
}

/// With no time, the forge is not asked about the event again.
pub async fn ask_again_at(tx: &mut Tx, id: EventId, time: Option<Timestamp>) -> Result<()> {
    sql!("UPDATE events SET vet_at = $2 WHERE id = $1", id, time).run(tx).await
}

pub async fn retry_trust_checks(tx: &mut Tx, project: ProjectId) -> Result<()> {
    // Adding 0 keeps the planner on the index of unchecked events, which are few.
    sql!("UPDATE events SET vet_at = 0 WHERE vet_at IS NOT NULL AND project_id + 0 = $1", project).run(tx).await
}

pub async fn oldest_pending_of_each_project(db: &mut Conn) -> Result<Vec<(ProjectId, EventId)>> {
    let query = sql!(
        "SELECT id, (SELECT MIN(id) FROM events WHERE project_id = projects.id AND fanned_to IS NOT NULL)
          FROM projects"
    );
    let oldest = query.all::<(ProjectId, Option<EventId>)>(db).await?.into_iter();
    Ok(oldest.filter_map(|(project, event)| Some((project, event?))).collect())
}

pub async fn pending(db: &mut Conn, id: EventId) -> Result<Option<PendingEvent>> {
    sql!("SELECT * FROM events WHERE id = $1 AND fanned_to IS NOT NULL", id).optional(db).await
}

/// Stores the last loop that has been fired for an event. With none, the event is done.
pub async fn record_fan_out(tx: &mut Tx, id: EventId, last: Option<LoopId>) -> Result<()> {
    sql!("UPDATE events SET fanned_to = $2 WHERE id = $1", id, last).run(tx).await
}

/// Gives a text that sorts just before the ids of the events since `time`, if there are any.
pub async fn cursor_at(db: &mut Conn, time: Timestamp) -> Result<Option<String>> {
    let query = sql!(
        "SELECT MIN(id) FROM events WHERE created_at = (SELECT MIN(created_at) FROM events WHERE created_at >= $1)",
        time
    );
    let mut first: Option<String> = query.one(db).await?;
    first.as_mut().map(String::pop);
    Ok(first)
}

/// Shows `visit` the next `limit` events after a cursor, one at a time, for as long as it returns true.
pub async fn scan(
    db: &mut Conn,
    project: ProjectId,
    after: &str,
    limit: u64,
    mut visit: impl FnMut(RawEvent) -> bool,
) -> Result<()> {
    let query = sql!(
        "SELECT id, name, payload, facts, created_at FROM events
          WHERE project_id = $1 AND id > $2 AND private_to IS NULL ORDER BY id LIMIT $3",
        project,
        after,
        limit
    );
    let mut rows = query.stream(db)?;
    while let Some(row) = rows.try_next().await?
        && visit(RawEvent::from_row(&row)?)
    {}
    Ok(())
}

/// Deletes the next events from before `time` for which no loop is still to be fired.
pub async fn delete_before(tx: &mut Tx, time: Timestamp) -> Result<()> {
    sql!(
        "DELETE FROM events WHERE id IN (SELECT id FROM events WHERE created_at < $1 AND fanned_to IS NULL AND vet_at IS NULL LIMIT 1000)",
        time
    )
    .run(tx)
    .await
}
