//! A person's commands to a loop: pause, resume, drain, stop and archive.

use std::time::Duration;

use jiff::Timestamp;
use rondo_core::{
    identity::access::{Action, Caller, Denied, KeyScope},
    ids::LoopId,
    loops::{Loop, LoopCommand, LoopStatus},
    outcome::Reason,
    text,
};
use rondo_store as store;
use rondo_store::{
    Tx,
    delivery::pulls::{self, Wake},
    runs::queue,
};

use super::{find::authorise, status, subscriptions, unfinished};
use crate::{App, Result, Wakeup, base::audit, resources::bundles};

/// How long a stop waits for its proof before it answers without.
const RECEIPT_TIME: Duration = Duration::from_mins(1);
/// How often it looks meanwhile, in case a wake-up from another server has been lost.
const RECEIPT_POLL: Duration = Duration::from_secs(1);

/// A stop fences the triggers, empties the queue and marks the running runs, all in this one transaction.
pub async fn command(
    app: &App,
    caller: &Caller,
    id: LoopId,
    command: LoopCommand,
    why: Option<String>,
) -> Result<Loop> {
    caller.needs(KeyScope::Write)?;
    let why = why.map(|why| text::one_line(&why, 500));
    let action = if command == LoopCommand::Archive { Action::Archive } else { Action::Signal };
    let mut tx = app.write(caller.project).await?;
    let mut loop_ = authorise(&mut tx, caller, id, action).await?;
    if command == LoopCommand::Archive && loop_.state.declared.is_some() && !loop_.state.is_archived() {
        loop_.state.check_editable()?;
    }
    apply(&mut tx, caller, &mut loop_, command, why, app.now()).await?;
    app.commit_and_wake(tx).await?;
    if loop_.state.is_archived() {
        app.wake(Wakeup::Archived);
    }
    Ok(loop_)
}

/// After a stop, it returns once the loop's runs have ended. If that takes too long, or a worker is lost, the receipt
/// is not `confirmed`.
pub async fn command_and_wait(
    app: &App,
    caller: &Caller,
    id: LoopId,
    given: LoopCommand,
    why: Option<String>,
) -> Result<Loop> {
    let mut changes = app.wakeups.sender(Wakeup::Runs).subscribe();
    let mut loop_ = command(app, caller, id, given, why).await?;
    let deadline = tokio::time::Instant::now() + RECEIPT_TIME;
    let is_under_way = |loop_: &Loop| {
        let can_be_proved = loop_.state.receipt.iter().all(|receipt| receipt.unreachable_workers.is_empty());
        loop_.state.status == LoopStatus::Stopping && can_be_proved
    };
    while is_under_way(&loop_) && tokio::time::Instant::now() < deadline {
        let _ = tokio::time::timeout(RECEIPT_POLL, changes.changed()).await;
        loop_ = store::loops::load(&mut app.read(), id).await?;
    }
    Ok(loop_)
}

/// Records that a person has seen a loop's missed slots or refused fires.
pub async fn dismiss_trouble(app: &App, caller: &Caller, id: LoopId) -> Result<()> {
    caller.needs(KeyScope::Write)?;
    let mut tx = app.write(caller.project).await?;
    let mut loop_ = authorise(&mut tx, caller, id, Action::Signal).await?;
    loop_.dismiss_trouble();
    status::update(&mut tx, &mut loop_, app.now()).await?;
    audit::record(&mut tx, caller, "loop.dismiss", id, app.now()).await?;
    Ok(tx.commit().await?)
}

/// Archives a loop, and lets its runs finish.
pub async fn retire(app: &App, caller: &Caller, id: LoopId) -> Result<()> {
    caller.needs(KeyScope::Write)?;
    let now = app.now();
    let mut tx = app.write(caller.project).await?;
    let mut loop_ = authorise(&mut tx, caller, id, Action::Archive).await?;
    if loop_.state.is_archived() {
        return Err(Denied::NotFound("loop").into());
    }
    loop_.state.check_editable()?;
    apply_retirement(&mut tx, &mut loop_, &caller.name, "it has been deleted".into(), now).await?;
    audit::record(&mut tx, caller, "loop.archive", id, now).await?;
    app.commit_and_wake(tx).await?;
    app.wake(Wakeup::Archived);
    bundles::remove_unused(app, caller.project).await
}

pub(super) async fn apply(
    tx: &mut Tx,
    caller: &Caller,
    loop_: &mut Loop,
    command: LoopCommand,
    why: Option<String>,
    now: Timestamp,
) -> Result<()> {
    let runs = queue::unfinished(tx, loop_.id).await?;
    loop_.apply_command(command, &caller.name, why, runs, now)?;
    if loop_.state.status == LoopStatus::Stopping {
        let ending = Reason::Cancelled.because(format!("{} stopped the loop", caller.name));
        unfinished::halt_running(tx, loop_.id, None, &ending).await?;
    }
    match command {
        LoopCommand::Archive => subscriptions::update(tx, loop_, now).await?,
        LoopCommand::Resume => pulls::wake(tx, Wake::OpenOfLoop(loop_.id)).await?,
        LoopCommand::Drain => queue::shorten_debounce(tx, loop_.id, now).await?,
        LoopCommand::Pause | LoopCommand::Stop => {}
    }
    status::update(tx, loop_, now).await?;
    audit::record(tx, caller, &format!("loop.{command}"), loop_.id, now).await
}

pub(crate) async fn apply_retirement(
    tx: &mut Tx,
    loop_: &mut Loop,
    by: &str,
    why: String,
    now: Timestamp,
) -> Result<()> {
    loop_.retire(by, why, now);
    subscriptions::update(tx, loop_, now).await?;
    status::update(tx, loop_, now).await
}
