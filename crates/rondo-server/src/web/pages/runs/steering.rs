//! The parts of a run's page in which a person talks to the run, and decides about a result that waits.

use anyhow::Result;
use maud::{Markup, html};
use rondo_app::runs::artifacts;
use rondo_core::{
    identity::access::KeyScope,
    ids::RunId,
    outcome::Outcome,
    run::{Run, RunStatus, message::Message},
    text,
};

use crate::web::shared::{
    components::{prose, run_link, sentence},
    forms::{action_button, input},
    visitor::Visitor,
};

/// Renders the writes that a result brings with it, and the buttons that decide about exactly what the page shows.
pub(super) async fn approval(visitor: &Visitor, run: &Run) -> Result<Markup> {
    let Some(approval) = run.approval.as_ref().filter(|_| run.status == RunStatus::Waiting) else {
        return Ok(html! {});
    };
    let mut texts = Vec::new();
    for file in run.files_to_approve() {
        texts.push((&file.name, artifacts::open(&visitor.app, run.id, &file.name, 0).await?.read(file.bytes).await?));
    }
    Ok(html! {
        section .card.approval {
            h2 { @if run.waits_between_stages() { "The run needs approval to go on" } @else { "This result needs approval" } }
            p { (sentence(&approval.detail)) ". Nothing has been delivered. Unless someone decides, the run ends " (visitor.relative_time(approval.expires_at)) "." }
            @for (name, bytes) in &texts { h3 { (name) } (prose(&text::plain(&String::from_utf8_lossy(bytes)))) }
            @for (place, text) in run.requests.iter().map(|request| request.describe()) { h3 { (place) } (prose(&text)) }
            @if visitor.can(KeyScope::Write) {
                .actions { @for (verb, label, class) in [("approve", "Approve", "primary"), ("reject", "Reject", "danger")] {
                    (action_button(&format!("/runs/{}/{verb}", run.id), label, class, &[("digest", &approval.digest)], None))
                } }
                p.quiet { "Below are " a href="#results" { "its checks and changes" } ". To have it changed first, " a href="#reply" { "send the agent a message" } "." }
            }
        }
    })
}

/// Renders what people have said to the run, and the answers that its agent offers.
pub(super) fn messages(visitor: &Visitor, run: &Run) -> Markup {
    let state = |message: &Message| match (&message.refusal, message.taken_at) {
        (Some(refusal), _) => html! { "Refused: " (refusal) },
        (None, Some(time)) => html! { "Taken by the agent " (visitor.relative_time(time)) },
        (None, None) if run.status == RunStatus::Finished => html! { "Not taken; it goes with the next message" },
        (None, None) => html! { "Not yet taken by the agent" },
    };
    let has_open_question = run.outcome == Some(Outcome::NeedsInput) && run.continued_by.is_none();
    html! {
        @if let Some(later) = run.continued_by { p.note { "The run " (run_link(later)) " has gone on with this work, and takes further messages." } }
        @if !run.messages.is_empty() {
            section { h2 { "Messages" } ul.card.flush.plain { @for message in &run.messages {
                li.row { .line { b { bdi { (message.author) } } .meta { (visitor.relative_time(message.created_at)) } } (prose(&message.text)) small { (state(message)) } }
            } } }
        }
        @if has_open_question && !run.choices.is_empty() && visitor.can(KeyScope::Write) {
            .actions.choices role="group" aria-label="Answers that the agent offers" {
                @for choice in &run.choices { (action_button(&reply_path(run.id), choice, "", &[("text", choice)], None)) }
            }
        }
    }
}

/// Renders the form for a message. It is outside the parts of the page that are kept current, so that no draft is lost.
pub(super) fn reply_form(visitor: &Visitor, run: &Run) -> Markup {
    let label = if run.outcome == Some(Outcome::NeedsInput) { "Your answer" } else { "Message to the agent" };
    let hint =
        "a run that has finished is continued by a new one, with the same work. A message never approves a result.";
    html! {
        @if visitor.can(KeyScope::Write) {
            section #reply .card.panel {
                form method="post" action=(reply_path(run.id)) { (input("text", label).lines(3).required().hint(hint)) button.primary { "Send" } }
            }
        }
    }
}

pub(crate) fn reply_path(run: RunId) -> String {
    format!("/runs/{run}/messages")
}
