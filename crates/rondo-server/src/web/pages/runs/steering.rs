//! The parts of a run's page in which a person talks to the run, and reads what they are asked to approve.

use anyhow::Result;
use maud::{Markup, html};
use rondo_app::runs::artifacts;
use rondo_core::{
    identity::access::KeyScope,
    outcome::Outcome,
    run::{Run, RunStatus, message::Message},
    text,
};

use crate::web::shared::{
    components::prose,
    forms::{action, input},
    markdown::markdown,
    navigation::with_query,
    visitor::Visitor,
};

/// Renders the files and the writes that a result which waits for approval brings with it. A write is shown as plain
/// text, so that nothing of what will be posted is hidden.
pub(super) async fn to_approve(visitor: &Visitor, run: &Run) -> Result<Markup> {
    if run.status != RunStatus::Waiting {
        return Ok(html! {});
    }
    let mut files = Vec::new();
    for file in run.files_to_approve() {
        let bytes = artifacts::open(&visitor.app, run.id, &file.name, 0).await?.read(file.bytes).await?;
        files.push((&file.name, text::plain(&String::from_utf8_lossy(&bytes))));
    }
    Ok(html! { @if !files.is_empty() || !run.requests.is_empty() {
        section #to-approve .stack.tight {
            h2 { "What you would approve" }
            @for (name, text) in &files {
                .card {
                    p.crumbs { (name) }
                    @if name.to_lowercase().ends_with(".md") {
                        (markdown(text)) details { summary { "As it was written" } (prose(text)) }
                    } @else {
                        (prose(text))
                    }
                }
            }
            @for (place, text) in run.requests.iter().map(|request| request.describe()) {
                .card { p.crumbs { (place) } (prose(&text)) }
            }
        }
    } })
}

/// Renders what people have said to the run, and whether the agent has had it.
pub(super) fn messages(visitor: &Visitor, run: &Run) -> Markup {
    let state = |message: &Message| match (&message.refusal, message.taken_at) {
        (Some(refusal), _) => html! { "Refused: " (refusal) },
        (None, Some(time)) => html! { "Taken by the agent " (visitor.relative_time(time)) },
        (None, None) if run.status == RunStatus::Finished => html! { "Not taken; it goes with the next message" },
        (None, None) => html! { "Not yet taken by the agent" },
    };
    html! { @if !run.messages.is_empty() {
        ul #sent .card.flush { @for message in &run.messages {
            li.entry {
                .meta {
                    b { bdi { (message.author) } } (visitor.relative_time(message.created_at)) span { (state(message)) }
                }
                (prose(&message.text))
            }
        } }
    } }
}

/// An open question has its box beside the verdict instead.
pub(super) fn reply_form(visitor: &Visitor, run: &Run, onward: &str) -> Markup {
    let path = format!("/runs/{}/messages", run.id);
    let hint = match run.status {
        RunStatus::Finished => "A new run goes on with the same work.",
        RunStatus::Waiting => "The result goes back to the agent. A message never approves it.",
        RunStatus::Queued | RunStatus::Running => "The agent takes it as soon as it can.",
    };
    let is_asking = run.outcome == Some(Outcome::NeedsInput) && run.continued_by.is_none();
    html! { @if visitor.can(KeyScope::Write) && !is_asking {
        form #reply .card method="post" action=(action(&with_query(&path, &[("back", onward)]))) autocomplete="off"
            data-draft=(path) data-failure="Not sent" data-key="r" {
            (input("text", "Message to the agent").lines(2).required(true).hint(hint))
            .actions { button.primary { "Send" } }
        }
    } }
}
