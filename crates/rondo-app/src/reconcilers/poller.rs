//! Polls the repositories that loops wait for, and asks their forges whether an event's sender may write there.

use std::collections::HashMap;

use anyhow::{Error, Result};
use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    events::{EventFacts, ForgeKind, Trust},
    ids::ProjectId,
};
use rondo_forge::{Cursor, PolledEvent, Unavailable};
use rondo_store as store;
use rondo_store::events::{
    UncheckedEvent, subscriptions,
    watches::{self, Watch},
};

use super::jobs::BackgroundJobs;
use crate::{
    App,
    events::{NewEvent, polling},
    resources::{
        connections,
        forges::{self, ForgeClient},
    },
};

/// After this long, an event whose sender cannot be asked about is refused, and so at last leaves a record.
const LONGEST_VETTING: SignedDuration = SignedDuration::from_hours(7 * 24);

pub(super) async fn poll_due(app: App, jobs: BackgroundJobs) -> Result<Option<Timestamp>> {
    for watch in watches::due(&mut app.read(), app.now()).await? {
        jobs.start(&app, format!("poll {} {}", watch.project_id, watch.repo), poll(app.clone(), watch));
    }
    Ok(None)
}

pub(super) async fn check_senders(app: App, jobs: BackgroundJobs) -> Result<Option<Timestamp>> {
    let mut by_repo = HashMap::<String, Vec<UncheckedEvent>>::new();
    for event in store::events::due_for_trust_check(&mut app.read(), app.now()).await? {
        by_repo.entry(format!("check senders {} {}", event.project_id, event.facts.repo)).or_default().push(event);
    }
    by_repo.into_iter().for_each(|(name, events)| jobs.start(&app, name, check_trust(app.clone(), events)));
    Ok(None)
}

async fn poll(app: App, mut watch: Watch) -> Result<()> {
    let Some(saved) = connections::for_repo(&app, watch.project_id, &watch.repo).await? else {
        return Ok(watches::schedule(&app.store, &watch, None).await?);
    };
    let api = ForgeClient::new(&app, &saved, &watch.repo).api;
    let forge = &saved.connection;
    // The time is set before the look, so that a hint which comes during it brings another.
    watches::schedule(&app.store, &watch, forge.poll.map(|poll| app.now() + poll)).await?;
    // Gitea is still asked after a webhook that is only a hint.
    if forge.poll.is_none() && forge.kind == ForgeKind::Github {
        return Ok(());
    }

    let mut cursor: Cursor = serde_json::from_value(watch.cursor.take())?;
    let patterns = subscriptions::patterns(&mut app.read(), watch.project_id, &watch.repo).await?.into_iter().collect();
    let polled = match api.poll(&mut cursor, watch.began, &patterns).await {
        Ok(polled) => polled,
        Err(error) => {
            watches::schedule(&app.store, &watch, Some(forges::retry_at(&app, &error, forge.poll))).await?;
            return report(&app, watch.project_id, &watch.repo, error).await;
        }
    };
    let event = |PolledEvent { kind, id, payload }| NewEvent {
        facts: EventFacts::of_forge(&kind, &payload, watch.repo.clone()),
        name: format!("{}:{kind}", forge.kind),
        delivery: Some(id),
        payload,
    };
    let events = polled.into_iter().map(event).collect();
    watch.cursor = serde_json::to_value(cursor)?;
    Ok(polling::record(&app, &watch, &format!("connection:{}", saved.name), events).await?)
}

/// Takes events of one repository. While its forge gives no answer, they all wait.
async fn check_trust(app: App, events: Vec<UncheckedEvent>) -> Result<()> {
    let project = events[0].project_id;
    let repo = &events[0].facts.repo;
    let client = ForgeClient::find(&app, project, repo).await?;
    let mut known = HashMap::<&str, Trust>::new();
    let mut failure: Option<Error> = None;
    for event in &events {
        let sender = event.facts.sender.as_str();
        if let Some(client) = client.as_ref().filter(|_| failure.is_none() && !known.contains_key(sender)) {
            failure = client.api.trust(sender).await.map(|trust| known.insert(sender, trust)).err();
        }
        let (trust, again_at) = match (known.get(sender), &failure) {
            (Some(trust), _) => (trust.clone(), None),
            (None, Some(error)) if app.now().duration_since(event.created_at) < LONGEST_VETTING => {
                let poll = client.as_ref().and_then(|client| client.api.forge().poll);
                (Trust::Unasked, Some(forges::retry_at(&app, error, poll)))
            }
            (None, Some(error)) => (Trust::Unknown(format!("{error:#}")), None),
            (None, None) => (Trust::Unknown("its connection is gone".into()), None),
        };
        store::events::record_trust(&app.store, event.id, &EventFacts { trust, ..event.facts.clone() }, again_at)
            .await?;
    }
    match failure {
        Some(error) => report(&app, project, repo, error).await,
        None => Ok(()),
    }
}

/// Tells a person of an error that will not pass by itself, and then fails with it.
async fn report(app: &App, project: ProjectId, repo: &str, error: Error) -> Result<()> {
    if !error.is::<Unavailable>() {
        polling::report_failure(app, project, repo, &format!("{error:#}")).await?;
    }
    Err(error)
}
