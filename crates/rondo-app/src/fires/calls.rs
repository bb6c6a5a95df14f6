//! Fires that a person or a program asks for: through an API, or from the command line.

use rondo_core::{
    definition::{Definition, Overrides, Trigger, TriggerKind, check_inputs},
    fire::{Admission, Fire, FireReason, Source, Verdict},
    identity::access::{Action, Caller, Denied, KeyScope, Visibility},
    ids::{Home, LoopId, RunId},
    loops::{Loop, edit::Edit},
    page::{Listing, Page},
    run::Base,
    text::template::Inputs,
};
use rondo_store as store;
use serde_json::Value;
use uuid::Uuid;

use super::admit::{FireRequest, admit, new_fire};
use crate::{
    App, Result,
    base::audit,
    loops::{self, find::authorise, status},
};

/// What comes with a fire through an API.
#[derive(Clone, Debug, Default)]
pub struct FireCall {
    /// The payload as JSON text.
    pub payload: Option<String>,
    pub idempotency_key: Option<String>,
    /// Whether the key stays free after a refusal.
    pub may_retry_refusal: bool,
    pub via: Via,
    pub inputs: Inputs,
    pub with: Overrides,
}

/// Whether a call comes by the loop's first enabled `api` trigger.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Via {
    #[default]
    TriggerIfAny,
    Trigger,
    NoTrigger,
}

/// Fires a served loop. A repeated idempotency key gets the first answer.
pub async fn fire(app: &App, caller: &Caller, id: LoopId, call: &FireCall) -> Result<Fire> {
    caller.needs(KeyScope::Fire)?;
    check_inputs(&call.inputs).map_err(Denied::from)?;
    let payload: Value = call.payload.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
    let now = app.now();
    let mut tx = app.write_in_order(caller.project).await?;
    let mut loop_ =
        authorise(&mut tx, caller, id, if call.via == Via::Trigger { Action::Call } else { Action::Use }).await?;
    if !call.with.is_empty() {
        caller.needs(KeyScope::Write)?;
        caller
            .may(if loop_.state.declared.is_some() { Action::Relabel } else { Action::Edit }, &loop_.state.ownership)?;
    }
    if let Some(key) = &call.idempotency_key
        && let Some(earlier) = store::runs::fires::with_key(&mut tx, id, key).await?
    {
        tx.require_sync();
        tx.commit().await?;
        return Ok(Fire { is_replay: true, ..earlier });
    }

    let before = loop_.state.clone();
    let is_for_calls = |trigger: &Trigger| trigger.enabled && matches!(trigger.kind, TriggerKind::Api);
    let trigger = loop_.definition.triggers.iter().position(is_for_calls).filter(|_| call.via != Via::NoTrigger);
    let mut fire = if call.via == Via::Trigger && trigger.is_none() {
        let refusal = Admission::new(Verdict::Refused, FireReason::NoTrigger, "the loop has no enabled `api` trigger");
        new_fire(app, &loop_, Source::Api, refusal, now)
    } else {
        let request = FireRequest {
            payload: &payload,
            trigger,
            inputs: call.inputs.clone(),
            with: call.with.clone(),
            ..FireRequest::new(Source::Api)
        };
        admit(app, &mut tx, &mut loop_, &request, now).await?
    };
    fire.fired_by = Some(caller.name.clone());

    let frees_key = call.may_retry_refusal && fire.admission.verdict == Verdict::Refused;
    store::runs::fires::save(
        &mut tx,
        &fire,
        call.payload.as_deref(),
        call.idempotency_key.as_deref().filter(|_| !frees_key),
    )
    .await?;
    if loop_.state != before {
        status::update(&mut tx, &mut loop_, now).await?;
    }
    audit::record(&mut tx, caller, "loop.fire", id, now).await?;
    app.commit_and_wake(tx).await?;
    app.wakeups.check_retention_of([id]);
    Ok(fire)
}

/// Starts a run that belongs to no lasting loop. It gets a loop of its own for its limits and its record, which is
/// archived at once.
pub async fn launch(app: &App, caller: &Caller, edit: Edit, call: &FireCall) -> Result<RunId> {
    caller.needs(KeyScope::Fire)?;
    let loop_ = loops::create(app, caller, edit).await?;
    let fired = fire(app, caller, loop_.id, call).await;
    loops::retire(app, caller, loop_.id).await?;
    let Fire { run_id, admission, .. } = fired?;
    Ok(run_id
        .ok_or_else(|| Denied::Conflict(format!("the run was refused: {}", admission.detail.unwrap_or_default())))?)
}

/// Starts a run of a definition's setup and checks, with no agent and no model. Its roles must have been filled in.
pub async fn try_out(app: &App, caller: &Caller, definition: &Definition, visibility: Visibility) -> Result<RunId> {
    let suffix = Uuid::new_v4().simple().to_string();
    let tried = definition.for_a_try(&suffix[..8]).map_err(Denied::Invalid)?;
    let keys = tried.keys().as_object().cloned().unwrap_or_default();
    launch(app, caller, Edit { keys, visibility: Some(visibility), ..Edit::default() }, &FireCall::default()).await
}

/// Saves the definition under its name, apart from all served loops, and fires it.
pub async fn fire_in_foreground(
    app: &App,
    definition: &Definition,
    base: Option<&Base>,
    call: &FireCall,
    run: RunId,
) -> Result<Fire> {
    check_inputs(&call.inputs).map_err(Denied::from)?;
    let payload: Value = call.payload.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
    let now = app.now();
    let mut tx = app.write_in_order(Home::Foreground).await?;
    let known = store::loops::in_foreground(&mut tx, &definition.name).await?;
    let mut loop_ = known.unwrap_or_else(|| Loop::new(store::ids::next(), Home::Foreground, definition.clone(), now));
    loop_.redefine(definition.clone());
    store::loops::save(&mut tx, &loop_).await?;
    let trigger = call.payload.as_ref().and_then(|_| definition.trigger_for_sample());
    let request = FireRequest {
        run,
        base,
        trigger,
        payload: &payload,
        inputs: call.inputs.clone(),
        ..FireRequest::new(Source::CommandLine)
    };
    let fire = admit(app, &mut tx, &mut loop_, &request, now).await?;
    store::runs::fires::save(&mut tx, &fire, call.payload.as_deref(), None).await?;
    tx.commit().await?;
    Ok(fire)
}

/// Gives the foreground loop of a definition's name, and makes it if there is none. It fires nothing.
pub async fn foreground_loop(app: &App, definition: &Definition) -> Result<Loop> {
    let mut tx = app.write(Home::Foreground).await?;
    if let Some(known) = store::loops::in_foreground(&mut tx, &definition.name).await? {
        return Ok(known);
    }
    let loop_ = Loop::new(store::ids::next(), Home::Foreground, definition.clone(), app.now());
    store::loops::save(&mut tx, &loop_).await?;
    tx.commit().await?;
    Ok(loop_)
}

pub async fn list(app: &App, caller: &Caller, loop_id: LoopId, page: &Page) -> Result<Listing<Fire>> {
    loops::find(app, caller, loop_id).await?;
    Ok(store::runs::fires::list(&mut app.read(), loop_id, page).await?)
}
