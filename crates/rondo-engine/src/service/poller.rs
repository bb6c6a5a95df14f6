//! Polls the repositories that loops wait for, and asks their forges who may write.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Error, Result};
use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    definition::ForgeKind,
    events::{Facts, Trust},
    ids::ProjectId,
};
use rondo_forge::{Cursor, Polled, Unavailable};
use rondo_store::{NewEvent, Unvetted, Watch};

use super::{Service, errands::pause};

/// After this, an event whose sender cannot be asked about is refused, and so at last leaves a record.
const LONGEST_VETTING: SignedDuration = SignedDuration::from_hours(7 * 24);

pub(super) async fn poll_due(service: Arc<Service>) -> Result<Option<Timestamp>> {
    for watch in service.store().due_watches(service.now()).await? {
        service.run_errand(format!("poll {} {}", watch.project.0, watch.repo), poll(service.clone(), watch));
    }
    Ok(None)
}

pub(super) async fn vet_senders(service: Arc<Service>) -> Result<Option<Timestamp>> {
    let mut by_repo = HashMap::<String, Vec<Unvetted>>::new();
    for event in service.store().unvetted(service.now()).await? {
        by_repo.entry(format!("vet {} {}", event.project.0, event.facts.repo)).or_default().push(event);
    }
    by_repo.into_iter().for_each(|(name, events)| service.run_errand(name, vet(service.clone(), events)));
    Ok(None)
}

async fn poll(service: Arc<Service>, mut watch: Watch) -> Result<()> {
    let store = service.store();
    let Some(saved) = store.forge_for(watch.project, &watch.repo).await? else {
        return store.watch_again_at(&watch, None).await;
    };
    let api = service.engine.reach_by(&saved, &watch.repo).api;
    let forge = &saved.connection;
    store.watch_again_at(&watch, forge.poll.map(|poll| service.now() + poll)).await?;
    // Gitea is still asked after a webhook that is only a hint.
    if forge.poll.is_none() && forge.kind == ForgeKind::Github {
        return Ok(());
    }
    let mut cursor: Cursor = serde_json::from_value(watch.cursor.take())?;
    let polled = match api.poll(&mut cursor, watch.began, &store.awaited(&watch).await?).await {
        Ok(polled) => polled,
        Err(error) => {
            store.watch_again_at(&watch, Some(service.after_failure(&error, pause(forge.poll)))).await?;
            return Err(report(&service, watch.project, &watch.repo, error).await);
        }
    };
    let event = |Polled { kind, id, payload }| NewEvent {
        facts: Facts::of_forge(&kind, &payload, watch.repo.clone()),
        name: format!("{}:{kind}", forge.kind),
        delivery: Some(id),
        payload,
    };
    let events = polled.into_iter().map(event).collect();
    watch.cursor = serde_json::to_value(cursor)?;
    store.record_poll(&watch, &format!("connection:{}", saved.name), events, service.now()).await
}

/// Takes events of one repository. While its forge gives no answer, they all wait.
async fn vet(service: Arc<Service>, events: Vec<Unvetted>) -> Result<()> {
    let store = service.store();
    let project = events[0].project;
    let repo = &events[0].facts.repo;
    let reach = service.engine.reach(project, repo).await?;
    let mut known = HashMap::<&str, Trust>::new();
    let mut failure: Option<Error> = None;
    for event in &events {
        let sender = event.facts.sender.as_str();
        if let Some(reach) = reach.as_ref().filter(|_| failure.is_none() && !known.contains_key(sender)) {
            failure = reach.api.trust(sender).await.map(|trust| known.insert(sender, trust)).err();
        }
        let trust = match (known.get(sender), &failure) {
            (Some(trust), _) => Ok(trust.clone()),
            (None, Some(error)) if service.now().duration_since(event.created_at) < LONGEST_VETTING => {
                Err(service.after_failure(error, pause(reach.as_ref().and_then(|reach| reach.api.forge().poll))))
            }
            (None, Some(error)) => Ok(Trust::Unknown(format!("{error:#}"))),
            (None, None) => Ok(Trust::Unknown("its connection is gone".into())),
        };
        store.record_trust(event, trust).await?;
    }
    match failure {
        Some(error) => Err(report(&service, project, repo, error).await),
        None => Ok(()),
    }
}

/// What will not pass by itself needs a person.
async fn report(service: &Service, project: ProjectId, repo: &str, error: Error) -> Error {
    if error.is::<Unavailable>() {
        return error;
    }
    service
        .store()
        .report_broken_watch(project, repo, &format!("{error:#}"), service.now())
        .await
        .err()
        .unwrap_or(error)
}
