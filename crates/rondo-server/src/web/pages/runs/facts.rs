//! The facts beside a run: its time, its spend, what fired it and who did the work.

use maud::{Markup, html};
use rondo_app::{fires::causes::FireWithCause, runs::search::ListedRun};
use rondo_core::{
    run::{Run, RunStatus},
    text::counted,
    units::show_count,
};

use super::row;
use crate::web::shared::{
    components::{detail_list, external_link, payload, run_link},
    cost,
    visitor::Visitor,
    words,
};

pub(super) fn show(visitor: &Visitor, run: &Run, listed: &ListedRun, cause: Option<&FireWithCause>) -> Markup {
    let text = |text: &Option<String>| text.as_ref().map(|text| html! { span.clamp { (text) } });
    let spend = html! {
        (cost::with_reservation(listed.cost))
        @if run.spend.calls > 0 { small { (show_count(run.spend.tokens)) " tokens in " (counted(run.spend.calls, "call")) } }
    };
    let time = row::elapsed(&listed.run, visitor.now).filter(|_| run.status != RunStatus::Waiting);
    let inputs = html! { @for (name, value) in &run.inputs { .clamp { (name) ": " (value) } } };
    let deliveries = html! {
        @for it in &run.deliveries { div { (external_link(&it.url, &words::of_status(&it.kind.to_string()))) } }
    };
    let approver = run.approval.as_ref().and_then(|approval| {
        Some(html! { bdi { (approval.approved_by.as_ref()?) } @if let Some(comment) = &approval.comment { small.clamp { (comment) } } })
    });
    detail_list([
        (if run.status == RunStatus::Finished { "Took" } else { "Elapsed" }, time.map(|time| html! { (time) })),
        ("Spend", Some(spend)),
        (
            "Fired",
            Some(html! { (visitor.relative_time(run.created_at)) @if let Some(cause) = cause { (fired_by(cause)) } }),
        ),
        ("Continues", run.continues.map(|earlier| run_link(earlier, "An earlier run"))),
        ("Inputs", (!run.inputs.is_empty()).then_some(inputs)),
        ("Agent", text(&run.agent)),
        ("Model", text(&run.model)),
        ("Attempts", (run.attempts > 1).then(|| html! { (run.attempts) })),
        ("Base commit", run.base_commit.as_ref().map(|commit| html! { code { (format!("{commit:.10}")) } })),
        ("Worker", text(&run.worker)),
        ("Approved by", approver),
        ("Delivered", (!run.deliveries.is_empty()).then_some(deliveries)),
        ("Id", Some(html! { code.id { (run.id) } })),
    ])
}

fn fired_by(FireWithCause { record, event, payload: sent }: &FireWithCause) -> Markup {
    html! {
        ", by "
        @match (record.event_id.zip(event.as_ref()), &record.fired_by) {
            (Some((id, name)), _) => { "the event " a href={ "/events/" (id) } { (name) } }
            (None, Some(name)) => bdi { (name) },
            (None, None) => (words::of_source(record.source)),
        }
        @if let Some(trigger) = &record.trigger { small { "Trigger: " (trigger) } }
        @if let Some(sent) = sent { details { summary { "Payload" } (payload(sent)) } }
    }
}
