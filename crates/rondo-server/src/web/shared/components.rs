//! The small pieces that pages are made of.

use std::fmt::Display;

use jiff::Timestamp;
use maud::{Markup, Render, html};
use rondo_core::{
    definition::web_address, fire::Source, ids::RunId, models::usage::Amount, outcome::Outcome, run::RunStatus,
    text::one_line, units::show_count,
};

pub(crate) fn exact_time(time: Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}

pub(crate) fn heading(title: &str, about: &str, actions: Markup) -> Markup {
    html! { header.heading { div { h1 { (one_line(title, 100)) } p.quiet { (sentence(about)) } } .actions { (actions) } } }
}

/// Renders what a list shows when it has no items. `next` says what to do about that.
pub(crate) fn empty_state(title: &str, next: impl Render) -> Markup {
    html! { .card.empty { p.title { (title) } p.quiet { (next) } } }
}

/// Renders a table. On a phone each row becomes a block whose cells carry their headings.
pub(crate) fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [Markup; N]>) -> Markup {
    html! {
        .card.flush { table {
            thead { tr { @for heading in headings { th scope="col" { span.unseen[heading == "Actions"] { (heading) } } } } }
            tbody { @for row in rows { tr { @for (heading, cell) in headings.iter().zip(row) { td data-label=(heading) { (cell) } } } } }
        } }
    }
}

/// Renders labelled values, and leaves out those that are `None`.
pub(crate) fn detail_list<'a>(facts: impl IntoIterator<Item = (&'a str, Option<Markup>)>) -> Markup {
    html! { dl.facts { @for (name, value) in facts { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } } } }
}

/// Renders a status, verdict or other value of one of Rondo's enums. The stylesheet colours it by its `data-word`.
pub(crate) fn badge(word: impl Display) -> Markup {
    html! { span.badge data-word=(word.to_string()) { (with_spaces(word)) } }
}

/// Turns a snake_case name into words.
pub(crate) fn with_spaces(word: impl Display) -> String {
    word.to_string().replace('_', " ")
}

/// Gives a run's outcome, or its status until it has one.
pub(crate) fn outcome_or_status(status: RunStatus, outcome: Option<Outcome>) -> String {
    outcome.map_or(status.to_string(), |outcome| outcome.to_string())
}

/// Names what fired a loop, in words that can follow "by".
pub(crate) fn source_label(source: Source) -> &'static str {
    match source {
        Source::Api | Source::CommandLine => "a call",
        Source::Schedule => "its schedule",
        Source::Event => "an event",
        Source::FollowUp => "a follow-up",
        Source::Message => "a message",
    }
}

pub(crate) fn run_link(run: RunId) -> Markup {
    html! { a.code href={ "/runs/" (run) } { (short_id(run)) } }
}

/// Gives the last eight digits of a run's id. The start of an id is its time, so only the end tells two apart.
pub(crate) fn short_id(run: RunId) -> String {
    run.to_string().split_off(28)
}

/// Renders a link to another site. If `url` is not a web address, only the label is rendered.
pub(crate) fn external_link(url: &str, label: &str) -> Markup {
    html! { @if let Ok(url) = web_address(url) { a href=(url) rel="noopener noreferrer" { (label) } } @else { (label) } }
}

/// Renders one of Rondo's own messages, with a capital letter and with the text between backticks as code.
pub(crate) fn sentence(words: &str) -> Markup {
    let first = words
        .split(' ')
        .next()
        .filter(|word| word.chars().all(|c| c.is_ascii_alphabetic()))
        .map_or(0, |word| word.len().min(1));
    let words = words[..first].to_ascii_uppercase() + &words[first..];
    html! { @for (index, part) in words.split('`').enumerate() { @if index % 2 == 0 { (part) } @else { code { (part) } } } }
}

/// Renders text that a person or an agent wrote, and keeps its line breaks.
pub(crate) fn prose(text: &str) -> Markup {
    html! { p.prose { (text) } }
}

/// Formats spend in dollars, or in tokens if the model has no price, so that it does not look free.
pub(crate) fn show_amount(Amount { tokens, usd }: Amount) -> String {
    if usd.0 == 0 && tokens > 0 { format!("{} tokens", show_count(tokens)) } else { usd.to_string() }
}
