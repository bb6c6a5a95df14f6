//! Looks at the loops' open pull requests: whether they have ended, and what their CI and their reviewers say.
//!
//! It asks the forge for the state of things and trusts no event, which only makes it look sooner.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    definition::{Deliver, Form},
    delivery::pulls::{CheckState, PullSnapshot, PullState},
    events::Trust,
    loops::LoopStatus,
};
use rondo_forge::{Repository, ReviewComment, Unavailable};
use rondo_store as store;
use rondo_store::delivery::pulls::{StoredPull, due, schedule};
use serde_json::{Value, json};

use super::jobs::BackgroundJobs;
use crate::{
    App, Wakeup,
    pulls::{self, Push, claims, follow_up},
    resources::forges::{self, ForgeClient, SELDOM},
};

/// A closed pull request is looked at for this long, in case it is opened again.
const MAY_BE_REOPENED: Duration = Duration::from_hours(7 * 24);
const MOST_LOGS: usize = 4;

pub(super) async fn follow_due(app: App, jobs: BackgroundJobs) -> Result<Option<Timestamp>> {
    for stored in due(&mut app.read(), app.now()).await? {
        jobs.start(&app, stored.home.project(), format!("follow {}", stored.pull.id), follow(app.clone(), stored));
    }
    Ok(None)
}

async fn follow(app: App, stored: StoredPull) -> Result<()> {
    let pull = &stored.pull;
    let client = ForgeClient::find(&app, stored.home.project(), &pull.repo).await?;
    let pause = client.as_ref().map_or(SELDOM, ForgeClient::pause_between_looks);
    let next = match pull.ended_at {
        Some(closed) => Some(app.now() + SELDOM).filter(|next| *next < closed + MAY_BE_REOPENED),
        None => Some(app.now() + pause),
    };
    // The time is set before the look, so that an event which comes during it brings another.
    schedule(&app.store, pull.id, next).await?;
    let Some(client) = client else { return Ok(()) };
    let looked = look(&app, &stored, &client.api).await;
    if let Some(error) = looked.as_ref().err().filter(|_| pull.ended_at.is_none()) {
        schedule(&app.store, pull.id, Some(forges::retry_at(&app, error, Some(pause)))).await?;
        if !error.is::<Unavailable>() {
            follow_up::report_failure(&app, &stored, &format!("{error:#}")).await?;
        }
    }
    // A pull request that has ended makes room for a queued run.
    app.wake(Wakeup::Runs);
    looked
}

async fn look(app: &App, stored: &StoredPull, api: &Repository) -> Result<()> {
    let StoredPull { pull, home, .. } = stored;
    if pull.state == PullState::Opening {
        let Some(found) = api.pull_from(&pull.branch, pull.created_at).await? else {
            return Ok(claims::release(app, *home, pull.id).await?);
        };
        let push = Push { run: pull.run_ids[0], number: found.number, url: &found.url, parent: "" };
        return Ok(pulls::record_push(app, *home, pull.id, push).await?);
    }
    let shown = api.pull(pull.number.unwrap_or_default()).await?;
    if shown.state != PullState::Open || pull.state != PullState::Open {
        return Ok(pulls::record_state(app, *home, pull.id, shown.state).await?);
    }
    let loop_ = store::loops::load(&mut app.read(), pull.loop_id).await?;
    let deliver = &loop_.definition.deliver;
    if loop_.state.status != LoopStatus::Active || deliver.form != Form::PullRequest {
        return Ok(());
    }

    let checks = if deliver.watch_ci { api.checks(&shown.head).await? } else { Vec::new() };
    let reviews = if deliver.fix_reviews { new_reviews(api, shown.number, stored).await? } else { Vec::new() };
    let mut seen = PullSnapshot { head: shown.head, checks, reviews };
    // Logs are large, so they are fetched only if a round is going to read them.
    if stored.followed.clone().respond(&seen, pull.rounds, deliver, app.now()).fix.is_some() {
        add_logs(api, &mut seen, deliver).await;
    }
    Ok(follow_up::respond(app, stored, &seen).await?)
}

/// Gives the id of each review that has not been handled, with what it asks for. Only a writer's review counts, and an
/// approval asks for nothing.
async fn new_reviews(api: &Repository, number: u64, stored: &StoredPull) -> Result<Vec<(u64, Option<Value>)>> {
    let mut new = Vec::new();
    for review in api.reviews(number).await?.into_iter().filter(|review| !stored.followed.reviews.contains(&review.id))
    {
        let mut asked = None;
        if ["changes_requested", "commented"].contains(&review.state.as_str())
            && api.trust(&review.author).await? == Trust::Writer
        {
            let brief = |it: &ReviewComment| json!({"path": it.path, "diff_hunk": it.diff_hunk, "body": it.body});
            let comments: Vec<Value> = api.review_comments(number, &review).await?.iter().map(brief).collect();
            asked =
                Some(json!({"by": review.author, "state": review.state, "body": review.body, "comments": comments}));
        }
        new.push((review.id, asked));
    }
    Ok(new)
}

async fn add_logs(api: &Repository, seen: &mut PullSnapshot, deliver: &Deliver) {
    let failed = seen.checks.iter_mut().filter(|check| check.state == CheckState::Failed && !check.is_gate(deliver));
    for (job, check) in failed.filter_map(|check| Some((check.job?, check))).take(MOST_LOGS) {
        // A log may have expired, or be closed to the credential. The round can still run the tests itself.
        if let Ok(log) = api.job_log(job).await {
            check.output = log;
        }
    }
}
