//! Looks at the loops' open pull requests: whether they have ended, and what their CI and their reviewers say.
//!
//! It asks the forge for the state of things and trusts no event, which only makes it look sooner.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    definition::{Deliver, Form},
    events::Trust,
    loops::LoopStatus,
    pulls::{CheckState, PullState, Sighting},
};
use rondo_forge::Repository;
use rondo_store::StoredPull;
use serde_json::{Value, json};

use super::{Service, errands::pause};

/// For a connection that does not poll, in case a webhook is lost.
pub(super) const SELDOM: Duration = Duration::from_mins(15);
const MAY_BE_REOPENED: Duration = Duration::from_hours(7 * 24);
const MOST_LOGS: usize = 4;

pub(super) async fn follow_due(service: Arc<Service>) -> Result<Option<Timestamp>> {
    for stored in service.store().due_pulls(service.now()).await? {
        service.run_errand(format!("follow {}", stored.pull.id), follow(service.clone(), stored));
    }
    Ok(None)
}

async fn follow(service: Arc<Service>, stored: StoredPull) -> Result<()> {
    let store = service.store();
    let reach = service.engine.reach(stored.project, &stored.pull.repo).await?;
    let poll = reach.as_ref().and_then(|reach| reach.api.forge().poll);
    let next = match stored.pull.ended_at {
        Some(closed) => Some(service.now() + SELDOM).filter(|next| *next < closed + MAY_BE_REOPENED),
        None => Some(service.now() + poll.unwrap_or(SELDOM)),
    };
    store.look_again_at(&stored, next).await?;
    let Some(reach) = reach else { return Ok(()) };
    let looked = look(&service, &stored, &reach.api).await;
    if let Some(error) = looked.as_ref().err().filter(|_| stored.pull.ended_at.is_none()) {
        store.look_again_at(&stored, Some(service.after_failure(error, pause(poll)))).await?;
        if !error.is::<rondo_forge::Unavailable>() {
            store.report_unfollowable(&stored, &format!("{error:#}"), service.now()).await?;
        }
    }
    service.nudging(looked)
}

async fn look(service: &Service, stored: &StoredPull, api: &Repository) -> Result<()> {
    let store = service.store();
    let pull = &stored.pull;
    if pull.state == PullState::Opening {
        return match api.pull_from(&pull.branch, pull.created_at).await? {
            Some(found) => {
                store.record_push(pull.id, pull.run_ids[0], (found.number, &found.url), "", service.now()).await
            }
            None => store.release_claim(pull.id).await,
        };
    }
    let shown = api.pull(pull.number.unwrap_or_default()).await?;
    if shown.state != PullState::Open || pull.state != PullState::Open {
        return store.record_pull_state(pull.id, shown.state, service.now()).await;
    }
    let of = store.stored_loop(pull.loop_id).await?;
    let deliver = &of.definition.deliver;
    if of.state.status != LoopStatus::Active || deliver.form != Form::PullRequest {
        return Ok(());
    }
    let checks = if deliver.watch_ci { api.checks(&shown.head).await? } else { Vec::new() };
    let reviews = if deliver.fix_reviews { new_reviews(api, shown.number, stored).await? } else { Vec::new() };
    let mut seen = Sighting { head: shown.head, checks, reviews };
    if stored.followed.clone().respond(&seen, pull.rounds, deliver, service.now()).fix.is_some() {
        add_logs(api, &mut seen, deliver).await;
    }
    store.follow_up(stored, &seen, &service.room(), service.now()).await
}

/// Only a writer's review counts, and an approval asks for nothing.
async fn new_reviews(api: &Repository, number: u64, stored: &StoredPull) -> Result<Vec<(u64, Option<Value>)>> {
    let mut new = Vec::new();
    for review in api.reviews(number).await? {
        let Some(id) = review["id"].as_u64().filter(|id| !stored.followed.reviews.contains(id)) else { continue };
        let by = review["user"]["login"].as_str().unwrap_or_default();
        let state = &review["state"];
        let mut asked = None;
        if (state == "changes_requested" || state == "commented") && api.trust(by).await? == Trust::Writer {
            let brief = |it: &Value| json!({"path": it["path"], "diff_hunk": it["diff_hunk"], "body": it["body"]});
            let comments: Vec<Value> = api.review_comments(number, &review).await?.iter().map(brief).collect();
            asked = Some(json!({"by": by, "state": state, "body": review["body"], "comments": comments}));
        }
        new.push((id, asked));
    }
    Ok(new)
}

async fn add_logs(api: &Repository, seen: &mut Sighting, deliver: &Deliver) {
    let failed = seen.checks.iter_mut().filter(|check| check.state == CheckState::Failed && !check.is_gate(deliver));
    for (job, check) in failed.filter_map(|check| Some((check.job?, check))).take(MOST_LOGS) {
        // A log may have expired, or be closed to the credential. The round can still run the tests itself.
        if let Ok(log) = api.job_log(job).await {
            check.output = log;
        }
    }
}
