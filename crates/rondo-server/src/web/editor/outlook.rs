//! What the editor shows before a draft is saved: when it fires, its worst-case bill, and its rehearsal.

use maud::{Markup, html};
use rondo_app::loops::previews::{self, Preview};
use rondo_core::{
    fire::Admission,
    loops::forecast::Forecast,
    money::Usd,
    rehearsal::{RehearsalReport, Tally},
    text::counted,
};

use crate::web::{
    forms::input,
    parts::{badge, sentence},
    session::Visitor,
};

const SLOTS: usize = 4;
const PERIODS: [(&str, &str); 3] = [("1d", "The last day"), ("7d", "The last 7 days"), ("30d", "The last 30 days")];

pub(super) async fn forecast(visitor: &Visitor, preview: Option<&Preview>) -> anyhow::Result<Markup> {
    let forecast = match preview {
        Some(preview) => Some((preview.loop_.definition.zone(), previews::forecast(&visitor.app, preview).await?)),
        None => None,
    };
    Ok(html! {
        section #forecast .card data-live {
            h2 { "Worst-case bill" }
            @if let Some((zone, Forecast { triggers, next, worst_case, by_schedule, warnings })) = forecast {
                @if let Some(worst) = worst_case {
                    p.figure { (worst.day_usd) small { "a day, and " (worst.month_usd) " a month" } }
                    p.hint {
                        "Its limits hold it to that, whatever fires it."
                        @if let Some(less) = by_schedule.filter(|less| *less != worst) { " On its schedule alone: " b { (less.month_usd) } " in the next 31 days." }
                    }
                } @else {
                    p { "Unknown. A local model has no price, so only the token limits hold it." }
                }
                h2 { "Starts" }
                @for words in &triggers { p { (words) } }
                @if triggers.is_empty() { p { "Only when someone fires it" } }
                @if !next.is_empty() {
                    ul.plain.slots aria-label="Next slots" {
                        @for slot in next.iter().take(SLOTS) {
                            li { @if *slot <= visitor.app.now() { b { "At once, when you save it" } } @else { (slot.to_zoned_datetime(zone.clone()).strftime("%a %-d %b, %T %Z")) } }
                        }
                    }
                }
                @for warning in &warnings { p.alert { (sentence(warning)) ", under " a href="/secrets" target="_blank" { "Secrets" } "." } }
            } @else {
                p.quiet { "It shows once the marked problems are mended." }
            }
        }
    })
}

pub(super) fn rehearsal(since: &str, report: Option<&RehearsalReport>) -> Markup {
    html! {
        section.card {
            h2 { "Rehearsal" }
            .pair.end { (input("since", "Replay").among(PERIODS).value(since)) button name="do" value="rehearse" { "Rehearse" } }
            div #rehearsal data-live aria-live="polite" {
                @match report {
                    Some(report) => (findings(report)),
                    None => p.hint { "Replays real events and the clock through this draft. No agent runs, and it costs nothing." },
                }
            }
        }
    }
}

fn findings(RehearsalReport { proposed, current, changes, past_runs, .. }: &RehearsalReport) -> Markup {
    let tallies: Vec<&Tally> = [proposed].into_iter().chain(current).collect();
    let usd = |usd: Option<Usd>| usd.map_or("unknown".into(), |usd| usd.to_string());
    let verdict = |admission: &Option<Admission>| admission.as_ref().map_or(badge("no fire"), |it| badge(it.verdict));
    let why = |admission: Option<&Admission>| html! { @if let Some(detail) = admission.and_then(|it| it.detail.as_ref()) { small { (sentence(detail)) } } };
    html! {
        table.tally {
            thead { tr { td {} th scope="col" { "This draft" } @if current.is_some() { th scope="col" { "Current" } } } }
            tbody {
                @for (index, (verdict, _)) in proposed.by_verdict().iter().enumerate() {
                    tr { th scope="row" { (sentence(&verdict.to_string())) } @for it in &tallies { td { (it.by_verdict()[index].1) } } }
                }
                tr { th scope="row" { "Worst case" } @for it in &tallies { td { (usd(it.worst_case_usd)) } } }
                tr { th scope="row" { "Likely cost" } @for it in &tallies { td { (usd(it.likely_usd)) } } }
            }
        }
        ul.plain {
            @for it in proposed.reasons.iter().filter(|it| it.admission.detail.is_some()) { li { (it.count) " × " (badge(it.admission.verdict)) (why(Some(&it.admission))) } }
        }
        @if current.is_some() { h3 { @if changes.is_empty() { "The current revision decides alike" } @else { "What changes" } } }
        ul.plain { @for it in changes { li { (it.count) " × " (verdict(&it.current)) " → " (verdict(&it.proposed)) } } }
        p.hint { @if *past_runs > 0 { "Going by " (counted(*past_runs, "real run")) "." } @else { "There is no real run to go by yet." } }
    }
}
