//! Asks forges what an event's payload does not say: whose code it is about, and whether its sender may write there.
//!
//! It is only asked about an event for which some loop's fire depends on the answer.

use std::collections::HashMap;

use anyhow::{Error, Result};
use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    events::{EventFacts, Subject, Trust},
    ids::ProjectId,
};
use rondo_forge::{CommitOrigin, Repository, Unavailable};
use rondo_store::{self as store, events::UncheckedEvent};

use super::jobs::BackgroundJobs;
use crate::{
    App, Wakeup,
    events::polling,
    resources::forges::{self, ForgeClient},
};

/// The name under which a fault of these look-ups is known, among those of a repository's sources.
pub(super) const SENDERS: &str = "senders";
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

/// Takes events of one repository. After a failure, the forge is asked only what may still let a loop be fired.
async fn check(app: App, events: Vec<UncheckedEvent>) -> Result<()> {
    let project = events[0].project_id;
    let repo = &events[0].facts.repo;
    let client = ForgeClient::find(&app, project, repo).await?;
    let mut answers = Answers::default();
    let mut failure: Option<Error> = None;
    for event in &events {
        let mut facts = event.facts.clone();
        let mut again_at = None;
        match &client {
            None => facts.give_up("its connection is gone".into()),
            Some(client) => {
                let is_worth_asking =
                    failure.as_ref().is_none_or(|it| !it.is::<Unavailable>() && facts.lacks_its_commit());
                let has_failed = !is_worth_asking
                    || complete(&mut facts, &client.api, &mut answers)
                        .await
                        .map_err(|error| failure = Some(error))
                        .is_err();
                match failure.as_ref().filter(|_| has_failed) {
                    Some(error) if app.now().duration_since(event.created_at) < LONGEST_VETTING => {
                        again_at = Some(forges::retry_at(&app, error, client.api.settings().poll));
                    }
                    Some(error) => facts.give_up(format!("{error:#}")),
                    None => {}
                }
            }
        }
        // The scope is that of the fan-out, which must not write its own place over this.
        let mut tx = app.write(project).await?;
        if facts != event.facts || again_at.is_none() {
            store::events::record_answers(&mut tx, event.id, &EventFacts { is_looked_up: true, ..facts }).await?;
        }
        store::events::ask_again_at(&mut tx, event.id, again_at).await?;
        tx.commit().await?;
    }
    app.wake(Wakeup::Outside);
    let Some(error) = failure else {
        return Ok(polling::forget_faults(&app, project, repo, |it| it == SENDERS).await?);
    };
    if !error.is::<Unavailable>() {
        let text = format!("The events of {repo} whose sender must be a writer are held up: {error:#}");
        polling::report_fault(&app, project, repo, SENDERS, &text).await?;
    }
    Err(error)
}

async fn complete(facts: &mut EventFacts, api: &Repository, answers: &mut Answers) -> Result<()> {
    if let Some(Subject::Commit { commit, .. }) = facts.subject.clone().filter(|_| facts.may_be_of_a_fork) {
        if !answers.origins.contains_key(&commit) {
            answers.origins.insert(commit.clone(), api.origin_of(&commit).await?);
        }
        match &answers.origins[&commit] {
            CommitOrigin::Own { branch } => facts.ci_branch.clone_from(branch),
            CommitOrigin::Fork(owner) => facts.count_as_sent_by(owner),
            CommitOrigin::Unknown => {
                facts.trust = Trust::Unknown("no branch or open pull request has its commit".into())
            }
        }
    }
    facts.may_be_of_a_fork = false;
    if let Some((Subject::Pull { number, fork_commit, .. }, moment)) = facts.subject.as_mut().zip(facts.acted) {
        *fork_commit = api.head_at(*number, moment).await?;
    }
    facts.acted = None;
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
