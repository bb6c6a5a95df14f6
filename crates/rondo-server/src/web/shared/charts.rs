//! Charts, as SVG that stretches to fit its card. Their captions are HTML beside the SVG, so that the text is not
//! stretched.

use maud::{Markup, html};
use rondo_app::loops::trends::Activity;
use rondo_core::run::Measurement;

use super::{components::outcome_or_status, words::of_status};

/// The number of runs that a run strip has room for.
pub(crate) const STRIP_RUNS: u16 = 20;
/// The height of every chart, in the units of its `viewBox`.
const HEIGHT: f64 = 100.0;

pub(crate) struct Bar {
    pub(crate) title: String,
    /// The stacked segments, from the bottom up.
    pub(crate) segments: Vec<Segment>,
}

pub(crate) struct Segment {
    /// The `data-word` by which the stylesheet colours the segment.
    pub(crate) word: &'static str,
    pub(crate) value: f64,
}

/// Renders stacked bars. `ends` label the first bar and the last, and `top` words the height of the tallest.
pub(crate) fn bar_chart(bars: &[Bar], ends: [&str; 2], top: impl Fn(f64) -> String) -> Markup {
    let sum = |segments: &[Segment]| segments.iter().map(|segment| segment.value).sum::<f64>();
    let max = bars.iter().map(|bar| sum(&bar.segments)).fold(0.0, f64::max);
    let scaled = |value: f64| value / max * HEIGHT;
    let titles: Vec<&str> = bars.iter().filter(|bar| sum(&bar.segments) > 0.0).map(|bar| bar.title.as_str()).collect();
    let shapes = html! {
        @for (index, Bar { title, segments }) in bars.iter().enumerate() {
            g {
                title { (title) }
                rect.slot x=(index * 10) width="10" height=(HEIGHT) {}
                @for (below, Segment { word, value }) in segments.iter().enumerate().filter(|(_, segment)| segment.value > 0.0) {
                    rect data-word=(word) x=(index * 10 + 1) width="8" height=(format!("{:.2}", scaled(*value)))
                        y=(format!("{:.2}", HEIGHT - scaled(sum(&segments[..=below])))) {}
                }
            }
        }
    };
    let label = if titles.is_empty() { "Nothing yet".to_owned() } else { titles.join("; ") };
    chart_frame(&if max > 0.0 { top(max) } else { String::new() }, bars.len() * 10, &label, shapes, ends)
}

/// Renders a line through the value that was kept after each run, and a dot for each result. Each measurement comes
/// with whether it was kept.
pub(crate) fn metric_chart(measurements: &[(Measurement, bool)]) -> Markup {
    let kept = measurements.iter().map(|(run, is_kept)| run.after.filter(|_| *is_kept).unwrap_or(run.before));
    let line: Vec<f64> = measurements.first().map(|(first, _)| first.before).into_iter().chain(kept).collect();
    let all = line.iter().copied().chain(measurements.iter().filter_map(|(run, _)| run.after));
    let (low, high) = all.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
    let point = |index: usize, value: f64| {
        let share = if high > low { (value - low) / (high - low) } else { 0.5 };
        format!("{} {:.2}", index * 10, HEIGHT * (0.92 - 0.84 * share))
    };
    let points: Vec<String> = line.iter().enumerate().map(|(index, value)| point(index, *value)).collect();
    let shapes = html! {
        polyline points=(points.join(" ")) {}
        @for (index, (run, is_kept)) in (1..).zip(measurements) {
            @if let Some(after) = run.after {
                path.dot data-word=(if *is_kept { "spend" } else { "failed" }) d={ "M" (point(index, after)) "h0" } {
                    title { (after) @if !is_kept { ", not kept" } }
                }
            }
        }
    };
    let [first, last] = [line.first(), line.last()].map(|value| value.map(f64::to_string).unwrap_or_default());
    let label = format!("The metric went from {first} to {last}");
    chart_frame(
        &format!("Highest: {high}"),
        measurements.len() * 10,
        &label,
        shapes,
        [&format!("from {first}"), &format!("now {last}")],
    )
}

/// Puts shapes into an SVG with its captions. `label` describes the chart to a screen reader.
fn chart_frame(top: &str, width: usize, label: &str, shapes: Markup, [first, last]: [&str; 2]) -> Markup {
    html! {
        .chart {
            span.top { (top) }
            svg viewBox={ "0 0 " (width) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label=(label) { (shapes) }
            .ends { span { (first) } span { (last) } }
        }
    }
}

/// Renders a loop's latest runs as a row of coloured marks, with the newest on the right.
pub(crate) fn run_strip(activity: &Activity) -> Markup {
    let words: Vec<String> = activity.runs.iter().map(|run| outcome_or_status(run.status, run.outcome)).collect();
    let label = if words.is_empty() {
        "No runs yet".into()
    } else {
        format!(
            "Latest runs, oldest first: {}",
            words.iter().map(|word| of_status(word)).collect::<Vec<_>>().join(", ")
        )
    };
    html! {
        span.strip role="img" aria-label=(label) {
            @for _ in words.len()..STRIP_RUNS.into() { i {} }
            @for word in &words { i data-word=(word) title=(of_status(word)) {} }
        }
    }
}
