//! The handlers of a run's buttons, and of its box for a reply.

use axum::extract::Path;
use rondo_app::{
    fires::{self, FireCall, causes},
    runs::{self, todos},
    steering::{
        approvals::{self, Decision},
        messages,
    },
};
use rondo_core::{
    fire::{Fire, Source, Verdict},
    identity::access::{Denied, KeyScope},
    ids::RunId,
};

use crate::{
    extract::id,
    web::shared::{form_data::FormData, response::PageResult, visitor::Visitor, words},
};

/// The message with which a run is tried again that a plain fire could not repeat.
const TRY_AGAIN: &str = "Try again.";

pub(crate) async fn cancel(visitor: Visitor, Path(run): Path<String>) -> PageResult {
    let run: RunId = id(&run, "run")?;
    let was_finished = runs::is_finished(&visitor.app, run).await?;
    runs::cancel(&visitor.app, &visitor.caller, run).await?;
    visitor.done(
        &format!("/runs/{run}"),
        if was_finished { "The run had already ended." } else { "The run is cancelled." },
    )
}

pub(crate) async fn redeliver(visitor: Visitor, Path(run): Path<String>) -> PageResult {
    let run: RunId = id(&run, "run")?;
    runs::redeliver(&visitor.app, &visitor.caller, run).await?;
    visitor.done(&format!("/runs/{run}"), "The result is being delivered again.")
}

pub(crate) async fn deliver(visitor: Visitor, Path(run): Path<String>) -> PageResult {
    let run: RunId = id(&run, "run")?;
    runs::deliver(&visitor.app, &visitor.caller, run).await?;
    visitor.done(&format!("/runs/{run}"), "The pull request is being opened.")
}

pub(crate) async fn dismiss(visitor: Visitor, Path(run): Path<String>, form: FormData) -> PageResult {
    let run: RunId = id(&run, "run")?;
    todos::dismiss(&visitor.app, &visitor.caller, run, form.is_ticked("earlier")).await?;
    visitor.done(&format!("/runs/{run}"), "Done. It stays under Runs.")
}

/// Fires the run's loop with the same inputs. A run that an event, a payload or a reply gave its work is continued
/// instead, since only that keeps what it was about.
pub(crate) async fn run_again(visitor: Visitor, Path(run): Path<String>) -> PageResult {
    let Visitor { app, caller, request_key, .. } = &visitor;
    let run = runs::find(app, caller, id(&run, "run")?).await?;
    let cause = causes::of_run(app, &run).await?;
    let fire =
        match cause.filter(|it| matches!(it.record.source, Source::Api | Source::Schedule) && it.payload.is_none()) {
            Some(_) => {
                let call = FireCall {
                    inputs: run.inputs,
                    idempotency_key: request_key.clone(),
                    may_retry_refusal: true,
                    ..FireCall::default()
                };
                fires::fire(app, caller, run.loop_id, &call).await?
            }
            None => messages::send(app, caller, run.id, TRY_AGAIN, request_key.as_deref()).await?,
        };
    if fire.run_id.is_some() && visitor.can(KeyScope::Write) {
        todos::dismiss(app, caller, run.id, false).await?;
    }
    go_to_run(&visitor, &fire)
}

/// Leads to the run that a fire has made or joined, or says why there is none.
pub(crate) fn go_to_run(visitor: &Visitor, Fire { admission, run_id, .. }: &Fire) -> PageResult {
    let why = words::of_admission(admission).unwrap_or_default();
    let run = run_id.ok_or_else(|| Denied::Conflict(format!("no run was started. {}", words::capitalised(&why))))?;
    let message = match admission.verdict {
        Verdict::Started => "A run has started.".to_owned(),
        Verdict::Joined => format!("An earlier run takes this on: {why}."),
        Verdict::Queued | Verdict::Skipped | Verdict::Refused | Verdict::Missed => format!("A run is queued: {why}."),
    };
    visitor.done(&format!("/runs/{run}"), message)
}

pub(crate) async fn reply(visitor: Visitor, Path(run): Path<String>, form: FormData) -> PageResult {
    let Visitor { app, caller, request_key, .. } = &visitor;
    let fire = messages::send(app, caller, id(&run, "run")?, form.get("text"), request_key.as_deref()).await?;
    let why = words::of_admission(&fire.admission).unwrap_or_default();
    let taker = fire.run_id.ok_or_else(|| Denied::Conflict(format!("the message was refused: {why}")))?;
    visitor.done(&format!("/runs/{taker}"), "Sent. The agent goes on with your message.")
}

pub(crate) async fn approve(visitor: Visitor, Path(run): Path<String>, form: FormData) -> PageResult {
    decide(&visitor, id(&run, "run")?, true, &form).await
}

pub(crate) async fn reject(visitor: Visitor, Path(run): Path<String>, form: FormData) -> PageResult {
    decide(&visitor, id(&run, "run")?, false, &form).await
}

async fn decide(visitor: &Visitor, run: RunId, is_approved: bool, form: &FormData) -> PageResult {
    let decision = Decision { is_approved, text: None, digest: Some(form.get("digest")) };
    approvals::decide(&visitor.app, &visitor.caller, run, decision).await?;
    // The next page may be that of another run, so the message says which one it is about.
    let loop_name = runs::load(&visitor.app, run).await?.definition.label().to_owned();
    let message = match is_approved {
        true => format!("Approved the run of “{loop_name}”."),
        false => format!("Rejected the run of “{loop_name}”. Its patch is kept."),
    };
    visitor.done(&format!("/runs/{run}"), message)
}
