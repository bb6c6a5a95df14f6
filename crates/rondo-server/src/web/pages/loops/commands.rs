//! The handlers of a loop's buttons, and the form for a fire's inputs.

use axum::extract::Path;
use maud::html;
use rondo_app::{
    catalog::readiness::{Lack, Readiness},
    fires::{self, FireCall},
    loops::{self, previews},
};
use rondo_core::{
    definition::AskedInput,
    identity::access::{Action, Denied, KeyScope},
    ids::LoopId,
    loops::{LoopCommand, LoopStatus},
    problem::Problem,
    text::template::Inputs,
};

use super::alerts::lack_in_words;
use crate::{
    extract::id,
    web::{
        pages::runs::go_to_run,
        shared::{
            components::heading_below,
            form_data::FormData,
            forms::{action, input},
            layout::Refresh,
            response::{Flash, PageResult},
            visitor::Visitor,
        },
    },
};

pub(crate) async fn ask_for_inputs(visitor: Visitor, Path(loop_id): Path<String>) -> PageResult {
    visitor.caller.needs(KeyScope::Fire)?;
    let loop_ = loops::find(&visitor.app, &visitor.caller, id(&loop_id, "loop")?).await?;
    let page = format!("/loops/{}", loop_.id);
    let body = html! {
        (heading_below((&page, loop_.definition.label()), html! { "Run now" }, html! { p.quiet { "This loop takes inputs for each run." } }, html! {}))
        form.card.narrow method="post" action=(action(&visitor.path)) autocomplete="off" data-draft=(visitor.path)
            data-failure="Not started" {
            @for AskedInput { name, description, default, is_optional } in loop_.definition.asked_inputs() {
                @let label = if is_optional { format!("{name} (optional)") } else { name.clone() };
                (input(&field_of(&name), &label).lines(1).placeholder(&default)
                    .hint(&description).required(!is_optional && default.is_empty()))
            }
            .actions { button.primary { "Start the run" } a.button href=(page) { "Cancel" } }
        }
    };
    visitor.page("Run now", Refresh::Never, body).await
}

/// In a browser, a field that is named like one of its form's properties, such as `action`, hides that property.
fn field_of(input: &str) -> String {
    format!("input-{input}")
}

/// What the page can tell beforehand is refused here, so that it starts no run and raises no alarm.
pub(crate) async fn fire(visitor: Visitor, Path(loop_id): Path<String>, form: FormData) -> PageResult {
    let Visitor { app, caller, .. } = &visitor;
    caller.needs(KeyScope::Fire)?;
    let loop_ = loops::find_for(app, caller, id(&loop_id, "loop")?, Action::Use).await?;
    if let Some(provider) = Readiness::of(app, caller).await?.missing_key(&loop_).await? {
        return Err(
            Denied::Conflict(format!("no run was started, as {}", lack_in_words(&Lack::ModelKey(provider)))).into()
        );
    }
    let mut inputs = Inputs::new();
    for AskedInput { name, default, is_optional, .. } in loop_.definition.asked_inputs() {
        match form.non_empty(&field_of(&name)) {
            Some(value) => drop(inputs.insert(name, value)),
            None if is_optional || !default.is_empty() => {}
            None => {
                return Err(Denied::from(
                    Problem::new(format!("the run needs `{name}`"), "fill it in").at_key(field_of(&name)),
                )
                .into());
            }
        }
    }
    let call = FireCall {
        inputs,
        idempotency_key: visitor.request_key.clone(),
        may_retry_refusal: true,
        ..FireCall::default()
    };
    go_to_run(&visitor, &fires::fire(app, caller, loop_.id, &call).await?)
}

/// Runs the loop's setup and checks, with no agent.
pub(crate) async fn try_out(visitor: Visitor, Path(loop_id): Path<String>) -> PageResult {
    let Visitor { app, caller, .. } = &visitor;
    let loop_ = loops::find(app, caller, id(&loop_id, "loop")?).await?;
    let with_roles = previews::preview(app, caller, loop_.definition.clone(), Some(&loop_)).await?.loop_.definition;
    let run = fires::try_out(app, caller, &with_roles, loop_.state.ownership.visibility).await?;
    visitor.done(&format!("/runs/{run}"), "The try has started.")
}

/// Pauses, resumes, stops or archives the loop. The form names the command in its `order` field.
pub(crate) async fn command(visitor: Visitor, Path(loop_id): Path<String>, form: FormData) -> PageResult {
    let loop_id: LoopId = id(&loop_id, "loop")?;
    let command = form.parsed("order")?;
    if command == LoopCommand::Resume
        && loops::find(&visitor.app, &visitor.caller, loop_id).await?.state.owner_is_inactive
    {
        return Err(Denied::Conflict("its owner is no longer active; take the loop over first".into()).into());
    }
    let state = loops::command_and_wait(&visitor.app, &visitor.caller, loop_id, command, None).await?.state;
    let is_confirmed = state.status == LoopStatus::Stopped && state.receipt.is_some_and(|receipt| receipt.confirmed);
    let message = match command {
        LoopCommand::Pause => "Paused. It starts no run until you resume it.",
        LoopCommand::Resume => "Resumed.",
        LoopCommand::Drain => "It finishes its runs, and takes no more.",
        LoopCommand::Stop if is_confirmed => "Stopped. Nothing of it is running.",
        LoopCommand::Stop => "The stop is not confirmed yet. See its receipt.",
        LoopCommand::Archive => "Archived.",
    };
    let flash = Flash { message: message.into(), is_bad: command == LoopCommand::Stop && !is_confirmed };
    flash.and_go_to(visitor.back_or(&format!("/loops/{loop_id}")))
}

pub(crate) async fn dismiss(visitor: Visitor, Path(loop_id): Path<String>) -> PageResult {
    let loop_id: LoopId = id(&loop_id, "loop")?;
    loops::dismiss_trouble(&visitor.app, &visitor.caller, loop_id).await?;
    visitor.done(&format!("/loops/{loop_id}"), "Dismissed. It comes back if it happens again.")
}
