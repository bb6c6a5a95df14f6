//! The small pieces that pages are made of.

use std::{fmt::Display, str::FromStr};

use jiff::Timestamp;
use maud::{Markup, Render, html};
use rondo_core::{
    definition::web_address,
    fire::Source,
    ids::RunId,
    models::usage::Amount,
    outcome::Outcome,
    page::{Listing, Page},
    run::RunStatus,
    text::{in_url, one_line},
    units::show_count,
};
use uuid::Uuid;

use super::session::Visitor;

const ROWS: u16 = 25;

impl Visitor {
    pub(super) fn rows(&self) -> Page {
        self.rows_of::<Uuid>()
    }

    pub(super) fn rows_of<Id: FromStr + Display>(&self) -> Page {
        Page { limit: ROWS, starting_after: self.query.get("after").parse::<Id>().ok().map(|id| id.to_string()) }
    }

    /// `kept` are the parts of the query that choose the list.
    pub(super) fn pager<T>(&self, listing: &Listing<T>, kept: &[&str], id: impl Fn(&T) -> String) -> Markup {
        let query: String =
            kept.iter().filter_map(|name| Some(format!("{name}={}&", in_url(&self.query.given(name)?)))).collect();
        let older = listing.items.last().filter(|_| listing.has_more).map(id);
        html! {
            nav.pager aria-label="Pages" {
                @if self.query.given("after").is_some() { a.button href={ (self.path) "?" (query) } { "Newest" } }
                @if let Some(id) = older { a.button href={ (self.path) "?" (query) "after=" (id) } { "Older" } }
            }
        }
    }

    /// Tabs that a part of the query chooses between. The first has no word.
    pub(super) fn tabs(&self, name: &str, tabs: &[(&str, &str)]) -> Markup {
        html! {
            nav.tabs aria-label="Views" {
                @for (word, label) in tabs {
                    a href={ (self.path) @if !word.is_empty() { "?" (name) "=" (word) } }
                        aria-current=[(self.query.get(name) == *word).then_some("page")] { (label) }
                }
            }
        }
    }

    /// How long ago, or how soon.
    pub(super) fn when(&self, time: Timestamp) -> Markup {
        let ahead = time.duration_since(self.now);
        let span = match ahead.as_mins().unsigned_abs() {
            0 => "under a minute".to_owned(),
            minutes @ ..90 => format!("{minutes} min"),
            minutes @ ..2880 => format!("{} h", (minutes + 30) / 60),
            minutes => format!("{} days", (minutes + 720) / 1440),
        };
        let words = match ahead.is_positive() {
            true => format!("in {span}"),
            false if ahead.as_mins() == 0 => "just now".to_owned(),
            false => format!("{span} ago"),
        };
        html! { time datetime=(format!("{time:.3}")) title=(exactly(time)) { (words) } }
    }
}

pub(super) fn exactly(time: Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}

pub(super) fn heading(title: &str, about: &str, actions: Markup) -> Markup {
    html! { header.heading { div { h1 { (one_line(title, 100)) } p.quiet { (sentence(about)) } } .actions { (actions) } } }
}

/// What a list says in place of having no items: what they are for, and what to do.
pub(super) fn empty(title: &str, next: impl Render) -> Markup {
    html! { .card.empty { p.title { (title) } p.quiet { (next) } } }
}

/// On a phone each row becomes a block, whose cells carry their headings.
pub(super) fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [Markup; N]>) -> Markup {
    html! {
        .card.flush { table {
            thead { tr { @for heading in headings { th scope="col" { span.unseen[heading == "Actions"] { (heading) } } } } }
            tbody { @for row in rows { tr { @for (heading, cell) in headings.iter().zip(row) { td data-label=(heading) { (cell) } } } } }
        } }
    }
}

pub(super) fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Option<Markup>)>) -> Markup {
    html! { dl.facts { @for (name, value) in facts { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } } } }
}

/// For a word of one of Rondo's closed sets. The stylesheet gives each its colour.
pub(super) fn badge(word: impl Display) -> Markup {
    html! { span.badge data-word=(word.to_string()) { (spaced(word)) } }
}

pub(super) fn spaced(word: impl Display) -> String {
    word.to_string().replace('_', " ")
}

/// The outcome, or the status until there is one.
pub(super) fn standing(status: RunStatus, outcome: Option<Outcome>) -> String {
    outcome.map_or(status.to_string(), |outcome| outcome.to_string())
}

pub(super) fn cause(source: Source) -> &'static str {
    match source {
        Source::Api | Source::CommandLine => "a call",
        Source::Schedule => "its schedule",
        Source::Event => "an event",
        Source::FollowUp => "a follow-up",
    }
}

pub(super) fn run_link(run: RunId) -> Markup {
    html! { a.code href={ "/runs/" (run) } { (short(run)) } }
}

/// The start of an id is its time, so only the end tells two apart.
pub(super) fn short(run: RunId) -> String {
    run.to_string().split_off(28)
}

/// Any other kind of address stays text.
pub(super) fn outside_link(url: &str, label: &str) -> Markup {
    html! { @if let Ok(url) = web_address(url) { a href=(url) rel="noopener noreferrer" { (label) } } @else { (label) } }
}

/// One of Rondo's own messages, with a capital and with what is between backticks as code.
pub(super) fn sentence(words: &str) -> Markup {
    let first = words
        .split(' ')
        .next()
        .filter(|word| word.chars().all(|c| c.is_ascii_alphabetic()))
        .map_or(0, |word| word.len().min(1));
    let words = words[..first].to_ascii_uppercase() + &words[first..];
    html! { @for (index, part) in words.split('`').enumerate() { @if index % 2 == 0 { (part) } @else { code { (part) } } } }
}

/// Someone else's text, with its lines kept.
pub(super) fn prose(text: &str) -> Markup {
    html! { p.prose { (text) } }
}

/// In tokens where the model has no price, which must not read as free.
pub(super) fn amount(Amount { tokens, usd }: Amount) -> String {
    if usd.0 == 0 && tokens > 0 { format!("{} tokens", show_count(tokens)) } else { usd.to_string() }
}
