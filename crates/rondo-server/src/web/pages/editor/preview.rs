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

use crate::web::shared::{
    components::{badge, sentence},
    forms::input,
    visitor::Visitor,
};

const SLOTS_SHOWN: usize = 4;
/// The period that a rehearsal replays unless the visitor chooses another.
pub(super) const DEFAULT_PERIOD: &str = "30d";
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
                        @if let Some(scheduled) = by_schedule.filter(|scheduled| *scheduled != worst) { " On its schedule alone: " b { (scheduled.month_usd) } " in the next 31 days." }
                    }
                } @else {
                    p { "Unknown. A local model has no price, so only the token limits hold it." }
                }
                h2 { "Starts" }
                @for words in &triggers { p { (words) } }
                @if triggers.is_empty() { p { "Only when someone fires it" } }
                @if !next.is_empty() {
                    ul.plain.slots aria-label="Next slots" {
                        @for slot in next.iter().take(SLOTS_SHOWN) {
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
            .pair.end { (input("since", "Replay").options(PERIODS).value(since)) button name="do" value="rehearse" { "Rehearse" } }
            div #rehearsal data-live aria-live="polite" {
                @match report {
                    Some(report) => (report_table(report)),
                    None => p.hint { "Replays real events and the clock through this draft. No agent runs, and it costs nothing." },
                }
            }
        }
    }
}

fn report_table(RehearsalReport { proposed, current, changes, past_runs, .. }: &RehearsalReport) -> Markup {
    let tallies: Vec<&Tally> = [proposed].into_iter().chain(current).collect();
    let usd = |usd: Option<Usd>| usd.map_or("unknown".into(), |usd| usd.to_string());
    let verdict = |admission: &Option<Admission>| {
        admission.as_ref().map_or(badge("no fire"), |admission| badge(admission.verdict))
    };
    let why = |admission: Option<&Admission>| html! { @if let Some(detail) = admission.and_then(|admission| admission.detail.as_ref()) { small { (sentence(detail)) } } };
    html! {
        table.tally {
            thead { tr { td {} th scope="col" { "This draft" } @if current.is_some() { th scope="col" { "Current" } } } }
            tbody {
                @for (index, (verdict, _)) in proposed.by_verdict().iter().enumerate() {
                    tr { th scope="row" { (sentence(&verdict.to_string())) } @for tally in &tallies { @let (_, count) = tally.by_verdict()[index]; td { (count) } } }
                }
                tr { th scope="row" { "Worst case" } @for tally in &tallies { td { (usd(tally.worst_case_usd)) } } }
                tr { th scope="row" { "Likely cost" } @for tally in &tallies { td { (usd(tally.likely_usd)) } } }
            }
        }
        ul.plain {
            @for reason in proposed.reasons.iter().filter(|reason| reason.admission.detail.is_some()) { li { (reason.count) " × " (badge(reason.admission.verdict)) (why(Some(&reason.admission))) } }
        }
        @if current.is_some() { h3 { @if changes.is_empty() { "The current revision decides alike" } @else { "What changes" } } }
        ul.plain { @for change in changes { li { (change.count) " × " (verdict(&change.current)) " → " (verdict(&change.proposed)) } } }
        p.hint { @if *past_runs > 0 { "Going by " (counted(*past_runs, "real run")) "." } @else { "There is no real run to go by yet." } }
    }
}
