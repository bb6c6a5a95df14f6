//! The tab that lists each slot, event and call of a loop, with what was decided and why.

use anyhow::Result;
use maud::{Markup, html};
use rondo_app::fires::causes::{self, FireWithCause};
use rondo_core::{fire::Source, identity::access::KeyScope, loops::Loop};

use crate::web::shared::{
    components::{badge, empty_state, payload, run_link, sentence},
    visitor::Visitor,
    words,
};

pub(super) async fn show(visitor: &Visitor, loop_: &Loop) -> Result<Markup> {
    let fires = causes::list(&visitor.app, &visitor.caller, loop_.id, &visitor.paging()).await?;
    let about_events = html! { "An event that no loop waited for is under " a href="/events" { "Events" } "." };
    if fires.items.is_empty() {
        let next = html! {
            "Each scheduled time, event and request is listed here with what was decided. "
            @if visitor.can(KeyScope::Fire) { "Choose Run now to make the first. " } (about_events)
        };
        return Ok(empty_state("Nothing has fired it yet", next));
    }
    Ok(html! {
        ul.card.flush.rows { @for fire in &fires.items { (row(visitor, fire)) } }
        p.hint { (about_events) }
        (visitor.pager(&fires, |last| last.record.id.to_string()))
    })
}

fn row(visitor: &Visitor, FireWithCause { record: fire, event, payload: sent }: &FireWithCause) -> Markup {
    let first = fire.slot.unwrap_or(fire.created_at);
    let time = |time| visitor.local(time, "%-d %b, %R");
    html! {
        li.row id={ "fire-" (fire.id) } {
            (badge(fire.admission.verdict))
            .what {
                @match fire.event_id.zip(event.as_ref()) {
                    Some((id, name)) => a.title href={ "/events/" (id) } { (name) },
                    None if fire.source == Source::Schedule => span.title { "Its schedule" },
                    None => span.title { (sentence(words::of_source(fire.source))) },
                }
                @if let Some(why) = words::of_admission(&fire.admission) { p.cause { (sentence(&why)) } }
                .meta {
                    @match fire.last_slot {
                        _ if fire.count == 1 => (visitor.relative_time(first)),
                        Some(last) => span { (fire.count) " times, from " (time(first)) " to " (time(last)) },
                        None => span { (fire.count) " times, from " (time(first)) " on" },
                    }
                    @if let Some(by) = &fire.fired_by { span { "by " bdi { (by) } } }
                    @if let Some(trigger) = &fire.trigger { span { "Trigger: " (trigger) } }
                }
                @if let Some(sent) = sent { details { summary { "Payload" } (payload(sent)) } }
            }
            .actions { @if let Some(run) = fire.run_id { (run_link(run, "See the run")) } }
        }
    }
}
