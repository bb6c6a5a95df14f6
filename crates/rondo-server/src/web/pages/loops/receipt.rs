//! The stop receipt, which shows what the server observed when it stopped a loop.

use jiff::Timestamp;
use maud::{Markup, html};
use rondo_core::{loops::Receipt, text::counted};

use crate::web::shared::{
    components::{badge, detail_list},
    visitor::Visitor,
};

pub(crate) fn show(visitor: &Visitor, receipt: &Receipt) -> Markup {
    let exact_time = |time| visitor.exact_time(time);
    let number = |count: u64| Some(html! { (count) });
    let last_seen =
        |time: Option<Timestamp>| receipt.stopped_at.map(|_| html! { (time.map_or("None".into(), exact_time)) });
    let recheck = match &receipt.recheck {
        Some(recheck) => Some(html! {
            (counted(recheck.runs_since, "run")) " and " (counted(recheck.model_calls_since, "model call"))
            " since, as of " (exact_time(recheck.checked_at))
        }),
        None => receipt.recheck_due.map(|due| html! { "Due " (visitor.relative_time(due)) }),
    };
    html! {
        section #receipt .card.receipt {
            h2 { "Stop receipt " (badge(if receipt.confirmed { "confirmed" } else { "not_confirmed" })) }
            (detail_list([
                ("Asked for", Some(html! { (exact_time(receipt.requested_at)) ", by " bdi { (receipt.requested_by) } })),
                ("Stopped", Some(html! { (receipt.stopped_at.map_or("Not yet".into(), exact_time)) })),
                ("Processes left", number(receipt.processes_left)),
                ("Agents cut off from their model", number(receipt.tokens_revoked)),
                ("Triggers switched off", number(receipt.triggers_fenced)),
                ("Queued runs cancelled", number(receipt.queued_runs_cancelled)),
                ("Waiting runs ended", number(receipt.waiting_runs_ended)),
                ("Candidates ended", number(receipt.candidates_ended).filter(|_| receipt.candidates_ended > 0)),
                ("Last model call", last_seen(receipt.last_model_call)),
                ("Last write outside Rondo", last_seen(receipt.last_outside_write)),
                ("Unreachable workers", receipt.unreachable_workers.first().map(|_| html! { (receipt.unreachable_workers.join(", ")) })),
                ("Second look", recheck),
            ]))
        }
    }
}
