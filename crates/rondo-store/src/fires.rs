//! Fires by a call, a slot or the command line, and the record of every fire.

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    access::{Action, Caller, Denied, KeyScope},
    admission::{Admission, Fire, FireReason, Source, Verdict},
    definition::{Definition, Overrides, Trigger, TriggerKind, check_inputs},
    ids::{LoopId, ProjectId, RunId},
    loops::Loop,
    run::Base,
    slots::Slot,
    template::Inputs,
};
use serde_json::Value;
use sqlx::{AnyConnection, any::AnyRow};
use uuid::Uuid;

use crate::{Listing, Page, Store, admit::Request, audit, columns::Columns, lifecycle, loops};

/// What the server can take.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// With workers, the most that any of them may be given.
    pub capacity: u64,
    pub has_workers: bool,
    pub queue: u64,
    pub disk_is_low: bool,
}

/// What came with a fire by the API.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// As JSON text.
    pub payload: Option<String>,
    pub idempotency_key: Option<String>,
    /// Whether the key stays free after a refusal.
    pub may_retry_refusal: bool,
    pub via: Via,
    pub inputs: Inputs,
    pub with: Overrides,
}

/// Whether a call comes by the loop's first enabled `api` trigger.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Via {
    #[default]
    TriggerIfAny,
    Trigger,
    NoTrigger,
}

impl Store {
    /// Fires a served loop. A repeated idempotency key gets the first answer.
    pub async fn fire(&self, caller: &Caller, id: LoopId, call: &Call, room: &Room, now: Timestamp) -> Result<Fire> {
        caller.needs(KeyScope::Fire)?;
        check_inputs(&call.inputs).map_err(Denied::from)?;
        let mut tx = self.write().await?;
        let mut fired =
            loops::find(&mut tx, caller, id, if call.via == Via::Trigger { Action::Call } else { Action::Use }).await?;
        if !call.with.is_empty() {
            caller.needs(KeyScope::Write)?;
            caller.may(
                if fired.state.declared.is_some() { Action::Relabel } else { Action::Edit },
                &fired.state.ownership,
            )?;
        }
        let is_for_calls = |trigger: &Trigger| trigger.enabled && matches!(trigger.kind, TriggerKind::Api);
        let trigger = fired.definition.triggers.iter().position(is_for_calls).filter(|_| call.via != Via::NoTrigger);
        let earlier = sqlx::query("SELECT record FROM fires WHERE loop_id = $1 AND idempotency_key = $2");
        if let Some(key) = &call.idempotency_key
            && let Some(row) = earlier.bind(id.to_string()).bind(key).fetch_optional(&mut *tx).await?
        {
            return Ok(Fire { is_replay: true, ..row.json("record")? });
        }
        let before = fired.state.clone();
        let payload: Value = call.payload.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
        let mut fire = if call.via == Via::Trigger && trigger.is_none() {
            let refusal =
                Admission::new(Verdict::Refused, FireReason::NoTrigger, "the loop has no enabled `api` trigger");
            new_fire(&fired, Source::Api, refusal, None, now)
        } else {
            let inputs = call.inputs.clone();
            let with = call.with.clone();
            let request = Request { payload: &payload, trigger, inputs, with, ..Request::served(Source::Api, room) };
            self.admit(&mut tx, &mut fired, &request, now).await?
        };
        fire.fired_by = Some(caller.name.clone());
        let is_forgotten = call.may_retry_refusal && fire.admission.verdict == Verdict::Refused;
        record(&mut tx, &fire, call.payload.clone(), call.idempotency_key.clone().filter(|_| !is_forgotten)).await?;
        if fired.state != before {
            lifecycle::settle(&mut tx, &mut fired, now).await?;
        }
        audit::record(&mut tx, caller, "loop.fire", id, now).await?;
        tx.commit().await?;
        Ok(fire)
    }

    /// Saves the definition under its name, apart from all served loops, and fires it.
    pub async fn fire_in_foreground(
        &self,
        definition: &Definition,
        base: Option<&Base>,
        run: RunId,
        now: Timestamp,
    ) -> Result<Fire> {
        let mut tx = self.write().await?;
        let known = loops::named(&mut tx, ProjectId::FOREGROUND, &definition.name).await?;
        let mut fired = known.unwrap_or_else(|| loops::new_loop(ProjectId::FOREGROUND, definition.clone(), now));
        fired.revision += u64::from(fired.definition.keys() != definition.keys());
        fired.definition = definition.clone();
        loops::save(&mut tx, &fired).await?;

        let room = Room { capacity: u64::MAX, has_workers: false, queue: u64::MAX, disk_is_low: false };
        let fire = self
            .admit(&mut tx, &mut fired, &Request { run, base, ..Request::served(Source::CommandLine, &room) }, now)
            .await?;
        record(&mut tx, &fire, None, None).await?;
        tx.commit().await?;
        Ok(fire)
    }

    pub async fn fires(&self, caller: &Caller, of: LoopId, page: &Page) -> Result<Listing<Fire>> {
        self.find_loop(caller, of).await?;
        let query = sqlx::query("SELECT record FROM fires WHERE loop_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3");
        page.fetch(query.bind(of.to_string()), &self.reader, |row| row.json("record")).await
    }

    /// The payloads of the fire that made a run and of those that joined it, oldest first.
    pub async fn payloads(&self, run: RunId) -> Result<Vec<String>> {
        let query = sqlx::query("SELECT payload FROM fires WHERE run_id = $1 AND payload IS NOT NULL ORDER BY id");
        query.bind(run.to_string()).fetch_all(&self.reader).await?.iter().map(|row| row.parsed("payload")).collect()
    }

    /// The same fires, each with the name and whole payload of its event if it had one.
    pub async fn causes(&self, run: RunId) -> Result<Vec<(Option<String>, Value)>> {
        let query = sqlx::query(
            "SELECT name, COALESCE(events.payload, CASE WHEN event_id IS NULL THEN fires.payload END) AS payload
             FROM fires LEFT JOIN events ON events.id = event_id WHERE run_id = $1 ORDER BY fires.id",
        );
        let read = |row: &AnyRow| {
            let payload =
                row.optional("payload", AnyRow::text)?.map(|text| serde_json::from_str(&text).unwrap_or(text.into()));
            Ok((row.optional("name", AnyRow::text)?, payload.unwrap_or_default()))
        };
        query.bind(run.to_string()).fetch_all(&self.reader).await?.iter().map(read).collect()
    }

    /// Slots that come to nothing for the same reason, one after another, share one record.
    pub(crate) async fn fire_slot(
        &self,
        db: &mut AnyConnection,
        fired: &mut Loop,
        slot: Slot,
        room: &Room,
        now: Timestamp,
    ) -> Result<()> {
        let mut fire = match slot {
            Slot::Due(time, trigger) => Fire {
                slot: Some(time),
                ..self
                    .admit(
                        db,
                        fired,
                        &Request { trigger: Some(trigger), ..Request::served(Source::Schedule, room) },
                        now,
                    )
                    .await?
            },
            Slot::Missed(first, count) => {
                let admission = Admission::new(
                    Verdict::Missed,
                    FireReason::TooLate,
                    "its catch-up window passed, or a later slot came",
                );
                Fire { slot: Some(first), count, ..new_fire(fired, Source::Schedule, admission, None, now) }
            }
        };
        if fire.run_id.is_none() {
            let query = sqlx::query("SELECT record FROM fires WHERE loop_id = $1 ORDER BY id DESC LIMIT 1");
            let last =
                query.bind(fired.id.to_string()).fetch_optional(&mut *db).await?.map(|row| row.json::<Fire>("record"));
            if let Some(last) = last.transpose()?.filter(|last| {
                (last.source, &last.trigger, &last.admission) == (fire.source, &fire.trigger, &fire.admission)
            }) {
                fire = Fire { count: last.count + fire.count, ..last };
            }
        }
        record(db, &fire, None, None).await
    }
}

pub(crate) fn new_fire(of: &Loop, source: Source, admission: Admission, run_id: Option<RunId>, now: Timestamp) -> Fire {
    Fire { run_id, ..Fire::new(Uuid::now_v7().into(), of.id, source, admission, now) }
}

pub(crate) async fn record(
    db: &mut AnyConnection,
    fire: &Fire,
    payload: Option<String>,
    idempotency_key: Option<String>,
) -> Result<()> {
    sqlx::query(
        "INSERT INTO fires (id, loop_id, run_id, idempotency_key, payload, record, event_id)
         VALUES ($1, $2, $3, $4, $5, $6, $7)
         ON CONFLICT (id) DO UPDATE SET record = $6",
    )
    .bind(fire.id.to_string())
    .bind(fire.loop_id.to_string())
    .bind(fire.run_id.map(|run| run.to_string()))
    .bind(idempotency_key)
    .bind(payload)
    .bind(serde_json::to_string(fire)?)
    .bind(fire.event_id.map(|event| event.to_string()))
    .execute(db)
    .await?;
    Ok(())
}

/// The one that made the run, unless it has expired.
pub(crate) async fn first_of(db: &mut AnyConnection, run: RunId) -> Result<Option<Fire>> {
    let query = sqlx::query("SELECT record FROM fires WHERE run_id = $1 ORDER BY id LIMIT 1").bind(run.to_string());
    query.fetch_optional(db).await?.map(|row| row.json("record")).transpose()
}
