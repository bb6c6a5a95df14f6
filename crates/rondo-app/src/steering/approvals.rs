//! Decides about a result that waits for approval, and reminds of and expires those about which nobody decides.

use jiff::Timestamp;
use rondo_core::{
    identity::access::{Caller, Denied},
    ids::RunId,
    loops::Loop,
    notices::Topic,
    outcome::Reason,
    run::{RunStatus, approval::Approval, message, progress::Progress},
};
use rondo_store as store;
use rondo_store::{
    Tx,
    runs::{StoredRun, waiting},
};

use super::{messages, person::Person};
use crate::{
    App, Result,
    loops::{status, unfinished},
};

/// What a person says about a result that waits.
#[derive(Clone, Copy)]
pub struct Decision<'a> {
    pub is_approved: bool,
    /// With a rejection, this is a message that sends the run back to its agent. A blank text is none.
    pub text: Option<&'a str>,
    /// The digest of the result that the person has seen, if they name it.
    pub digest: Option<&'a str>,
}

pub async fn decide(app: &App, caller: &Caller, id: RunId, decision: Decision<'_>) -> Result<()> {
    let now = app.now();
    let mut tx = app.write_in_order(caller.project).await?;
    let (person, run, mut loop_) = Person::authorise(&mut tx, caller, id).await?;
    apply(app, &mut tx, &mut loop_, &run, person, decision, now).await?;
    status::update(&mut tx, &mut loop_, now).await?;
    app.commit_and_wake(tx).await
}

/// Does the same for a foreground run, whose lock the caller holds.
pub async fn decide_in_foreground(app: &App, id: RunId, decision: Decision<'_>) -> Result<()> {
    let mut tx = app.write_in_order(store::runs::home(&mut app.read(), id).await?).await?;
    let run = store::runs::find(&mut tx, id).await?.ok_or(Denied::NotFound("run"))?;
    let mut loop_ = store::loops::load(&mut tx, run.loop_id).await?;
    apply(app, &mut tx, &mut loop_, &run, Person::OPERATOR, decision, app.now()).await?;
    Ok(tx.commit().await?)
}

/// Carries out a decision. The caller saves the loop.
pub(super) async fn apply(
    app: &App,
    tx: &mut Tx,
    loop_: &mut Loop,
    run: &StoredRun,
    person: Person<'_>,
    Decision { is_approved, text, digest }: Decision<'_>,
    now: Timestamp,
) -> Result<()> {
    let approval = open_approval(run, now)?;
    approval.check_digest(digest)?;
    let text =
        text.filter(|text| !text.trim().is_empty()).map(message::checked_text).transpose().map_err(Denied::from)?;
    match text {
        comment if is_approved && run.progress.is_at_approval_stage(&run.definition) => {
            if loop_.discards_its_queue() {
                return Err(Denied::Conflict(
                    "the loop has ended, and starts no further stage; resume it first".into(),
                )
                .into());
            }
            let progress = run.progress.clone().pass_approval(person.name, comment, &run.definition);
            messages::go_on_after_waiting(tx, run, &progress).await?;
        }
        comment if is_approved => {
            let approval = Approval { approved_by: Some(person.name.to_owned()), comment, ..approval.clone() };
            let progress = Progress { approval: Some(approval), ..run.progress.clone() };
            store::runs::reopen(tx, run.id, &progress.deliver_from_artifacts()).await?;
        }
        Some(text) => {
            let fire = messages::take(app, tx, loop_, run, person, text, now).await?;
            if fire.run_id.is_none() {
                return Err(Denied::Conflict(fire.admission.detail.unwrap_or_default()).into());
            }
        }
        None => {
            let what = match run.progress.is_at_approval_stage(&run.definition) {
                true => format!(
                    "the work at `{}`; what it has made is kept",
                    run.progress.current_stage(&run.definition).name
                ),
                false => "the result; its patch is kept".to_owned(),
            };
            let ending = Reason::Rejected.because(format!("{} rejected {what}", person.name));
            unfinished::end_waiting(tx, loop_, Some(run.id), &ending, now).await?;
        }
    }
    store::delivery::notices::mark_answered(tx, run).await?;
    person.audit(tx, if is_approved { "run.approve" } else { "run.reject" }, run.id, now).await
}

/// Gives the request for approval that can be decided now, or says why the run has none.
pub(super) fn open_approval(run: &StoredRun, now: Timestamp) -> Result<&Approval, Denied> {
    let cause = match (&run.progress.approval, &run.progress.ending) {
        (Some(approval), _) if run.status == RunStatus::Waiting && now < approval.expires_at => return Ok(approval),
        (Some(Approval { approved_by: Some(approver), .. }), _) => format!("{approver} has approved it already"),
        (_, Some(ending)) if run.status == RunStatus::Finished => format!("it has finished: {}", ending.detail),
        (Some(_), _) => Approval::expiry().detail,
        (None, _) => format!("it is {}", run.status),
    };
    Err(Denied::Conflict(format!("the run is not waiting for approval; {cause}")))
}

/// Sends the reminders that are due, and ends the runs that have waited too long.
pub async fn process_due(app: &App) -> Result<()> {
    for run in waiting::due(&mut app.read(), app.now()).await? {
        if let Err(error) = remind_or_expire(app, run).await {
            tracing::error!(run_id = %run, "a waiting run cannot be looked after: {error:#}");
        }
    }
    Ok(())
}

async fn remind_or_expire(app: &App, id: RunId) -> Result<()> {
    let now = app.now();
    let mut tx = app.write_in_order(store::runs::home(&mut app.read(), id).await?).await?;
    let Some(run) = store::runs::find(&mut tx, id).await?.filter(|run| run.status == RunStatus::Waiting) else {
        return Ok(());
    };
    let mut loop_ = store::loops::load(&mut tx, run.loop_id).await?;
    match open_approval(&run, now) {
        // Another server may have sent the reminder meanwhile.
        Ok(approval) if !waiting::put_off(&mut tx, id, approval.expires_at, now).await? => return Ok(()),
        Ok(_) => loop_.notify_of_approval(id, &run.progress, true),
        Err(_) => {
            let ending = Approval::expiry();
            unfinished::end_waiting(&mut tx, &mut loop_, Some(id), &ending, now).await?;
            let is_done = !run.progress.is_at_approval_stage(&run.definition);
            let next = if is_done { "`rondo deliver` can offer it" } else { "`rondo reply` goes on from it" };
            loop_.notify(Topic::Attention, Some(id), format!("{}, and {next}.", ending.detail));
        }
    }
    if run.home.is_served() {
        status::update(&mut tx, &mut loop_, now).await?;
    }
    app.commit_and_wake(tx).await
}
