//! What the editor shows before a draft is saved: when it fires, its worst-case bill, and its rehearsal.

use anyhow::Result;
use maud::{Markup, html};
use rondo_app::{
    fires::rehearsal,
    loops::previews::{self, Preview},
};
use rondo_core::{
    fire::{Admission, Verdict},
    identity::access::Denied,
    loops::{Loop, LoopStatus, forecast::Forecast},
    money::Usd,
    rehearsal::{RehearsalReport, Tally},
    text::counted,
    units,
};

use crate::web::shared::{components::sentence, forms::input, visitor::Visitor, words};

const SLOTS_SHOWN: usize = 3;
const PERIODS: [(&str, &str); 3] = [("30d", "The last 30 days"), ("7d", "The last 7 days"), ("1d", "The last day")];

pub(super) async fn forecast(visitor: &Visitor, preview: Option<&Preview>, replaced: Option<&Loop>) -> Result<Markup> {
    let Some(preview) = preview else {
        return Ok(html! {
            section #forecast .card {
                h2 { "The most that it can cost" } p.quiet { "It shows once the problems are mended." }
            }
        });
    };
    let Forecast { triggers, next, worst_case, by_schedule, warnings } =
        previews::forecast(&visitor.app, preview).await?;
    let halted = replaced.map(|it| it.state.status).filter(|status| *status != LoopStatus::Active);
    let definition = &preview.loop_.definition;
    Ok(html! {
        section #forecast .card {
            h2 { "The most that it can cost" }
            @if let Some(worst) = worst_case {
                p.figure { (worst.day_usd) small { "a day, and " (worst.month_usd) " a month" } }
                p.hint {
                    "Its limits hold it to that, whatever fires it."
                    @if let Some(scheduled) = by_schedule.filter(|scheduled| scheduled.month_usd != worst.month_usd) {
                        " On its schedule alone: " b { (scheduled.month_usd) } " in the next 31 days."
                    }
                }
            } @else {
                p { "Unknown. A local model has no price, so only the token limits hold it." }
            }
            h2 { "Starts" }
            @for words in &triggers { p { (words) } }
            @if triggers.is_empty() { p { "Only on request" } }
            @if let Some(status) = halted {
                p.alert {
                    "The loop is " (words::of_status(&status.to_string()).to_lowercase())
                    ". Saving does not resume it, so it starts no run."
                }
            } @else if !next.is_empty() {
                ul.slots aria-label="Next runs" { @for slot in next.iter().take(SLOTS_SHOWN) {
                    li {
                        @if *slot <= visitor.app.now() {
                            b { "At once, when you save it" }
                        } @else {
                            (visitor.local(*slot, "%a %-d %b, %R %Z"))
                        }
                    }
                } }
            }
            @for warning in &warnings {
                @if warning.contains("model key") {
                    p.alert { "It cannot run until there is " a href="/start#model" { "a model key" } "." }
                } @else {
                    p.alert { (sentence(warning)) }
                }
            }
            @if definition.checks.is_empty() { p.hint { "With no checks, none of its runs can be verified." } }
        }
    })
}

/// Replays the period `since` through the preview, if one is given.
pub(super) async fn rehearsal(
    visitor: &Visitor,
    since: &str,
    preview: Option<&Preview>,
    replaced: Option<&Loop>,
) -> Result<Markup> {
    let report = match preview {
        Some(preview) => {
            let period = units::duration(since).map_err(|problem| Denied::from(problem.at_key("since")))?;
            Some(rehearsal::rehearse(&visitor.app, &visitor.caller, &preview.loop_, replaced.cloned(), period).await?)
        }
        None => None,
    };
    Ok(html! {
        section.card {
            h2 { "Rehearsal" }
            .pair.end {
                (input("since", "Replay").options(PERIODS).value(since))
                button name="do" value="rehearse" { "Rehearse" }
            }
            div #rehearsal aria-live="polite" {
                @match &report {
                    Some(report) => (report_table(report)),
                    None => p.hint {
                        "Replays real events and the clock through a draft that has no problems. No agent runs, and \
                         it costs nothing."
                    },
                }
            }
        }
    })
}

fn report_table(RehearsalReport { proposed, current, changes, past_runs, .. }: &RehearsalReport) -> Markup {
    let tallies: Vec<&Tally> = [proposed].into_iter().chain(current).collect();
    let usd = |usd: Option<Usd>| usd.map_or("unknown".into(), |usd| usd.to_string());
    html! {
        table.tally {
            thead { tr { td {} th scope="col" { "This draft" } @if current.is_some() { th scope="col" { "Current" } } } }
            tbody {
                @for (index, (verdict, _)) in proposed.by_verdict().iter().enumerate() {
                    tr {
                        th scope="row" { (sentence(&verdict.to_string())) }
                        @for tally in &tallies { @let (_, count) = tally.by_verdict()[index]; td { (count) } }
                    }
                }
                tr { th scope="row" { "Worst case" } @for tally in &tallies { td { (usd(tally.worst_case_usd)) } } }
                tr { th scope="row" { "Likely cost" } @for tally in &tallies { td { (usd(tally.likely_usd)) } } }
            }
        }
        @for reason in &proposed.reasons { @if let Some(why) = words::of_admission(&reason.admission) {
            p { (counted(reason.count, "time")) " it would " (would(Some(&reason.admission))) "." small { (sentence(&why)) } }
        } }
        @if current.is_some() { h3 { @if changes.is_empty() { "The current revision decides alike" } @else { "What changes" } } }
        @for change in changes {
            p {
                (counted(change.count, "time")) " the draft would " (would(change.proposed.as_ref()))
                ", where the current revision would " (would(change.current.as_ref())) "."
            }
        }
        p.hint {
            @if *past_runs > 0 {
                "Going by " (counted(*past_runs, "real run")) "."
            } @else {
                "There is no real run to go by yet."
            }
        }
    }
}

/// Gives the words that follow "would".
fn would(admission: Option<&Admission>) -> &'static str {
    match admission.map(|admission| admission.verdict) {
        None => "do nothing",
        Some(Verdict::Started) => "start a run",
        Some(Verdict::Queued) => "queue a run",
        Some(Verdict::Joined) => "join a waiting run",
        Some(Verdict::Skipped) => "skip a run",
        Some(Verdict::Refused) => "refuse a run",
        Some(Verdict::Missed) => "miss its time",
    }
}
