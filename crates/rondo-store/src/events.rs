//! Stored events: their senders are vetted, and they are fanned out to the loops that wait for them.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    access::{Caller, Denied, KeyScope},
    events::{self, Facts, Trust},
    ids::{EventId, LoopId, ProjectId},
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use sqlx::any::AnyRow;

use crate::{
    Listing, Page, Room, Store,
    columns::{Columns, number},
    lifecycle, loops,
};

/// In one transaction, so that an event for many loops holds up no other write.
const LOOPS_AT_ONCE: usize = 20;

pub struct Unvetted {
    id: EventId,
    pub project: ProjectId,
    pub facts: Facts,
    pub created_at: Timestamp,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct StoredEvent {
    pub id: EventId,
    pub name: String,
    pub sent_by: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// Only when one event is read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Value>,
}

impl Store {
    /// The oldest events whose sender a forge must be asked about.
    pub async fn unvetted(&self, now: Timestamp) -> Result<Vec<Unvetted>> {
        let query = sqlx::query(
            "SELECT id, project_id, facts, created_at FROM events WHERE vet_at IS NOT NULL AND vet_at <= $1
             ORDER BY vet_at, id LIMIT 100",
        );
        let read = |row: &AnyRow| {
            let id = row.parsed("id")?;
            let facts = row.json("facts")?;
            let created_at = row.time("created_at")?;
            Ok(Unvetted { id, project: row.project()?, facts, created_at })
        };
        query.bind(now.as_millisecond()).fetch_all(&self.reader).await?.iter().map(read).collect()
    }

    /// Takes what the forge said, or else when to ask again.
    pub async fn record_trust(&self, event: &Unvetted, trust: Result<Trust, Timestamp>) -> Result<()> {
        let vet_at = trust.as_ref().err().map(|later| later.as_millisecond());
        let facts = Facts { trust: trust.unwrap_or(Trust::Unasked), ..event.facts.clone() };
        let update = sqlx::query("UPDATE events SET facts = $2, vet_at = $3 WHERE id = $1");
        self.write_alone(update.bind(event.id.to_string()).bind(serde_json::to_string(&facts)?).bind(vet_at)).await
    }

    /// Fires the next few loops for the oldest event that has any left. Gives them, or nothing if no event is waiting.
    pub async fn fan_out(&self, room: &Room, now: Timestamp) -> Result<Option<Vec<LoopId>>> {
        let oldest = || {
            sqlx::query(
                "SELECT * FROM events WHERE id = (SELECT MIN(id) FROM events WHERE fanned_to IS NOT NULL AND vet_at IS NULL)",
            )
        };
        if oldest().fetch_optional(&self.reader).await?.is_none() {
            return Ok(None);
        }
        let mut tx = self.write().await?;
        let Some(row) = oldest().fetch_optional(&mut *tx).await? else { return Ok(None) };
        let event = read(&row)?;
        let payload = row.json("payload")?;
        let mut waiting = BTreeSet::<LoopId>::new();
        let facts: Facts = row.json("facts")?;
        for pattern in events::patterns_of(&event.name) {
            // Ids sort by time, so a loop that was made after the event is left out.
            let query = sqlx::query(
                "SELECT loop_id FROM subscriptions WHERE project_id = $1 AND pattern = $2 AND loop_id > $3 AND loop_id < $4
                    AND repo = $5 ORDER BY loop_id LIMIT $6",
            );
            let query = query
                .bind(number(row.project()?))
                .bind(pattern)
                .bind(row.text("fanned_to")?)
                .bind(event.id.to_string())
                .bind(&facts.repo);
            for subscription in query.bind(LOOPS_AT_ONCE as i64).fetch_all(&mut *tx).await? {
                waiting.insert(subscription.parsed("loop_id")?);
            }
        }
        let next: Vec<LoopId> = waiting.into_iter().take(LOOPS_AT_ONCE).collect();
        for id in &next {
            let mut fired = loops::load(&mut tx, *id).await?;
            let before = fired.state.clone();
            self.fire_for_event(&mut tx, &mut fired, (&event, &payload, &facts), room, now).await?;
            if fired.state != before {
                lifecycle::settle(&mut tx, &mut fired, now).await?;
            }
        }
        let fanned_to = next.last().filter(|_| next.len() == LOOPS_AT_ONCE).map(LoopId::to_string);
        sqlx::query("UPDATE events SET fanned_to = $2 WHERE id = $1")
            .bind(event.id.to_string())
            .bind(fanned_to)
            .execute(&mut *tx)
            .await?;
        tx.commit().await?;
        Ok(Some(next))
    }

    pub async fn events(&self, caller: &Caller, page: &Page) -> Result<Listing<StoredEvent>> {
        caller.needs(KeyScope::Read)?;
        let query = sqlx::query(
            "SELECT id, name, sent_by, created_at FROM events WHERE project_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
        );
        page.fetch(query.bind(number(caller.project)), &self.reader, read).await
    }

    pub async fn find_event(&self, caller: &Caller, id: EventId) -> Result<StoredEvent> {
        caller.needs(KeyScope::Read)?;
        let query = sqlx::query("SELECT * FROM events WHERE id = $1 AND project_id = $2")
            .bind(id.to_string())
            .bind(number(caller.project));
        let row = query.fetch_optional(&self.reader).await?.ok_or(Denied::NotFound("event"))?;
        Ok(StoredEvent { payload: Some(row.json("payload")?), ..read(&row)? })
    }

    /// How many events each sender has had refused for their rate.
    pub async fn refused_events(&self, caller: &Caller) -> Result<Vec<(String, u64)>> {
        caller.needs(KeyScope::Read)?;
        let query =
            sqlx::query("SELECT name, refused FROM senders WHERE project_id = $1 AND refused > 0 ORDER BY name");
        let rows = query.bind(number(caller.project)).fetch_all(&self.reader).await?;
        rows.iter().map(|row| Ok((row.text("name")?, row.count("refused")?))).collect()
    }
}

pub(crate) fn read(row: &AnyRow) -> Result<StoredEvent> {
    let name = row.text("name")?;
    let sent_by = row.text("sent_by")?;
    Ok(StoredEvent { id: row.parsed("id")?, name, sent_by, created_at: row.time("created_at")?, payload: None })
}
