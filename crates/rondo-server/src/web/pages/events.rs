//! The events that the project has received, and what each loop made of them.

use anyhow::Result;
use axum::extract::Path;
use maud::{Markup, html};
use rondo_app::{events, fires::causes};
use rondo_core::ids::EventId;

use crate::{
    extract::id,
    web::shared::{
        components::{badge, empty_state, heading, heading_below, loop_link, payload, run_link, sentence, table},
        layout::Refresh,
        response::PageResult,
        visitor::Visitor,
        words,
    },
};

const FIRES_IN_A_ROW: u64 = 3;
const FIRES_ON_A_PAGE: u64 = 100;

pub(crate) async fn list(visitor: Visitor) -> PageResult {
    let events = events::list(&visitor.app, &visitor.caller, &visitor.paging()).await?;
    let mut rows = Vec::new();
    for event in &events.items {
        let name =
            html! { a.title href={ "/events/" (event.id) } { (event.name) } small { "from " bdi { (event.sent_by) } } };
        rows.push([
            name,
            fires(&visitor, event.id, FIRES_IN_A_ROW, false).await?,
            visitor.relative_time(event.created_at),
        ]);
    }
    let body = html! {
        (heading("Events", "What forges, sources and programs have sent in the last 30 days, also where no loop waited for it.", html! {}))
        @if rows.is_empty() {
            (empty_state("No events yet", html! { "They come through a " a href="/connections" { "connection" } ", a " a href="/sources" { "source" } " or the API." }))
        } @else { (table(["Event", "Loops", "When"], rows)) }
        (visitor.pager(&events, |last| last.id.to_string()))
    };
    visitor.page("Events", Refresh::Seldom, body).await
}

pub(crate) async fn show(visitor: Visitor, Path(event): Path<String>) -> PageResult {
    let event = events::find(&visitor.app, &visitor.caller, id(&event, "event")?).await?;
    let about = html! { p.quiet { "From " bdi { (event.sent_by) } ", " (visitor.exact_time(event.created_at)) } };
    let sent = rondo_core::text::head(&format!("{:#}", event.payload.unwrap_or_default()), 200_000);
    let body = html! {
        (heading_below(("/events", "Events"), html! { (event.name) }, about, html! {}))
        section { h2 { "Loops" } .card.stack.tight { (fires(&visitor, event.id, FIRES_ON_A_PAGE, true).await?) } }
        section { h2 { "Payload" } (payload(&sent)) }
    };
    visitor.page(&event.name, Refresh::Never, body).await
}

async fn fires(visitor: &Visitor, event: EventId, most: u64, has_reasons: bool) -> Result<Markup> {
    let fires = causes::of_event(&visitor.app, &visitor.caller, event, most + 1).await?;
    Ok(html! {
        @if fires.is_empty() { span.quiet { "No loop was fired by it" } }
        @for (fire, name) in fires.iter().take(most as usize) {
            div {
                (badge(fire.admission.verdict)) " " (loop_link(fire.loop_id, name.as_deref().unwrap_or("An archived loop")))
                @if let Some(run) = fire.run_id.filter(|_| has_reasons) { " · " (run_link(run, "See the run")) }
                @if let Some(why) = words::of_admission(&fire.admission).filter(|_| has_reasons) { small { (sentence(&why)) } }
            }
        }
        @if fires.len() as u64 > most { small { "and more" } }
    })
}
