//! Polls the repositories that loops wait for.

use anyhow::{Error, Result};
use jiff::Timestamp;
use rondo_core::{
    events::{COMMENT_CREATED, EventFacts, ForgeKind},
    ids::ProjectId,
};
use rondo_forge::{Cursor, PolledEvent, Unavailable};
use rondo_store::events::{
    subscriptions, threads,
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

pub(super) async fn poll_due(app: App, jobs: BackgroundJobs) -> Result<Option<Timestamp>> {
    for watch in watches::due(&mut app.read(), app.now()).await? {
        jobs.start(&app, watch.project_id, format!("poll {}", watch.repo), poll(app.clone(), watch));
    }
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
    let mut patterns = subscriptions::patterns(&mut app.read(), watch.project_id, &watch.repo).await?;
    if threads::exist_in(&mut app.read(), watch.project_id, &watch.repo).await? {
        patterns.push(format!("{}:{COMMENT_CREATED}", forge.kind));
    }
    let polled = match api.poll(&mut cursor, watch.began, &patterns.into_iter().collect()).await {
        Ok(polled) => polled,
        Err(error) => {
            watches::schedule(&app.store, &watch, Some(forges::retry_at(&app, &error, forge.poll))).await?;
            return report(&app, watch.project_id, &watch.repo, error).await;
        }
    };
    let event = |PolledEvent { kind, id, payload, moment }| {
        let mut facts = EventFacts::of_forge(&kind, &payload, watch.repo.clone());
        moment.into_iter().for_each(|moment| facts.found_after(moment));
        NewEvent { name: format!("{}:{kind}", forge.kind), delivery: Some(id), payload, facts, private_to: None }
    };
    let events = polled.into_iter().map(event).collect();
    watch.cursor = serde_json::to_value(cursor)?;
    Ok(polling::record(&app, &watch, &format!("connection:{}", saved.name), events).await?)
}

/// Tells a person of an error that will not pass by itself, and then fails with it.
pub(super) async fn report(app: &App, project: ProjectId, repo: &str, error: Error) -> Result<()> {
    if !error.is::<Unavailable>() {
        polling::report_failure(app, project, repo, &format!("{error:#}")).await?;
    }
    Err(error)
}
