//! The handlers of the buttons and the form on a run's page.

use axum::extract::Path;
use rondo_app::{
    runs,
    steering::{
        approvals::{self, Decision},
        messages,
    },
};
use rondo_core::{identity::access::Denied, ids::RunId};

use crate::{
    extract::id,
    web::shared::{
        form_data::FormData,
        response::{PageResult, redirect},
        visitor::Visitor,
    },
};

pub(crate) async fn cancel(visitor: Visitor, Path(run): Path<String>) -> PageResult {
    let run: RunId = id(&run, "run")?;
    runs::cancel(&visitor.app, &visitor.caller, run).await?;
    redirect(&format!("/runs/{run}"))
}

pub(crate) async fn redeliver(visitor: Visitor, Path(run): Path<String>) -> PageResult {
    let run: RunId = id(&run, "run")?;
    runs::redeliver(&visitor.app, &visitor.caller, run).await?;
    redirect(&format!("/runs/{run}"))
}

pub(crate) async fn deliver(visitor: Visitor, Path(run): Path<String>) -> PageResult {
    let run: RunId = id(&run, "run")?;
    runs::deliver(&visitor.app, &visitor.caller, run).await?;
    redirect(&format!("/runs/{run}"))
}

/// Leads to the run that takes the message.
pub(crate) async fn reply(visitor: Visitor, Path(run): Path<String>, form: FormData) -> PageResult {
    let fire = messages::send(&visitor.app, &visitor.caller, id(&run, "run")?, form.get("text"), None).await?;
    let refusal =
        || Denied::Conflict(format!("the message was refused: {}", fire.admission.detail.unwrap_or_default()));
    let taker = fire.run_id.ok_or_else(refusal)?;
    redirect(&format!("/runs/{taker}"))
}

pub(crate) async fn approve(visitor: Visitor, Path(run): Path<String>, form: FormData) -> PageResult {
    decide(&visitor, &run, true, &form).await
}

pub(crate) async fn reject(visitor: Visitor, Path(run): Path<String>, form: FormData) -> PageResult {
    decide(&visitor, &run, false, &form).await
}

async fn decide(visitor: &Visitor, run: &str, is_approved: bool, form: &FormData) -> PageResult {
    let run: RunId = id(run, "run")?;
    let decision = Decision { is_approved, text: None, digest: Some(form.get("digest")) };
    approvals::decide(&visitor.app, &visitor.caller, run, decision).await?;
    redirect(&format!("/runs/{run}"))
}
