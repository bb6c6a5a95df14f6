//! The small pieces that pages are made of.

use std::fmt::Display;

use maud::{Markup, Render, html};
use rondo_core::{
    definition::web_address,
    ids::{LoopId, RunId},
    outcome::Outcome,
    run::{Changes, RunStatus},
    text::one_line,
};

use super::words;

pub(crate) fn heading(title: &str, about: &str, actions: Markup) -> Markup {
    html! { header.heading { div { h1 { (one_line(title, 100)) } p.quiet { (sentence(about)) } } .actions { (actions) } } }
}

/// Renders the heading of a page that lies below a list.
pub(crate) fn heading_below(list: (&str, &str), title: Markup, about: Markup, actions: Markup) -> Markup {
    html! {
        header.heading {
            div { p.crumbs { a href=(list.0) { (list.1) } } h1 { (title) } (about) }
            .actions { (actions) }
        }
    }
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
            tbody {
                @for row in rows {
                    tr { @for (heading, cell) in headings.iter().zip(row) { td data-label=(heading) { (cell) } } }
                }
            }
        } }
    }
}

/// Renders labelled values, and leaves out those that are `None`.
pub(crate) fn detail_list<'a>(facts: impl IntoIterator<Item = (&'a str, Option<Markup>)>) -> Markup {
    html! {
        dl.facts {
            @for (name, value) in facts {
                @if let Some(value) = value { div data-label=(name) { dt { (name) } dd { (value) } } }
            }
        }
    }
}

/// Renders a status, verdict or other value of one of Rondo's enums. The stylesheet colours it by its `data-word`.
pub(crate) fn badge(word: impl Display) -> Markup {
    let word = word.to_string();
    toned_badge(&word, &words::of_status(&word))
}

/// Renders a badge with the colour of one word, and a label of its own.
pub(crate) fn toned_badge(word: &str, label: &str) -> Markup {
    html! { span.badge data-word=(word) { (label) } }
}

/// Gives a run's outcome, or its status until it has one.
pub(crate) fn outcome_or_status(status: RunStatus, outcome: Option<Outcome>) -> String {
    outcome.map_or(status.to_string(), |outcome| outcome.to_string())
}

pub(crate) fn run_link(run: RunId, label: &str) -> Markup {
    html! { a href={ "/runs/" (run) } { (label) } }
}

pub(crate) fn loop_link(id: LoopId, label: &str) -> Markup {
    html! { a href={ "/loops/" (id) } { bdi { (one_line(label, 100)) } } }
}

pub(crate) fn line_counts(added: u64, removed: u64) -> Markup {
    html! { span.counts { span.added { "+" (added) } " " span.removed { "−" (removed) } } }
}

pub(crate) fn size_of(changes: &Changes) -> Markup {
    html! { @if changes.files_changed > 0 { (line_counts(changes.insertions, changes.deletions)) } }
}

/// Renders a link to another site. If `url` is not a web address, only the label is rendered.
pub(crate) fn external_link(url: &str, label: &str) -> Markup {
    html! { @if let Ok(url) = web_address(url) { a href=(url) rel="noopener noreferrer" { (label) } } @else { (label) } }
}

/// Renders one of Rondo's own messages, with a capital letter and with the text between backticks as code. A backtick
/// that has no partner stays, and so do those within a quoted command.
pub(crate) fn sentence(message: &str) -> Markup {
    let message = words::capitalised(message);
    let mut cuts = vec![0];
    let mut depth = 0;
    for (index, _) in message.match_indices('`') {
        let is_word_end = message[index + 1..].chars().next().is_none_or(|next| !next.is_alphanumeric());
        let opens = depth == 0 || !is_word_end;
        depth += if opens { 1 } else { -1 };
        if depth == i32::from(opens) {
            cuts.extend([index, index + 1]);
        }
    }
    cuts.push(message.len());
    let parts = cuts.chunks(2).map(|cut| &message[cut[0]..cut[1]]);
    html! {
        @if depth > 0 { (message) } @else {
            @for (index, part) in parts.enumerate() { @if index % 2 == 0 { (part) } @else { code { (part) } } }
        }
    }
}

/// Renders text that a person or an agent wrote, and keeps its line breaks.
pub(crate) fn prose(text: &str) -> Markup {
    html! { p.prose { (text) } }
}

/// Renders what a program printed, in a box of limited height that opens at its end.
pub(crate) fn output(label: &str, text: &str) -> Markup {
    html! { .output tabindex="0" role="group" aria-label=(label) { pre { (text) } } }
}

/// Renders a payload as indented JSON, or as it is if it has been cut short.
pub(crate) fn payload(json: &str) -> Markup {
    let indented =
        serde_json::from_str::<serde_json::Value>(json).map_or_else(|_| json.to_owned(), |value| format!("{value:#}"));
    html! { pre.payload tabindex="0" { (rondo_core::text::visible(&indented)) } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_backticks_that_quote_become_code() {
        for (message, rendered) in [
            ("use `a` or `--b`.", "Use <code>a</code> or <code>--b</code>."),
            ("`echo `x`; exit 2` failed", "<code>echo `x`; exit 2</code> failed"),
            ("a lone ` stays", "A lone ` stays"),
        ] {
            assert_eq!(sentence(message).into_string(), rendered);
        }
    }
}
