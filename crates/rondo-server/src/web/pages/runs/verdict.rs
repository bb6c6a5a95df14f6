//! The top of a run's page: Rondo's verdict, its cause, and what to do next.

use anyhow::Result;
use maud::{Markup, html};
use rondo_app::{
    loops,
    runs::{self, StoredRun, search::ListedRun},
};
use rondo_core::{
    identity::access::KeyScope,
    loops::{Loop, LoopStatus},
    outcome::{Outcome, Reason},
    run::{Run, RunStatus, listing::Todo, progress::Step},
};

use super::{
    actions::{self, run_button},
    row,
};
use crate::web::shared::{
    components::{badge, outcome_or_status, output, run_link, sentence, toned_badge},
    markdown::markdown,
    visitor::Visitor,
    words,
};

/// `onward` is where to go once the run has been dealt with, or empty to stay.
pub(super) async fn show(visitor: &Visitor, run: &Run, listed: &ListedRun, onward: &str) -> Result<Markup> {
    let stored = &listed.run;
    let loop_ = loops::find(&visitor.app, &visitor.caller, run.loop_id).await.ok();
    let is_a_good_try = stored.definition.is_a_try() && run.outcome.is_some_and(Outcome::is_good);
    let word = if is_a_good_try { "passed".to_owned() } else { outcome_or_status(run.status, run.outcome) };
    let (headline, next) = match run.reason.map(words::of_reason) {
        _ if is_a_good_try => (
            row::headline_of_try(stored).to_owned(),
            "No agent ran, and nothing was spent. The loop is ready for a real run.",
        ),
        Some(_) if run.evidence.relies_on_changed_tests() && run.outcome == Some(Outcome::Verified) => {
            ("The checks pass only because tests changed".to_owned(), "Read the tests first.")
        }
        Some(meaning) => (meaning.headline.to_owned(), meaning.next),
        None => (activity(run, stored), ""),
    };
    // The lines after the first are what a command printed.
    let detail = run.detail.as_deref().filter(|_| !is_a_good_try && run.outcome != Some(Outcome::NeedsInput));
    let cause = detail.or(listed.wait.as_deref()).map(|detail| detail.split_once('\n').unwrap_or((detail, "")));
    let approval = run.approval.as_ref().filter(|_| run.status == RunStatus::Waiting);
    let is_asking = run.outcome == Some(Outcome::NeedsInput);
    Ok(html! {
            header #verdict .card.verdict data-word=(word) {
                h1 { (badge(&word)) " " span { (headline) } }
                @if let Some((cause, printed)) = cause {
                    p { (sentence(&words::for_the_web(cause))) }
                    @if !printed.is_empty() { (output("What it printed", printed)) }
                }
                @if let Some(approval) = approval {
                    p { (sentence(&approval.detail)) "." }
                    p.quiet {
                        "Nothing has been delivered. Unless someone decides, the run ends "
                        (visitor.relative_time(approval.expires_at)) "."
                    }
                }
                @if let Some(name) = run.approval.as_ref().and_then(|approval| approval.approved_by.as_ref()) {
                    p { "Approved by " bdi { (name) } "." }
                }
    @if let Some(backoff) = &run.backoff { p.quiet { "It tries again " (visitor.relative_time(backoff.until)) "." } }
                @if is_asking { .question { (markdown(&run.summary)) } }
                @for message in &run.attention { p.alert { (toned_badge("attention", "The agent asks")) " " (message) } }
                @for note in &run.notes { p.note { (sentence(note)) } }
                @match run.continued_by {
                    Some(later) => p.quiet {
                        (run_link(later, "A later run")) " has gone on with this work, and takes further replies."
                    },
                    None if is_asking && visitor.can(KeyScope::Write) => {
                        (actions::choices(stored, onward))
                        (actions::answer_form(run.id, "Your answer", onward))
                    }
                    None => @if !next.is_empty() && visitor.can(KeyScope::Write) { p.quiet { (next) } },
                }
                .actions { (buttons(visitor, run, listed, loop_.as_ref(), onward)) }
            }
        })
}

/// Says what an unfinished run is doing.
fn activity(run: &Run, stored: &StoredRun) -> String {
    let words = match (run.status, stored.progress.step) {
        (RunStatus::Queued, _) => "The run is waiting",
        (RunStatus::Waiting, _) if run.waits_between_stages() => "The run needs approval to go on",
        (RunStatus::Waiting, _) => "This result needs approval",
        (_, Step::Prepare) => "Preparing the workspace",
        (_, Step::Compete) => "The candidates are working",
        (_, Step::Attempt) => {
            return format!("Working on {}", stored.progress.attempt_in_words(&stored.definition).to_lowercase());
        }
        (_, Step::Collect) => "Collecting the changes",
        (_, Step::Check) => "Running the checks",
        (_, Step::Measure) => "Measuring the result",
        (_, Step::Review) => "The reviewer is reading the result",
        (_, Step::Evidence) => "Gathering evidence",
        (_, Step::Deliver) => "Delivering the result",
        (_, Step::Approve | Step::Finish) => "Storing the result",
    };
    words.to_owned()
}

fn buttons(visitor: &Visitor, run: &Run, listed: &ListedRun, loop_: Option<&Loop>, onward: &str) -> Markup {
    let stored = &listed.run;
    let is_finished = run.status == RunStatus::Finished;
    let may_write = visitor.can(KeyScope::Write);
    let may_redeliver = is_finished && stored.progress.accepted.is_some();
    let is_on_a_forge = stored.base.as_ref().is_some_and(|base| !base.parts.is_empty());
    let may_offer =
        is_on_a_forge && !may_redeliver && run.continued_by.is_none() && runs::ending_if_offered(stored).is_ok();
    let has_gone_badly = matches!(run.outcome, Some(Outcome::Failed | Outcome::Stopped)) && run.continued_by.is_none();
    let live_loop = loop_.filter(|loop_| !loop_.state.is_archived());
    let is_active = live_loop.is_some_and(|loop_| loop_.state.status == LoopStatus::Active);
    let needs_a_key = run.reason.or(run.backoff.as_ref().map(|backoff| backoff.reason)) == Some(Reason::KeyRejected);
    html! {
        (actions::pull_request_link(stored, "primary").unwrap_or_default())
        @if may_write {
            @if let Some([approve, reject]) = actions::decision(stored) {
                (approve.class("primary").back(onward)) (reject.back(onward))
            }
            @if may_redeliver { (run_button(run.id, "redeliver", "Deliver again").class("primary")) }
            @if may_offer {
                (run_button(run.id, "deliver", "Offer as a pull request").key('o')
                    .confirm("Open a pull request with this patch?"))
            }
        }
        @if needs_a_key && visitor.can(KeyScope::Admin) { a.button.primary href="/start#model" { "Save a model key" } }
        @if has_gone_badly && !may_redeliver && is_active && visitor.can(KeyScope::Fire) {
            (run_button(run.id, "again", "Run again").class("primary"))
        }
        @if (has_gone_badly || run.status == RunStatus::Queued) && live_loop.is_some() && !is_active {
            a.button href={ "/loops/" (run.loop_id) } { "See why the loop is not active" }
        }
        @if may_write {
            @if has_gone_badly && live_loop.is_some_and(|loop_| loop_.state.check_editable().is_ok()) {
                a.button href={ "/loops/" (run.loop_id) "/edit" } { "Edit loop" }
            }
            @if run.status == RunStatus::Waiting || listed.todo.is_some_and(|todo| todo != Todo::Question) {
                a.button href="#reply" data-focus="field-text" { "Reply" }
            }
            @if let Some(todo) = listed.todo { (actions::dismissal(run.id, todo).back(onward)) }
            @if run.status.is_at_work() { (run_button(run.id, "cancel", "Cancel run").class("danger")) }
        }
        @if stored.definition.is_a_try() && is_finished { a.button href="/start" { "First steps" } }
    }
}
