//! Takes events in. Each is stored before it is acknowledged, and only once, by however many ways it comes.

use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    catalog::CatalogKind,
    definition::stored_source_key,
    events::{self, EventFacts, ForgeEvent, Occurrence, StoredEvent, Subject},
    identity::access::{Caller, Denied, KeyScope},
    ids::{ActorId, EventId, ProjectId},
    page::{Listing, Page},
    signing::SigningKey,
};
use rondo_forge::Repository;
use rondo_store as store;
use rondo_store::{
    Conn, Tx,
    delivery::pulls::{self, Wake},
    events::{NewEventRow, OccurrenceKey, own_writes, senders, subscriptions, threads},
};
use serde_json::Value;

use crate::{App, Result, Wakeup};

const LARGEST_PAYLOAD: usize = 1 << 20;
const MOST_IN_A_MINUTE: u64 = 6000;
/// A webhook and a forge's list can differ by this much on when something happened.
const SAME_TIME: SignedDuration = SignedDuration::from_mins(2);

#[derive(Default)]
pub struct NewEvent {
    pub name: String,
    pub payload: Value,
    /// The sender's id for the event, which a repeated delivery has too.
    pub delivery: Option<String>,
    pub facts: EventFacts,
    /// The only person who may see the event, and whose personal loops alone hear it.
    pub private_to: Option<ActorId>,
    /// What has happened, if a webhook, a poll and a run's own write can all report it.
    pub occurrence: Option<Occurrence>,
}

impl NewEvent {
    /// Makes the event of a repository that a connection serves. A forge never sends an event again, so a payload that is
    /// too large is shortened and not refused.
    pub fn of_forge(api: &Repository, repo: String, event: ForgeEvent, delivery: Option<String>) -> Self {
        let mut new = Self {
            name: format!("{}:{}", api.settings().kind, event.kind),
            facts: EventFacts::of_forge(&event, repo, api.counts_pulls_apart()),
            occurrence: Occurrence::of_forge(&event),
            payload: event.payload,
            delivery,
            ..Self::default()
        };
        events::shorten(&mut new.payload, LARGEST_PAYLOAD);
        new
    }
}

/// How an event has come.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arrival {
    Sent,
    /// An admin or Rondo itself sent it, and neither has a rate limit.
    Unlimited,
    Polled,
}

pub async fn post(app: &App, caller: &Caller, event: NewEvent) -> Result<StoredEvent> {
    caller.needs(KeyScope::Fire)?;
    if events::name(&event.name).map_err(|problem| Denied::from(problem.at_key("name")))? != "custom" {
        return Err(
            Denied::invalid("name", "only its own provider may send it", "begin the name with `custom:`").into()
        );
    }
    let arrival = if caller.is_admin { Arrival::Unlimited } else { Arrival::Sent };
    receive(app, caller.project, &caller.name, arrival, event).await
}

/// Takes an event from a source or a connection whose signature has been checked.
pub async fn receive_hook(app: &App, project: ProjectId, sender: &str, event: NewEvent) -> Result<StoredEvent> {
    events::name(&event.name).map_err(|problem| Denied::from(problem.at_key("event")))?;
    receive(app, project, sender, Arrival::Sent, event).await
}

/// Gives the key with which a source signs its events.
pub async fn source_key(app: &App, project: ProjectId, source: &str) -> Result<Option<SigningKey>> {
    let found = store::catalog::entries::find(&mut app.read(), project, CatalogKind::Source, source).await?;
    Ok(found.map(|found| stored_source_key(&found.entry.keys)).transpose().map_err(Denied::Invalid)?)
}

pub async fn list(app: &App, caller: &Caller, page: &Page) -> Result<Listing<StoredEvent>> {
    caller.needs(KeyScope::Read)?;
    Ok(store::events::list(&mut app.read(), caller.into(), page).await?)
}

pub async fn find(app: &App, caller: &Caller, id: EventId) -> Result<StoredEvent> {
    caller.needs(KeyScope::Read)?;
    let mut event = store::events::find(&mut app.read(), caller.into(), id).await?.ok_or(Denied::NotFound("event"))?;
    // Release 0.1.0 stored these tokens.
    event.payload.iter_mut().for_each(events::remove_tokens);
    Ok(event)
}

/// Gives how many events each sender has had refused for their rate.
pub async fn refusals(app: &App, caller: &Caller) -> Result<Vec<(String, u64)>> {
    caller.needs(KeyScope::Read)?;
    Ok(senders::refusals(&mut app.read(), caller.project).await?)
}

async fn receive(
    app: &App,
    project: ProjectId,
    sender: &str,
    arrival: Arrival,
    event: NewEvent,
) -> Result<StoredEvent> {
    let mut tx = app.write(project).await?;
    let stored = save(&mut tx, project, sender, arrival, event, app.now()).await?;
    // A refusal is committed too, because it is counted.
    tx.commit().await?;
    let stored = stored?;
    app.wake(Wakeup::Outside);
    Ok(stored)
}

pub(crate) async fn save(
    tx: &mut Tx,
    project: ProjectId,
    sender: &str,
    arrival: Arrival,
    event: NewEvent,
    now: Timestamp,
) -> Result<Result<StoredEvent, Denied>> {
    let NewEvent { name, mut payload, delivery, mut facts, private_to, occurrence } = event;
    events::remove_tokens(&mut payload);
    let is_polled = arrival == Arrival::Polled;
    let text = payload.to_string();
    if text.len() > LARGEST_PAYLOAD && !is_polled {
        return Ok(Err(Denied::TooLarge("the payload is over 1 MiB".into())));
    }
    let delivery = delivery.map(|id| delivery_key(if is_polled { &facts.repo } else { sender }, &id));
    if let Some(delivery) = &delivery
        && let Some(earlier) = store::events::with_delivery(tx, project, delivery).await?
    {
        tx.require_sync();
        return Ok(Ok(earlier));
    }
    if arrival == Arrival::Sent
        && senders::count_event(tx, project, sender, MOST_IN_A_MINUTE, now).await? > MOST_IN_A_MINUTE
    {
        return Ok(Err(Denied::TooOften(format!("{sender} may send {MOST_IN_A_MINUTE} events in a minute"))));
    }
    let occurrence = occurrence.map(|occurrence| OccurrenceKey::new(&facts.repo, &occurrence));
    if let Some(occurrence) = &occurrence {
        if let Some(twin) =
            store::events::pair(tx, project, occurrence, is_polled, delivery.as_deref(), SAME_TIME).await?
        {
            return Ok(Ok(twin));
        }
        facts.made_by = facts.made_by.or(own_writes::take(tx, project, occurrence, SAME_TIME).await?);
    }

    wake_reconcilers(tx, project, &name, &facts).await?;
    let is_awaited = !facts.is_only_a_hint && is_awaited(tx, project, &name, &facts).await?;
    let row = NewEventRow {
        project,
        name: &name,
        delivery: delivery.as_deref(),
        sent_by: sender,
        payload: &text,
        facts: &facts,
        occurrence: occurrence.as_ref(),
        private_to,
        is_polled,
        is_awaited,
    };
    store::ids::catch_up(tx).await?;
    Ok(Ok(store::events::insert(tx, &row, now).await?))
}

/// Gives the key by which a repeated delivery is known. A webhook's ids are its sender's, and a poll's its repository's.
pub(super) fn delivery_key(scope: &str, id: &str) -> String {
    format!("{scope} {id}")
}

/// Has the follower and the syncer look at once at whatever the event may be about.
async fn wake_reconcilers(tx: &mut Tx, project: ProjectId, name: &str, facts: &EventFacts) -> Result<()> {
    if events::concerns_pull_requests(name) {
        // A check or a push names no pull request, so it may be about any that is open.
        let number = facts.subject.as_ref().and_then(Subject::item).map(|(_, item)| item.number);
        let which = number
            .map_or(Wake::OpenInRepo(project, &facts.repo), |number| Wake::Numbered(project, &facts.repo, number));
        pulls::wake(tx, which).await?;
    }
    if name.ends_with(":push") || name.ends_with(":pull_request.closed") {
        store::loops::repositories::wake(tx, project, Some(&facts.repo)).await?;
    }
    Ok(())
}

async fn is_awaited(db: &mut Conn, project: ProjectId, name: &str, facts: &EventFacts) -> Result<bool> {
    let place = facts.subject.as_ref().and_then(Subject::item).filter(|_| name.ends_with(events::COMMENT_CREATED));
    if let Some((repo, item)) = place
        && !threads::on(db, project, repo, item).await?.is_empty()
    {
        return Ok(true);
    }
    for pattern in events::patterns_of(name).into_iter().rev() {
        if subscriptions::exists(db, project, &facts.repo, &pattern).await? {
            return Ok(true);
        }
    }
    Ok(false)
}
