//! Keeps the record of each pull request in step with its forge.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rondo_core::{
    delivery::pulls::{Pull, PullState, Totals},
    identity::access::{Caller, KeyScope},
    ids::{Home, LoopId, PullId, RunId},
    loops::Loop,
    money::Usd,
    notices::Topic,
    page::{Listing, Page},
};
use rondo_store as store;
use rondo_store::{
    Tx,
    delivery::pulls::{self, StoredPull, Wake},
    events::{
        threads::{self, Thread},
        watches,
    },
    ledger::{
        agent_totals,
        tallies::{self, Periods},
    },
};

use crate::{App, Result, loops, notices::outbox};

/// Where a run's commit has arrived.
pub struct Push<'a> {
    pub run: RunId,
    pub number: u64,
    pub url: &'a str,
    /// The commit that the run's own is on top of.
    pub parent: &'a str,
}

/// Records that the forge has a run's commit. Recording it again does nothing more.
pub async fn record_push(app: &App, home: Home, id: PullId, push: Push<'_>) -> Result<()> {
    let mut tx = app.write(home).await?;
    let mut stored = pulls::load(&mut tx, id).await?;
    let pull = &mut stored.pull;
    if pull.state == PullState::Opening {
        pull.state = PullState::Open;
        pull.number = Some(push.number);
        pull.url = Some(push.url.to_owned());
        notify(&mut tx, pull, Topic::PullRequestOpened, "", app.now()).await?;
    } else if !pull.run_ids.contains(&push.run) {
        pull.run_ids.push(push.run);
        stored.followed.superseded = push.parent.to_owned();
    }
    if let Home::Served(project_id) = home {
        let Pull { repo, loop_id, .. } = stored.pull.clone();
        let thread = Thread {
            project_id,
            repo,
            number: push.number,
            is_pull: true,
            loop_id,
            run_id: push.run,
            is_own_pull: true,
        };
        loops::subscriptions::listen_to(&mut tx, &thread, app.now()).await?;
    }
    save(&mut tx, &stored).await?;
    Ok(tx.commit().await?)
}

/// Records that a pull request is merged, closed or open again. `why` goes into the notice of one that is closed.
pub async fn record_state(app: &App, home: Home, id: PullId, state: PullState, why: &str) -> Result<()> {
    let now = app.now();
    let mut tx = app.write(home).await?;
    let mut stored = pulls::load(&mut tx, id).await?;
    if std::mem::replace(&mut stored.pull.state, state) != state {
        stored.pull.ended_at = (state != PullState::Open).then_some(now);
        for run in &stored.pull.run_ids {
            store::runs::listings::clear_todo(&mut tx, *run).await?;
        }
        match state {
            PullState::Merged => {
                let loop_ = store::loops::load(&mut tx, stored.pull.loop_id).await?;
                store::ledger::daily_counts::add_merge(&mut tx, &loop_, now).await?;
                credit_merge(&mut tx, &stored.pull).await?;
                notify(&mut tx, &stored.pull, Topic::PullRequestMerged, "", now).await?;
            }
            PullState::Closed => notify(&mut tx, &stored.pull, Topic::PullRequestClosed, why, now).await?,
            PullState::Open | PullState::Opening => {}
        }
    }
    save(&mut tx, &stored).await?;
    Ok(tx.commit().await?)
}

/// Records that a pull request's repository has moved to the address that its loop now names, so that the loop's runs
/// go on adding to it.
pub(crate) async fn record_move(app: &App, known: &StoredPull, repo: &str, url: &str) -> Result<()> {
    let mut tx = app.write(known.home).await?;
    let pull = pulls::load(&mut tx, known.pull.id).await?.pull;
    threads::move_to(&mut tx, pull.loop_id, &pull.repo, repo).await?;
    watches::insert(&mut tx, known.home.project(), repo).await?;
    watches::delete_if_unused(&mut tx, known.home.project(), &pull.repo).await?;
    pulls::move_to(&mut tx, Pull { url: Some(url.to_owned()), ..pull }, repo).await?;
    Ok(tx.commit().await?)
}

/// Gives back the round that a run has not used, because its reason had gone before its agent started.
pub(crate) async fn refund_round(tx: &mut Tx, loop_id: LoopId, repo: &str, number: u64) -> Result<()> {
    let open = pulls::open_in(tx, loop_id, repo).await?;
    let Some(mut stored) = open.into_iter().find(|stored| stored.pull.number == Some(number)) else { return Ok(()) };
    stored.pull.rounds = stored.pull.rounds.saturating_sub(1);
    stored.followed.forget_round();
    save(tx, &stored).await
}

/// Counts a merge once for each agent whose work the pull request holds.
async fn credit_merge(tx: &mut Tx, pull: &Pull) -> Result<()> {
    let mut winners = BTreeSet::new();
    for run in &pull.run_ids {
        let shares = agent_totals::shares_of(tx, *run).await?.into_iter();
        winners.extend(shares.filter(|share| share.has_won).map(|share| (share.agent, share.model)));
    }
    for (agent, model) in winners {
        agent_totals::count_merge(tx, pull.loop_id, &agent, model.as_deref()).await?;
    }
    Ok(())
}

pub async fn list(app: &App, caller: &Caller, loop_id: LoopId, page: &Page) -> Result<(Listing<Pull>, Totals)> {
    let loop_ = loops::find(app, caller, loop_id).await?;
    let db = &mut app.read();
    let counts = pulls::count_by_state(db, loop_id).await?;
    let count = |wanted| counts.iter().find(|(state, _)| *state == wanted).map_or(0, |(_, count)| *count);
    let spent = tallies::read(db, &Periods::of_loop(&loop_, app.now())).await?.total.used.usd;
    let usd = (!store::ledger::calls::has_unpriced(db, loop_id).await?).then_some(spent);
    let merged = count(PullState::Merged);
    let usd_per_merged = usd.and_then(|usd| usd.0.checked_div(merged)).map(Usd);
    let totals = Totals { open: count(PullState::Open), merged, closed: count(PullState::Closed), usd, usd_per_merged };
    Ok((pulls::list(db, loop_id, page).await?, totals))
}

/// Lists the open pull requests of all loops that the caller may see.
pub async fn list_open(app: &App, caller: &Caller, page: &Page) -> Result<Listing<Pull>> {
    caller.needs(KeyScope::Read)?;
    Ok(pulls::list_open(&mut app.read(), caller.into(), page).await?)
}

/// Has the follower look at what may have waited for a finished run, and at what the run claimed, which the forge may
/// have opened without its answer being heard. Nothing follows a foreground run, so its claims are given up.
pub(crate) async fn after_run(tx: &mut Tx, loop_: &Loop, run: RunId, pr_group: &str) -> Result<()> {
    match loop_.home {
        Home::Foreground => pulls::delete_unopened_of_run(tx, loop_.id, run).await?,
        Home::Served(_) => pulls::wake(tx, Wake::LiveInGroup(loop_.id, pr_group)).await?,
    }
    Ok(())
}

pub(super) async fn save(tx: &mut Tx, stored: &StoredPull) -> Result<()> {
    Ok(pulls::update(tx, stored, stored.home.is_served() && stored.pull.state != PullState::Merged).await?)
}

pub(super) async fn notify(tx: &mut Tx, pull: &Pull, topic: Topic, words: &str, now: Timestamp) -> Result<()> {
    let text = format!("{}\n{}\n{words}", pull.url.as_deref().unwrap_or_default(), pull.title);
    outbox::notify(tx, pull.loop_id, topic, pull.run_ids.last().copied(), text, now).await
}
