//! Charts, as SVG that stretches to its card. Their words are HTML beside them, so that they do not stretch too.

use maud::{Markup, html};
use rondo_app::loops::trends::Activity;
use rondo_core::{budget::Cap, models::usage::Amount, run::Measurement, units::show_count};

use super::parts::{amount, spaced, standing};

pub(super) const STRIP_RUNS: u16 = 20;
const HEIGHT: f64 = 100.0;

pub(super) struct Bar {
    pub(super) title: String,
    /// From the bottom up, each with the word that colours it.
    pub(super) parts: Vec<(&'static str, f64)>,
}

/// `ends` label the first bar and the last, and `top` the height of the tallest.
pub(super) fn bars(bars: &[Bar], ends: [&str; 2], top: impl Fn(f64) -> String) -> Markup {
    let sum = |parts: &[(&str, f64)]| parts.iter().map(|(_, value)| value).sum::<f64>();
    let most = bars.iter().map(|bar| sum(&bar.parts)).fold(0.0, f64::max);
    let scaled = |value: f64| value / most * HEIGHT;
    let told: Vec<&str> = bars.iter().filter(|bar| sum(&bar.parts) > 0.0).map(|bar| bar.title.as_str()).collect();
    let shapes = html! {
        @for (index, Bar { title, parts }) in bars.iter().enumerate() {
            g {
                title { (title) }
                rect.slot x=(index * 10) width="10" height=(HEIGHT) {}
                @for (below, (word, value)) in parts.iter().enumerate().filter(|(_, (_, value))| *value > 0.0) {
                    rect data-word=(word) x=(index * 10 + 1) width="8" height=(format!("{:.2}", scaled(*value)))
                        y=(format!("{:.2}", HEIGHT - scaled(sum(&parts[..=below])))) {}
                }
            }
        }
    };
    let label = if told.is_empty() { "Nothing yet".to_owned() } else { told.join("; ") };
    framed(&if most > 0.0 { top(most) } else { String::new() }, (bars.len() * 10, &label), shapes, ends)
}

/// The value that was kept after each run, and a dot for each result.
pub(super) fn curve(measured: &[(Measurement, bool)]) -> Markup {
    let kept = measured.iter().map(|(run, is_kept)| run.after.filter(|_| *is_kept).unwrap_or(run.before));
    let line: Vec<f64> = measured.first().map(|(first, _)| first.before).into_iter().chain(kept).collect();
    let all = line.iter().copied().chain(measured.iter().filter_map(|(run, _)| run.after));
    let (low, high) = all.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
    let point = |index: usize, value: f64| {
        let share = if high > low { (value - low) / (high - low) } else { 0.5 };
        format!("{} {:.2}", index * 10, HEIGHT * (0.92 - 0.84 * share))
    };
    let points: Vec<String> = line.iter().enumerate().map(|(index, value)| point(index, *value)).collect();
    let shapes = html! {
        polyline points=(points.join(" ")) {}
        @for (index, (run, is_kept)) in (1..).zip(measured) {
            @if let Some(after) = run.after {
                path.dot data-word=(if *is_kept { "spend" } else { "failed" }) d={ "M" (point(index, after)) "h0" } {
                    title { (after) @if !is_kept { ", not kept" } }
                }
            }
        }
    };
    let [first, last] = [line.first(), line.last()].map(|value| value.map(f64::to_string).unwrap_or_default());
    let label = format!("The metric went from {first} to {last}");
    framed(&high.to_string(), (measured.len() * 10, &label), shapes, [&format!("from {first}"), &format!("now {last}")])
}

fn framed(top: &str, (width, label): (usize, &str), shapes: Markup, [first, last]: [&str; 2]) -> Markup {
    html! {
        .chart {
            span.top { (top) }
            svg viewBox={ "0 0 " (width) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label=(label) { (shapes) }
            .ends { span { (first) } span { (last) } }
        }
    }
}

/// A loop's latest runs, with the newest on the right.
pub(super) fn strip(pulse: &Activity) -> Markup {
    let words: Vec<String> = pulse.runs.iter().map(|run| standing(run.status, run.outcome)).collect();
    let label = if words.is_empty() {
        "No runs yet".into()
    } else {
        format!("Latest runs, oldest first: {}", spaced(words.join(", ")))
    };
    html! {
        span.strip role="img" aria-label=(label) {
            @for _ in words.len()..STRIP_RUNS.into() { i {} }
            @for word in &words { i data-word=(word) title=(spaced(word)) {} }
        }
    }
}

/// Against the cap in dollars, or in tokens for a model with no price.
pub(super) fn gauge(used: Amount, cap: Cap) -> Markup {
    let (value, most, words) = match cap.usd.filter(|_| used.usd.0 > 0 || used.tokens == 0) {
        Some(usd) => (used.usd.0, usd.0, usd.to_string()),
        None => (used.tokens, cap.tokens.unwrap_or_default(), show_count(cap.tokens.unwrap_or_default())),
    };
    html! {
        span.gauge {
            span { (amount(used)) span.quiet { " of " (words) } }
            progress value=(value) max=(most) data-word=[(value > most / 5 * 4).then_some("near")] aria-label="Spend against its cap" {}
        }
    }
}
