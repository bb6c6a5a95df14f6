//! Plain words for Rondo's codes, and for messages that were written with the command line in mind.

mod endings;

use std::sync::LazyLock;

use regex::{Captures, Regex};
use rondo_core::{
    fire::{Admission, FireReason, Source},
    models::provider::Provider,
    problem::Problem,
};

pub(crate) use self::endings::of_reason;

/// The parts of messages that name a command or a key, each with what a page says in its place.
const REPLACEMENTS: [(&str, &str); 9] = [
    ("add `agent: claude`, `agent: codex` or a `command`", "give an agent, such as `claude` or `codex`, or a command"),
    ("it is missing; add it", "it is missing; fill it in"),
    ("`agent_setup` can", "its setup can"),
    ("give its web address in `repos`", "give its web address as the repository"),
    ("give the repository's web address in `repos`", "give the repository's web address"),
    ("change `repos`", "choose another repository"),
    ("its owner, which `take_ownership` makes you,", "its owner"),
    ("give it one in `inputs`", "give it a value when you run the loop, or a default in the loop's `inputs`"),
    ("for which the server was started with --allow-repo", "that the server allows"),
];

/// Gives the label of a status, an outcome or a topic.
pub(crate) fn of_status(word: &str) -> String {
    capitalised(&match word {
        "needs_input" => "question".into(),
        "waiting" | "needs_approval" => "needs approval".into(),
        "over_budget" => "at a limit".into(),
        "draining" => "finishing".into(),
        "drained" => "finished".into(),
        "accept" => "accepted".into(),
        "revise" => "changes asked for".into(),
        other => other.replace('_', " "),
    })
}

/// Names what fired a loop, in words that can follow "by".
pub(crate) fn of_source(source: Source) -> &'static str {
    match source {
        Source::Api | Source::CommandLine => "a request",
        Source::Schedule => "its schedule",
        Source::Event => "an event",
        Source::FollowUp => "a problem with its pull request",
        Source::Message => "a reply",
    }
}

pub(crate) fn of_provider(provider: Provider) -> &'static str {
    match provider {
        Provider::Anthropic => "Anthropic",
        Provider::Openai => "OpenAI",
    }
}

/// Says why a fire had its verdict. The detail of a limit names its key, so that is led in with what it means.
pub(crate) fn of_fire(reason: FireReason, detail: &str) -> String {
    let meaning = match reason {
        FireReason::DayRuns => "The loop has had as many runs as it may in a day",
        FireReason::IssueRuns => "The loop has had as many runs for this issue as it may in a day",
        FireReason::DayBudget => "The loop's budget for the day is used up",
        FireReason::TotalRuns => "The loop has had all its runs",
        FireReason::TotalBudget => "The loop's whole budget is used up",
        FireReason::TotalTime => "The loop's time is over",
        FireReason::ProjectRuns => "The project has had as many runs as it may in a day",
        FireReason::ProjectBudget => "The project's budget for the day is used up",
        FireReason::PoolRuns => "The loops of its pool have had as many runs as they may in a day",
        FireReason::TooManyOpen => "The loop has as many open pull requests as it may",
        FireReason::Filtered => "The event does not meet the trigger's conditions",
        FireReason::TooLate => "No server was there to start it in time",
        _ => return for_the_web(detail),
    };
    format!("{meaning}: {detail}")
}

pub(crate) fn of_admission(admission: &Admission) -> Option<String> {
    admission.detail.as_ref().map(|detail| of_fire(admission.reason, detail))
}

/// Says what an entry of the audit log records.
pub(crate) fn of_action(action: &str) -> String {
    let words = match action {
        "loop.create" => "Created the loop",
        "loop.edit" => "Edited the loop",
        "loop.fire" => "Asked for a run",
        "loop.pause" => "Paused the loop",
        "loop.resume" => "Resumed the loop",
        "loop.drain" => "Let the loop finish its runs",
        "loop.stop" => "Stopped the loop",
        "loop.archive" => "Archived the loop",
        "loop.move" => "Began to move the loop to a repository",
        "loop.dismiss" => "Dismissed an alert",
        "run.cancel" => "Cancelled a run",
        "run.approve" => "Approved a run",
        "run.reject" => "Rejected a run",
        "run.message" => "Replied to a run",
        "run.deliver" => "Offered a run as a pull request",
        "run.redeliver" => "Had a run delivered again",
        "run.dismiss" => "Marked a run as dealt with",
        other => return capitalised(&other.replace(['.', '_'], " ")),
    };
    words.to_owned()
}

/// Gives a problem's cause and remedy, without its key.
pub(crate) fn problem(problem: &Problem) -> String {
    for_the_web(&format!("{}; {}", problem.message, problem.remedy))
}

pub(crate) fn for_the_web(message: &str) -> String {
    static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"`rondo (connections|connectors|environments|sources|secrets|agents|roles) [^`]+` makes (?:one|a \w+)";
        Regex::new(pattern).expect("the pattern is well formed")
    });
    let message =
        COMMAND.replace_all(message, |found: &Captures<'_>| format!("add one under {}", capitalised(&found[1])));
    let message = REPLACEMENTS.iter().fold(message.into_owned(), |message, (old, new)| message.replace(old, new));
    match message.strip_prefix("the key lacks the scope ") {
        Some(scope) => {
            format!("the key that you signed in with may not do this; an admin can make one that has the right {scope}")
        }
        None => message,
    }
}

/// Gives the first word a capital letter, unless it is a name such as `limits.day`.
pub(crate) fn capitalised(words: &str) -> String {
    let first_word = words.split([' ', ',', '\'']).next().unwrap_or_default();
    let first = usize::from(!first_word.is_empty() && first_word.chars().all(|c| c.is_ascii_alphabetic()));
    words[..first].to_ascii_uppercase() + &words[first..]
}
