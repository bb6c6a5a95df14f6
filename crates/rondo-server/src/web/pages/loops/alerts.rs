//! What is wrong with a loop, in plain words and with the buttons that put it right.

use maud::{Markup, html};
use rondo_app::catalog::readiness::Lack;
use rondo_core::{
    identity::access::KeyScope,
    loops::{Loop, LoopCommand, LoopStatus, Trouble},
    outcome::Reason,
};

use crate::web::shared::{
    components::sentence,
    forms::{Button, button},
    visitor::Visitor,
    words,
};

pub(crate) struct Alert {
    /// The word by which the stylesheet colours it.
    pub(crate) tone: &'static str,
    pub(crate) label: &'static str,
    pub(crate) cause: Markup,
    pub(crate) actions: Markup,
}

pub(crate) fn of_trouble(visitor: &Visitor, loop_: &Loop, trouble: Trouble<'_>) -> Alert {
    let here = &visitor.address;
    let runs = |show: &str, label: &str| html! { a.button.small href={ "/runs?show=" (show) "&loop=" (loop_.id) } { (label) } };
    let said = || words::for_the_web(&trouble.to_string());
    let (tone, label, cause, actions) = match trouble {
        Trouble::StopUnconfirmed => {
            ("failed", "Not stopped", "Its stop is not confirmed, so something of it may still run.".into(), html! {})
        }
        Trouble::PausedItself(why) => {
            let resume = command_button(loop_, LoopCommand::Resume, "Resume").class("small").back(here);
            let may_resume = visitor.can(KeyScope::Write) && !loop_.state.owner_is_inactive;
            ("paused", "Paused", why_paused(why), html! { @if may_resume { (resume) } (edit(visitor, loop_)) })
        }
        Trouble::Unreadable(_) | Trouble::Lacks(_) => ("failed", "Cannot run", said(), edit(visitor, loop_)),
        Trouble::BackingOff(backoff) if backoff.reason == Reason::KeyRejected => {
            ("failed", "Cannot run", said(), add_a_key(visitor))
        }
        Trouble::BackingOff(_) => ("attention", "Held up", said(), runs("queued", "See the run")),
        Trouble::Overdue => ("attention", "Overdue", said(), run_now_in_place(visitor, loop_)),
        Trouble::MissedSlots => {
            let cause = "It missed a scheduled time while no server was running, and has not run since.";
            ("attention", "Missed", cause.into(), run_now_in_place(visitor, loop_))
        }
        Trouble::Refused(refusal) => {
            ("attention", "Refused", words::of_fire(refusal.reason, &refusal.detail), edit(visitor, loop_))
        }
        Trouble::LastRunAsked => ("needs_input", "Question", said(), runs("needs_input", "See the question")),
        Trouble::LastRunFailed(_) => ("failed", "Failed", said(), runs("failed", "See the run")),
    };
    let dismiss = button(&format!("/loops/{}/dismiss", loop_.id), "Dismiss").class("small").key('e').back(here);
    let actions = html! { (actions) @if trouble.can_be_dismissed() && visitor.can(KeyScope::Write) { (dismiss) } };
    Alert { tone, label, cause: sentence(cause.lines().next().unwrap_or_default()), actions }
}

pub(super) fn of_lack(visitor: &Visitor, loop_: &Loop, lack: &Lack) -> Alert {
    let actions = if matches!(lack, Lack::ModelKey(_)) { add_a_key(visitor) } else { edit(visitor, loop_) };
    Alert { tone: "failed", label: "Cannot run", cause: sentence(&lack_in_words(lack)), actions }
}

pub(super) fn lack_in_words(lack: &Lack) -> String {
    match lack {
        Lack::ModelKey(provider) => format!("there is no model key for {}", words::of_provider(*provider)),
        Lack::Other(problem) => words::problem(problem),
    }
}

pub(crate) fn add_a_key(visitor: &Visitor) -> Markup {
    html! {
        @if visitor.can(KeyScope::Admin) {
            a.button.small href="/start#model" { "Save a model key" }
        } @else {
            span.quiet { "Ask an admin" }
        }
    }
}

pub(super) fn command_button<'a>(loop_: &Loop, command: LoopCommand, label: &'a str) -> Button<'a> {
    button(&format!("/loops/{}/order", loop_.id), label).field("order", command)
}

/// Renders the button that fires a loop, which for one that takes inputs leads to their form.
pub(crate) fn run_now(visitor: &Visitor, loop_: &Loop, class: &str) -> Markup {
    fire_button(visitor, loop_, class, "")
}

fn run_now_in_place(visitor: &Visitor, loop_: &Loop) -> Markup {
    fire_button(visitor, loop_, "small", &visitor.address)
}

fn fire_button(visitor: &Visitor, loop_: &Loop, class: &str, back: &str) -> Markup {
    let path = format!("/loops/{}/fire", loop_.id);
    html! { @if loop_.state.status == LoopStatus::Active && visitor.can(KeyScope::Fire) {
        @if loop_.definition.asked_inputs().is_empty() {
            (button(&path, "Run now").class(class).back(back))
        } @else {
            a class={ "button " (class) } href=(path) { "Run now" }
        }
    } }
}

fn edit(visitor: &Visitor, loop_: &Loop) -> Markup {
    let label = if loop_.state.owner_is_inactive { "Take over" } else { "Edit loop" };
    html! {
        @if visitor.can(KeyScope::Write) && loop_.state.check_editable().is_ok() {
            a.button.small href={ "/loops/" (loop_.id) "/edit" } { (label) }
        }
    }
}

/// The stored reason ends in the code of the last failure.
pub(super) fn why_paused(why: &str) -> String {
    let with_reason =
        why.rsplit_once(", the last with ").and_then(|(start, code)| Some((start, code.parse::<Reason>().ok()?)));
    match with_reason {
        Some((start, reason)) => {
            format!("{start}. The last time: {}.", words::of_reason(reason).headline.to_lowercase())
        }
        None => why.replace('_', " "),
    }
}
