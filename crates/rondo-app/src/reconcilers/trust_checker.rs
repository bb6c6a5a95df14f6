//! Asks forges what an event's payload does not say: whose code it is about, and whether its sender may write there.

use std::collections::HashMap;

use anyhow::{Error, Result};
use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    events::{EventFacts, Subject, Trust},
    ids::ProjectId,
};
use rondo_forge::{CommitOrigin, Repository};
use rondo_store::{self as store, events::UncheckedEvent};

use super::{jobs::BackgroundJobs, poller::report};
use crate::{
    App,
    resources::forges::{self, ForgeClient},
};

/// After this long, an event whose sender cannot be asked about is refused, and so at last leaves a record.
const LONGEST_VETTING: SignedDuration = SignedDuration::from_hours(7 * 24);

/// What one repository's forge has answered so far.
#[derive(Default)]
struct Answers {
    trust: HashMap<String, Trust>,
    origins: HashMap<String, CommitOrigin>,
}

pub(super) async fn check_due(app: App, jobs: BackgroundJobs) -> Result<Option<Timestamp>> {
    let mut by_repo = HashMap::<(ProjectId, String), Vec<UncheckedEvent>>::new();
    for event in store::events::due_for_trust_check(&mut app.read(), app.now()).await? {
        by_repo.entry((event.project_id, event.facts.repo.clone())).or_default().push(event);
    }
    for ((project, repo), events) in by_repo {
        jobs.start(&app, project, format!("check senders {repo}"), check(app.clone(), events));
    }
    Ok(None)
}

/// Takes events of one repository. While its forge gives no answer, they all wait.
async fn check(app: App, events: Vec<UncheckedEvent>) -> Result<()> {
    let project = events[0].project_id;
    let repo = &events[0].facts.repo;
    let client = ForgeClient::find(&app, project, repo).await?;
    let mut answers = Answers::default();
    let mut failure: Option<Error> = None;
    for event in &events {
        let mut facts = event.facts.clone();
        if let Some(client) = client.as_ref().filter(|_| failure.is_none()) {
            failure = complete(&mut facts, &client.api, &mut answers).await.err();
        }
        let mut again_at = None;
        match (&client, &failure) {
            (Some(_), None) => {}
            (Some(client), Some(error)) if app.now().duration_since(event.created_at) < LONGEST_VETTING => {
                again_at = Some(forges::retry_at(&app, error, client.api.forge().poll));
            }
            (Some(_), Some(error)) => facts.trust = Trust::Unknown(format!("{error:#}")),
            (None, _) => facts.trust = Trust::Unknown("its connection is gone".into()),
        }
        store::events::record_trust(&app.store, event.id, &facts, again_at).await?;
    }
    match failure {
        Some(error) => report(&app, project, repo, error).await,
        None => Ok(()),
    }
}

async fn complete(facts: &mut EventFacts, api: &Repository, answers: &mut Answers) -> Result<()> {
    if let Some(Subject::Commit { commit, .. }) = facts.subject.clone().filter(|_| facts.may_be_of_a_fork) {
        if !answers.origins.contains_key(&commit) {
            answers.origins.insert(commit.clone(), api.origin_of(&commit).await?);
        }
        match &answers.origins[&commit] {
            CommitOrigin::Own => {}
            CommitOrigin::Fork(owner) => facts.count_as_sent_by(owner),
            CommitOrigin::Unknown => {
                facts.trust = Trust::Unknown("no branch or open pull request has its commit".into())
            }
        }
    }
    if let Some((Subject::Pull { number, fork_commit, .. }, moment)) = facts.subject.as_mut().zip(facts.acted) {
        *fork_commit = api.head_at(*number, moment).await?;
    }
    if !facts.mentions.is_empty() {
        facts.account = api.login().await?;
    }
    if facts.trust == Trust::Unasked {
        if !answers.trust.contains_key(&facts.sender) {
            answers.trust.insert(facts.sender.clone(), api.trust(&facts.sender).await?);
        }
        facts.trust = answers.trust[&facts.sender].clone();
    }
    Ok(())
}
