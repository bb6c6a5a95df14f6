//! A run as one row of a list. Rondo's verdict leads it, and the agent's words are only the title of a run that went well.

use jiff::Timestamp;
use maud::{Markup, html};
use rondo_app::runs::{StoredRun, search::ListedRun};
use rondo_core::{
    events::Subject,
    outcome::{Ending, Outcome},
    run::{Cost, RunStatus, evidence::Evidence, listing::Todo, progress::Progress},
    text::{counted, one_line},
    units::show_duration,
};

use super::actions;
use crate::web::shared::{
    components::{badge, loop_link, outcome_or_status, sentence, size_of},
    cost,
    markdown::{first_line, markdown},
    visitor::Visitor,
    words,
};

/// `address` is that of the run's page, and `more` goes among the facts.
pub(crate) fn show(visitor: &Visitor, listed: &ListedRun, address: &str, more: Markup) -> Markup {
    with_actions(visitor, listed, address, more, actions::in_a_row(visitor, listed, false))
}

/// Renders the latest of a loop's failures, which stands for `count` of them.
pub(crate) fn show_failures(visitor: &Visitor, listed: &ListedRun, address: &str, count: u64) -> Markup {
    let all = format!("/runs?show=failures&loop={}", listed.run.loop_id);
    let more = html! { @if count > 1 { a href=(all) { "and " (counted(count - 1, "earlier failure")) } } };
    with_actions(visitor, listed, address, more, actions::in_a_row(visitor, listed, count > 1))
}

fn with_actions(visitor: &Visitor, listed: &ListedRun, address: &str, more: Markup, actions: Markup) -> Markup {
    let ListedRun { run, cost, todo, wait } = listed;
    let progress = &run.progress;
    let outcome = ending(run).map(|ending| ending.reason.outcome());
    let cause = match (ending(run), &progress.approval) {
        (Some(ending), _) if matches!(outcome, Some(Outcome::Failed | Outcome::Stopped)) => {
            ending.detail.lines().next()
        }
        (None, Some(approval)) if run.status == RunStatus::Waiting && progress.checks.is_empty() => {
            Some(approval.detail.as_str())
        }
        _ => wait.as_deref(),
    };
    let is_open_question = *todo == Some(Todo::Question);
    html! {
        li.row id={ "run-" (run.id) } data-row {
            (badge(outcome_or_status(run.status, outcome)))
            .what {
                a.title.clamp href=(address) { bdi { (title(run)) } }
                @if let Some(cause) = cause { p.cause.clamp { (sentence(&words::for_the_web(cause.trim_end_matches(':')))) } }
                .meta {
                    (loop_link(run.loop_id, run.definition.label()))
                    (size_of(&progress.work.changes))
                    @if outcome == Some(Outcome::Verified) || run.status == RunStatus::Waiting { (proof(progress)) }
                    @if *cost != Cost::default() { span { (cost::in_words(*cost)) } }
                    @if run.status == RunStatus::Running { span { (elapsed(run, visitor.now).unwrap_or_default()) } }
                    (visitor.relative_time(run.finished_at.unwrap_or(run.created_at)))
                    (more)
                }
            }
            (actions)
            @if is_open_question && progress.summary.trim() != title(run) {
                .below.question tabindex="0" { (markdown(&progress.summary)) }
            }
            (actions::reply_in_a_row(visitor, listed))
        }
    }
}

/// Says what a run did, or else what it is about.
pub(crate) fn title(run: &StoredRun) -> String {
    let reason = ending(run).map(|ending| ending.reason);
    let account = || Some(first_line(&run.progress.summary)).filter(|line| !line.is_empty());
    match reason.map(|reason| (reason.outcome(), words::of_reason(reason).headline)) {
        Some((outcome, _)) if outcome.is_good() && run.definition.is_a_try() => headline_of_try(run).into(),
        Some((Outcome::Failed | Outcome::Stopped | Outcome::NothingToDo, headline)) => headline.into(),
        Some((Outcome::NeedsInput, headline)) => account().unwrap_or(headline.into()),
        Some((Outcome::Verified | Outcome::Unverified, _)) => {
            account().or_else(|| changed(run)).unwrap_or_else(|| task(run))
        }
        None if run.status == RunStatus::Waiting => account().or_else(|| changed(run)).unwrap_or_else(|| task(run)),
        None => task(run),
    }
}

pub(super) fn headline_of_try(run: &StoredRun) -> &'static str {
    if run.definition.checks.is_empty() {
        "The setup works, and there are no checks"
    } else {
        "The setup and the checks pass"
    }
}

pub(super) fn ending(run: &StoredRun) -> Option<&Ending> {
    run.progress.ending.as_ref().filter(|_| run.status == RunStatus::Finished)
}

/// Formats how long a run has taken so far, or in all.
pub(super) fn elapsed(run: &StoredRun, now: Timestamp) -> Option<String> {
    let time = run.finished_at.unwrap_or(now).duration_since(run.started_at?).unsigned_abs();
    Some(if run.finished_at.is_none() && time.as_secs() == 0 { "0s".into() } else { show_duration(time) })
}

/// Renders in a few words what the checks and the evidence have shown.
pub(crate) fn proof(progress: &Progress) -> Markup {
    let Evidence { old_tests_pass, new_tests_fail_on_base } = progress.evidence;
    let passed = progress.checks.iter().filter(|check| check.passed).count() as u64;
    html! {
        @if passed > 0 { span { (counted(passed, "check")) " passed" } }
        @match (old_tests_pass, new_tests_fail_on_base) {
            (Some(false), _) => span.warning { "passes only because tests changed" },
            (_, Some(true)) => span.added { "new tests fail on the old code" },
            (_, Some(false)) => span.warning { "new tests pass on the old code too" },
            _ if progress.work.changes.touches_tests => span { "touches tests" },
            _ => {},
        }
    }
}

fn changed(run: &StoredRun) -> Option<String> {
    let changes = &run.progress.work.changes;
    let first = &changes.files.first()?.path;
    Some(match changes.files_changed {
        ..=1 => format!("Changed {first}"),
        files => format!("Changed {first} and {}", counted(files - 1, "other file")),
    })
}

fn task(run: &StoredRun) -> String {
    let definition = &run.definition;
    match &run.subject {
        Some(Subject::Issue { number, title, .. }) => one_line(&format!("#{number} {title}"), 160),
        Some(Subject::Linear { identifier, title, .. }) => one_line(&format!("{identifier} {title}"), 160),
        Some(Subject::Pull { number, .. } | Subject::FollowUp { number, .. }) => format!("Pull request #{number}"),
        Some(Subject::Branch { .. } | Subject::Commit { .. }) | None => {
            let lines = [
                first_line(&definition.instructions),
                one_line(definition.description.as_deref().unwrap_or_default(), 160),
            ];
            lines
                .into_iter()
                .find(|line| !line.is_empty() && !line.contains("{{"))
                .unwrap_or_else(|| one_line(definition.label(), 160))
        }
    }
}
