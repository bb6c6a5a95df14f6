//! What a person can do to one run: cancel it, have its delivery tried again, or offer its patch as a pull request.

use rondo_core::{
    delivery::DeliveryKind,
    identity::access::{Action, Caller, Denied, KeyScope, OPERATORS_ORG},
    ids::RunId,
    loops::Loop,
    outcome::{Ending, Outcome},
    run::RunStatus,
};
use rondo_store as store;
use rondo_store::{Conn, Tx, runs::StoredRun};

use super::destination;
use crate::{
    App, Result,
    base::audit::{self, OPERATOR},
    loops::{find::authorise, status, unfinished},
};

/// Does nothing to a finished run.
pub async fn cancel(app: &App, caller: &Caller, id: RunId) -> Result<()> {
    caller.needs(KeyScope::Write)?;
    let now = app.now();
    let mut tx = app.write(caller.project).await?;
    let (_, mut loop_) = run_and_loop(&mut tx, caller, id).await?;
    unfinished::cancel(&mut tx, &mut loop_, Some(id), &format!("{} cancelled the run", caller.name), now).await?;
    status::update(&mut tx, &mut loop_, now).await?;
    audit::record(&mut tx, caller, "run.cancel", id, now).await?;
    app.commit_and_wake(tx).await
}

/// Tries again the delivery of a finished run that failed or was cut short.
pub async fn redeliver(app: &App, caller: &Caller, id: RunId) -> Result<()> {
    caller.needs(KeyScope::Write)?;
    let mut tx = app.write(caller.project).await?;
    let (run, loop_) = run_and_loop(&mut tx, caller, id).await?;
    if run.progress.accepted.is_none() || run.status != RunStatus::Finished {
        return Err(Denied::Conflict("the run has no delivery that failed or was cut short".into()).into());
    }
    reopen(&mut tx, loop_, run).await?;
    audit::record(&mut tx, caller, "run.redeliver", id, app.now()).await?;
    app.commit_and_wake(tx).await
}

/// Offers a finished run's checked patch as a pull request, whatever its loop was to deliver.
pub async fn deliver(app: &App, caller: &Caller, id: RunId) -> Result<()> {
    caller.needs(KeyScope::Write)?;
    let run = store::runs::find(&mut app.read(), id).await?.ok_or(Denied::NotFound("run"))?;
    authorise(&mut app.read(), caller, run.loop_id, Action::Use).await?;
    offer(app, &run, &caller.org, &caller.name).await
}

/// Does the same for a foreground run, whose lock the caller holds.
pub async fn deliver_in_foreground(app: &App, run: &StoredRun) -> Result<()> {
    offer(app, run, OPERATORS_ORG, OPERATOR).await
}

async fn offer(app: &App, seen: &StoredRun, org: &str, by: &str) -> Result<()> {
    ending_if_offered(seen)?;
    // This may ask a forge, so it comes before the transaction.
    let base = destination::for_pull_request(app, seen).await?;
    let mut tx = app.write(seen.home).await?;
    let mut run = store::runs::find(&mut tx, seen.id).await?.ok_or(Denied::NotFound("run"))?;
    let ending = ending_if_offered(&run)?;
    if run.progress.accepted.replace(ending).is_none() {
        // Only the patch is offered, and no comment or label that was rejected or never accepted with it.
        let made = run.progress.deliveries.iter().filter(|delivery| delivery.request.is_some()).count();
        store::runs::set_requests(&mut tx, run.id, run.requests.iter().take(made).cloned().collect()).await?;
    }
    let definition = run.definition.as_pull_request().map_err(Denied::from)?;
    store::runs::set_destination(&mut tx, run.id, &definition, &base).await?;
    let loop_ = store::loops::load(&mut tx, run.loop_id).await?;
    reopen(&mut tx, loop_, run).await?;
    audit::record_by_name(&mut tx, org, by, "run.deliver", seen.id, app.now()).await?;
    app.commit_and_wake(tx).await
}

/// Gives the ending that a run will have once its patch is offered, or says why that cannot be.
pub fn ending_if_offered(run: &StoredRun) -> Result<Ending, Denied> {
    let pull = run.progress.deliveries.iter().find(|delivery| delivery.kind == DeliveryKind::PullRequest);
    let ending = match (run.status, pull) {
        (RunStatus::Waiting, _) => Err("the run waits for approval; `rondo approve` delivers it".into()),
        (RunStatus::Queued | RunStatus::Running, _) => Err("the run has not finished".into()),
        (RunStatus::Finished, Some(pull)) => Err(format!("the run's patch is already offered in {}", pull.url)),
        (RunStatus::Finished, None) => run.progress.ending_of_checked_patch(&run.definition).map_err(String::from),
    };
    ending.map_err(Denied::Conflict)
}

/// Makes a finished run go on from its delivery. No sandbox starts, so it needs no slot.
async fn reopen(tx: &mut Tx, mut loop_: Loop, run: StoredRun) -> Result<()> {
    if !loop_.state.status.is_live() {
        return Err(Denied::Conflict(format!("the loop is {}; resume it first", loop_.state.status)).into());
    }
    if let Some(later) = superseded_by(tx, &run).await? {
        return Err(Denied::Conflict(format!("the run {later} has gone on with this work; deliver that one")).into());
    }
    // The run is counted again when it finishes.
    if let Some((ending, finished_at)) =
        run.progress.ending.as_ref().zip(run.finished_at).filter(|_| run.home.is_served())
    {
        let outcome = ending.reason.outcome();
        let state = &mut loop_.state;
        state.failures_in_a_row = state.failures_in_a_row.saturating_sub((outcome == Outcome::Failed).into());
        state.finished_runs -= 1;
        store::ledger::daily_counts::add_runs(tx, &loop_, outcome, -1, finished_at).await?;
        store::runs::listings::delete(tx, run.id).await?;
        store::loops::save(tx, &loop_).await?;
    }
    Ok(store::runs::reopen(tx, run.id, &run.progress.deliver_from_artifacts()).await?)
}

/// Gives the latest run that continues this one, unless that ended with no work of its own.
async fn superseded_by(db: &mut Conn, run: &StoredRun) -> Result<Option<RunId>> {
    let Some(later) = store::runs::continued_by(db, run).await? else { return Ok(None) };
    let has_added_nothing = store::runs::find(db, later).await?.is_some_and(|later| {
        later.status == RunStatus::Finished && !later.progress.has_work() && later.continues == Some(run.id)
    });
    Ok((!has_added_nothing).then_some(later))
}

async fn run_and_loop(db: &mut Conn, caller: &Caller, id: RunId) -> Result<(StoredRun, Loop)> {
    let run = store::runs::find(db, id).await?.ok_or(Denied::NotFound("run"))?;
    let loop_ = authorise(db, caller, run.loop_id, Action::Signal).await?;
    Ok((run, loop_))
}
