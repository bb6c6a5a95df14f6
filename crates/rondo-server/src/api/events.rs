//! The routes that post an event with a key, and read the events that have arrived.

use axum::{
    Json,
    extract::{Path, State},
};
use rondo_api::{EventBody, EventList};
use rondo_app::{
    App,
    events::{self, NewEvent},
};
use rondo_core::{
    events::StoredEvent,
    identity::access::KeyScope::{Fire, Read},
    page::Listing,
};

use crate::{
    error::ApiResult,
    extract::{Auth, Body, IdempotencyKey, Paging, id},
    routes::Routes,
    status::Accepted,
};

#[rustfmt::skip]
pub(super) fn add_to(routes: &mut Routes) {
    routes.operation("POST /v1/events", "post_event", Fire, "Post an event", post);
    routes.operation("GET /v1/events", "list_events", Read, "List events", list);
    routes.operation("GET /v1/events/{id}", "get_event", Read, "Read an event", show);
}

async fn post(
    State(app): State<App>,
    Auth(caller): Auth,
    IdempotencyKey(delivery): IdempotencyKey,
    Body(EventBody { name, payload }): Body<EventBody>,
) -> ApiResult<Accepted<StoredEvent>> {
    let event = NewEvent { name, payload, delivery, ..NewEvent::default() };
    Ok(Accepted(events::post(&app, &caller, event).await?))
}

async fn list(State(app): State<App>, Auth(caller): Auth, Paging(page): Paging) -> ApiResult<Json<EventList>> {
    let Listing { items, has_more } = events::list(&app, &caller, &page).await?;
    let refused = events::refusals(&app, &caller).await?.into_iter().collect();
    Ok(Json(EventList { events: items, has_more, refused }))
}

async fn show(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(event_id): Path<String>,
) -> ApiResult<Json<StoredEvent>> {
    Ok(Json(events::find(&app, &caller, id(&event_id, "event")?).await?))
}
