//! What a person can do to one run: cancel it, or have its delivery tried again.

use rondo_core::{
    identity::access::{Action, Caller, Denied, KeyScope},
    ids::RunId,
    loops::Loop,
    outcome::Outcome,
    run::progress::{Progress, Step},
};
use rondo_store as store;
use rondo_store::{Conn, runs::StoredRun};

use crate::{
    App, Result,
    base::audit,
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

/// Makes a finished run go on from its delivery. No sandbox starts, so it needs no slot.
pub async fn redeliver(app: &App, caller: &Caller, id: RunId) -> Result<()> {
    caller.needs(KeyScope::Write)?;
    let mut tx = app.write(caller.project).await?;
    let (run, mut loop_) = run_and_loop(&mut tx, caller, id).await?;
    let mut progress = run.progress;
    let ending = progress.ending.take().filter(|_| progress.accepted.is_some());
    let Some((ending, finished_at)) = ending.zip(run.finished_at) else {
        return Err(Denied::Conflict("the run has no delivery that failed or was cut short".into()).into());
    };
    if !loop_.state.status.is_live() {
        return Err(Denied::Conflict(format!("the loop is {}; resume it first", loop_.state.status)).into());
    }

    // The run is counted again when it finishes.
    let outcome = ending.reason.outcome();
    loop_.state.failures_in_a_row = loop_.state.failures_in_a_row.saturating_sub((outcome == Outcome::Failed).into());
    loop_.state.finished_runs -= 1;
    store::ledger::daily_counts::add_runs(&mut tx, &loop_, outcome, -1, finished_at).await?;
    store::runs::reopen(&mut tx, id, &Progress { step: Step::Deliver, waits: 0, is_redelivery: true, ..progress })
        .await?;
    store::loops::save(&mut tx, &loop_).await?;
    audit::record(&mut tx, caller, "run.redeliver", id, app.now()).await?;
    app.commit_and_wake(tx).await
}

async fn run_and_loop(db: &mut Conn, caller: &Caller, id: RunId) -> Result<(StoredRun, Loop)> {
    let run = store::runs::find(db, id).await?.ok_or(Denied::NotFound("run"))?;
    let loop_ = authorise(db, caller, run.loop_id, Action::Signal).await?;
    Ok((run, loop_))
}
