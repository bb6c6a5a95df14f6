//! What a period has cost, and how its runs ended. Known spend, estimates and reservations are never added together.

use anyhow::Result;
use jiff::Timestamp;
use maud::{Markup, html};
use rondo_app::runs::totals::{self, DAYS_OF_MERGES, Group, Totals};
use rondo_core::{money::Usd, outcome::Outcome, run::Cost, text::counted, units::show_count};

use super::section::Review;
use crate::web::shared::{
    charts::{Bar, Segment, bar_chart},
    components::loop_link,
    cost, words,
};

const OUTCOMES: [Outcome; 6] = [
    Outcome::Verified,
    Outcome::Unverified,
    Outcome::NothingToDo,
    Outcome::NeedsInput,
    Outcome::Failed,
    Outcome::Stopped,
];

/// Renders what there is besides the known spend.
pub(super) fn besides(cost: Cost) -> Markup {
    let parts = [
        (cost.estimated_usd > Usd(0)).then(|| format!("{} estimated", cost.estimated_usd)),
        (cost.reserved_usd > Usd(0)).then(|| format!("{} reserved", cost.reserved_usd)),
        (cost.unpriced_tokens > 0).then(|| "tokens with no price".to_owned()),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    html! { @if !parts.is_empty() { small { "and " (parts.join(", ")) } } }
}

pub(super) async fn section(
    review: &Review<'_>,
    Totals { outcomes, cost, of_unfinished, costliest }: &Totals,
) -> Result<Markup> {
    let visitor = review.visitor;
    let steps = totals::over_time(&visitor.app, &visitor.caller, &review.period.bounds(visitor)?).await?;
    let per_merge = totals::per_merge(&visitor.app, &visitor.caller).await?;
    let ended = OUTCOMES.iter().filter_map(|outcome| outcomes.iter().find(|group| group.key == *outcome));
    let line = |label: Markup, value: String| html! { div { dt { (label) } dd { (value) } } };
    Ok(html! {
        section #cost {
            h2 { "Cost" }
            .card.flush {
                .entry {
                    dl.sums {
                        (line(html! { "Reported by providers" }, cost.known_usd().to_string()))
                        (line(html! { span title="Calls that were cut off, or whose price is a stand-in" { "Estimated" } }, cost.estimated_usd.to_string()))
                        (line(html! { span title="The most that the calls under way can cost" { "Reserved, not spent" } }, cost.reserved_usd.to_string()))
                        @if cost.unpriced_tokens > 0 {
                            (line(html! { "Tokens with no price" }, show_count(cost.unpriced_tokens)))
                        }
                    }
                    (chart(review, &steps))
                }
                .entry {
                    h3 {
                        a href={ "/runs?period=" (review.period.word()) } {
                            (counted(outcomes.iter().map(|group| group.runs).sum::<u64>(), "finished run"))
                        }
                    }
                    dl.sums {
                        @for Group { key, runs, cost } in ended {
                            (line(html! { a.legend data-word=(key) href=(review.list_of(&key.to_string())) { (runs) " " (label(*key, *runs)) } }, cost::in_words(*cost)))
                        }
                        @if of_unfinished.usd > Usd(0) {
                            (line(html! { span.legend data-word="running" { "Not finished yet" } }, cost::in_words(*of_unfinished)))
                        }
                    }
                }
                @if !costliest.is_empty() {
                    .entry { h3 { "Their costliest loops" } dl.sums { @for Group { key, cost, .. } in costliest {
                        (line(loop_link(key.id, key.definition.label()), cost::in_words(*cost)))
                    } } }
                }
                @if let Some((merges, usd)) = per_merge {
                    .entry {
                        dl.sums { (line(html! { "Cost per merged change" }, usd.to_string())) }
                        small {
                            "All spend of " (DAYS_OF_MERGES / 7) " weeks, estimates included, over "
                            (counted(merges, "merge")) "."
                        }
                    }
                }
            }
        }
    })
}

fn label(outcome: Outcome, runs: u64) -> String {
    match outcome {
        Outcome::NeedsInput => if runs == 1 { "question" } else { "questions" }.to_owned(),
        Outcome::NothingToDo => "with nothing to do".to_owned(),
        other => words::of_status(&other.to_string()).to_lowercase(),
    }
}

fn chart(review: &Review<'_>, steps: &[Group<Timestamp>]) -> Markup {
    let (format, unit) = if review.period.is_counted_in_days() { ("%a %-d %b", "day") } else { ("%a %R", "hour") };
    let when = |step: &Group<Timestamp>| review.visitor.local(step.key, format);
    let bar = |step: &Group<Timestamp>| Bar {
        title: format!("{}: {} in {}", when(step), cost::in_words(step.cost), counted(step.runs, "run")),
        segments: vec![
            Segment { word: "spend", value: step.cost.known_usd().0 as f64 },
            Segment { word: "estimate", value: step.cost.estimated_usd.0 as f64 },
        ],
    };
    let Some(peak) = steps.iter().max_by_key(|step| step.cost.usd).filter(|peak| peak.cost.usd > Usd(0)) else {
        return html! {};
    };
    let top = |_| format!("Costliest {unit}: {}, {}", when(peak), cost::in_words(peak.cost));
    bar_chart(&steps.iter().map(bar).collect::<Vec<_>>(), [&when(&steps[0]), "now"], top)
}
