//! The buttons and the box for a reply that a run has, both in a list and on its own page.

use maud::{Markup, html};
use rondo_app::runs::{StoredRun, search::ListedRun};
use rondo_core::{
    definition::web_address,
    delivery::DeliveryKind,
    identity::access::KeyScope,
    ids::RunId,
    run::{RunStatus, listing::Todo},
};

use crate::web::shared::{
    forms::{Button, action, button},
    navigation::with_query,
    visitor::Visitor,
};

pub(super) fn run_button<'a>(run: RunId, verb: &str, label: &'a str) -> Button<'a> {
    button(&format!("/runs/{run}/{verb}"), label)
}

/// Gives the buttons that decide about exactly the result that the page shows, if the run waits for that.
pub(super) fn decision(run: &StoredRun) -> Option<[Button<'static>; 2]> {
    let approval = run.progress.approval.as_ref().filter(|_| run.status == RunStatus::Waiting)?;
    let reject = run_button(run.id, "reject", "Reject").confirm("The run ends, and its patch is kept. Reject it?");
    Some([run_button(run.id, "approve", "Approve").key('a'), reject].map(|it| it.field("digest", &approval.digest)))
}

pub(super) fn dismissal(run: RunId, todo: Todo) -> Button<'static> {
    let label = match todo {
        Todo::Question | Todo::Failure => "Dismiss",
        Todo::Result | Todo::PullRequest => "Mark as reviewed",
    };
    run_button(run, "dismiss", label).key('e')
}

pub(super) fn pull_request_link(run: &StoredRun, class: &str) -> Option<Markup> {
    let pull = run.progress.deliveries.iter().find(|delivery| delivery.kind == DeliveryKind::PullRequest)?;
    let url = web_address(&pull.url).ok()?;
    Some(html! {
        a class={ "button " (class) } href=(url) target="_blank" rel="noopener noreferrer" data-key="o" {
            "Open pull request"
        }
    })
}

/// Every button leads back to the list. With `has_earlier`, a dismissal goes for the loop's earlier failures too.
pub(super) fn in_a_row(visitor: &Visitor, ListedRun { run, todo, .. }: &ListedRun, has_earlier: bool) -> Markup {
    let here = &visitor.address;
    let dismissal = todo.map(|todo| match has_earlier {
        true => run_button(run.id, "dismiss", "Dismiss all").key('e').field("earlier", true),
        false => dismissal(run.id, todo),
    });
    html! {
        .actions {
            (pull_request_link(run, "small").unwrap_or_default())
            @if *todo == Some(Todo::Failure) && visitor.can(KeyScope::Fire) && run.progress.accepted.is_none() {
                (run_button(run.id, "again", "Run again").class("small").back(here))
            }
            @if visitor.can(KeyScope::Write) {
                @if let Some([approve, reject]) = decision(run) {
                    (approve.class("small primary").back(here)) (reject.class("small").back(here))
                }
                @if *todo == Some(Todo::Failure) && run.progress.accepted.is_some() {
                    (run_button(run.id, "redeliver", "Deliver again").class("small").back(here))
                }
                @if let Some(dismissal) = dismissal { (dismissal.class("small").back(here)) }
            }
        }
    }
}

/// An open question shows its box at once. For any other run that needs a person, the key `r` brings it out.
pub(super) fn reply_in_a_row(visitor: &Visitor, ListedRun { run, todo, .. }: &ListedRun) -> Markup {
    html! { @if visitor.can(KeyScope::Write) && (todo.is_some() || run.status == RunStatus::Waiting) {
        @if *todo == Some(Todo::Question) {
            .below { (choices(run, &visitor.address)) (answer_form(run.id, "Your answer", &visitor.address)) }
        } @else {
            details.below.on-demand { summary { "Reply" } (answer_form(run.id, "Your reply", &visitor.address)) }
        }
    } }
}

pub(super) fn choices(run: &StoredRun, back: &str) -> Markup {
    html! { @if !run.progress.choices.is_empty() {
        .actions.choices role="group" aria-label="Answers that the agent offers" {
            @for choice in &run.progress.choices { (run_button(run.id, "messages", choice).field("text", choice).back(back)) }
        }
    } }
}

/// Renders a box for a message to a run. All such boxes of one run share their draft.
pub(crate) fn answer_form(run: RunId, label: &str, back: &str) -> Markup {
    let path = format!("/runs/{run}/messages");
    html! {
        form.answer method="post" action=(action(&with_query(&path, &[("back", back)]))) autocomplete="off"
            data-draft=(path) data-failure="Not sent" {
            textarea name="text" rows="1" required aria-label=(label) placeholder=(label) data-key="r" {}
            button { "Send" }
        }
    }
}
