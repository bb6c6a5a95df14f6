//! Receives webhooks. A webhook carries no key: the secret of its source or connection authenticates it, before its
//! body is parsed. An unknown name is refused in the same way as a wrong signature.
//!
//! What the headers can settle is settled before the body is read. A signature takes the whole body, which waits on
//! disk.

use std::{
    io::{Read, Seek, Write},
    time::Duration,
};

use anyhow::ensure;
use axum::{
    Json,
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use futures_util::StreamExt;
use jiff::Timestamp;
use rondo_app::{
    App,
    events::{self, ForgeHooks, Hook, NewEvent},
    resources::connections::{self, Saved},
};
use rondo_core::{
    definition::Connection,
    events::{EventFacts, Occurrence, StoredEvent},
    identity::access::Denied,
    ids::ProjectId,
    signing::{Signed, TOLERANCE_SECONDS},
    text,
};
use serde::Deserialize;
use serde_json::Value;
use tempfile::SpooledTempFile;
use tokio::{sync::Semaphore, time::timeout};

use crate::{
    error::{ApiError, ApiResult},
    extract::{LARGEST_BODY, bearer, idempotency_key, parse_json},
    routes::{Endpoint, Routes},
};

const BODY_IN_MEMORY: usize = 64 * 1024;
/// GitHub and GitLab send up to this much, and GitHub never sends a webhook again.
const LARGEST_FORGE_BODY: usize = 25 << 20;
/// So many bodies that have waited on disk are in memory at once.
static LARGE_BODIES: Semaphore = Semaphore::const_new(2);
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

type Received = ApiResult<(StatusCode, Json<StoredEvent>)>;

/// The parameters in a webhook's path.
#[derive(Deserialize)]
struct HookPath {
    project: String,
    name: String,
    event: Option<String>,
}

pub(crate) fn add_to(routes: &mut Routes) {
    routes.add_unlisted("/hooks/{project}/sources/{name}", post(Endpoint::new(from_source)));
    routes.add_unlisted("/hooks/{project}/sources/{name}/{event}", post(Endpoint::new(from_source)));
    routes.add_unlisted("/hooks/{project}/connections/{name}", post(Endpoint::new(from_connection)));
}

async fn from_source(State(app): State<App>, Path(path): Path<HookPath>, headers: HeaderMap, body: Body) -> Received {
    let project = path.project()?;
    let key = events::source_key(&app, project, &path.name).await?.ok_or_else(bad_signature)?;
    let has_secret = key.is(bearer(&headers).unwrap_or(header(&headers, "x-tessl-source-secret")));
    let signature = header(&headers, "webhook-signature");
    let body = load(spool(body, has_secret || !signature.is_empty(), LARGEST_BODY).await?)?;
    let signed =
        Signed { id: header(&headers, "webhook-id"), seconds: header(&headers, "webhook-timestamp"), body: &body };
    if !has_secret && !key.verifies(&signed, signature, app.now()) {
        return Err(bad_signature());
    }

    let sender = format!("source:{}", path.name);
    let event = NewEvent {
        name: format!("{sender}.{}", path.event.as_deref().unwrap_or("webhook")),
        payload: parse_json(&body)?,
        delivery: idempotency_key(&headers, "Webhook-Id")?.or(idempotency_key(&headers, "Idempotency-Key")?),
        ..NewEvent::default()
    };
    Ok((StatusCode::ACCEPTED, Json(events::receive_hook(&app, project, &sender, event).await?)))
}

/// Receives a webhook from a forge or from Linear. It answers 200, because Linear takes any other status for a failure.
async fn from_connection(
    State(app): State<App>,
    Path(path): Path<HookPath>,
    headers: HeaderMap,
    body: Body,
) -> ApiResult<Response> {
    let project = path.project()?;
    let Saved { name, connection, is_operators } =
        connections::named(&app, project, &path.name).await?.ok_or_else(bad_signature)?;
    let key = connection.hook_key().ok_or_else(bad_signature)?.clone();
    let Connection::Forge(connection) = connection else {
        let signature = header(&headers, "linear-signature");
        let body = load(spool(body, !signature.is_empty(), LARGEST_BODY).await?)?;
        key.verifies_body(&body, signature).then_some(()).ok_or_else(bad_signature)?;
        let event = linear_event(&name, &headers, &body, app.now())?;
        return Ok(
            Json(events::receive_hook(&app, project, &format!("connection:{name}"), event).await?).into_response()
        );
    };
    let forge = ForgeHooks::new(&app, project, Saved { name, connection, is_operators });
    let hook = Hook { headers: &headers, key: &key, now: app.now() };
    let spooled = spool(body, forge.may_be_authentic(hook), LARGEST_FORGE_BODY).await?;
    let _turn = if spooled.is_rolled() { LARGE_BODIES.acquire().await.ok() } else { None };
    let body = load(spooled)?;
    forge.is_authentic(hook, &body).then_some(()).ok_or_else(bad_signature)?;
    match from_forge(&app, &forge, &headers, &body).await.map(Json).into_response() {
        mut refusal if refusal.status().is_client_error() && forge.disables_refused_webhooks() => {
            *refusal.status_mut() = StatusCode::ACCEPTED;
            Ok(refusal)
        }
        response => Ok(response),
    }
}

async fn from_forge(app: &App, forge: &ForgeHooks, headers: &HeaderMap, body: &[u8]) -> ApiResult<StoredEvent> {
    // GitHub sends a form unless it is configured to send JSON.
    let payload = match url::form_urlencoded::parse(body).next().filter(|_| body.starts_with(b"payload=")) {
        Some((_, json)) => parse_json(json.as_bytes())?,
        None => parse_json(body)?,
    };
    let malformed = |cause: String| ApiError::new(StatusCode::BAD_REQUEST, "malformed", text::one_line(&cause, 500));
    if !payload.is_object() {
        return Err(malformed("the body is not a JSON object".into()));
    }
    let webhook = forge.read_webhook(headers, payload).map_err(|error| malformed(error.to_string()))?;
    let name = forge.delivery_headers().iter().find(|name| headers.contains_key(**name));
    let delivery = name.map(|name| idempotency_key(headers, name)).transpose()?.flatten();
    Ok(forge.receive(app, webhook, delivery).await?)
}

/// Receives a body that is not yet known to be authentic, unless the headers show that it cannot be.
async fn spool(body: Body, may_be_authentic: bool, largest: usize) -> ApiResult<SpooledTempFile> {
    if !may_be_authentic {
        return Err(bad_signature());
    }
    let unreadable =
        || Denied::TooLarge(format!("the body is over {} MiB, was cut short or came too slowly", largest >> 20));
    let mut spooled = SpooledTempFile::new(BODY_IN_MEMORY);
    let receive = async {
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = chunks.next().await {
            spooled.write_all(&chunk.map_err(|_| unreadable())?)?;
            ensure!(spooled.stream_position()? <= largest as u64, unreadable());
        }
        Ok(())
    };
    timeout(BODY_TIMEOUT, receive).await.map_err(|_| unreadable())?.map_err(rondo_app::Error::from)?;
    Ok(spooled)
}

fn load(mut spooled: SpooledTempFile) -> ApiResult<Vec<u8>> {
    let mut bytes = Vec::new();
    spooled.rewind().and_then(|()| spooled.read_to_end(&mut bytes)).map_err(rondo_app::Error::from)?;
    Ok(bytes)
}

fn linear_event(connection: &str, headers: &HeaderMap, body: &[u8], now: Timestamp) -> ApiResult<NewEvent> {
    let payload = parse_json(body)?;
    let is_fresh = |sent_at: &i64| now.as_second().abs_diff(sent_at / 1000) <= TOLERANCE_SECONDS;
    payload["webhookTimestamp"].as_i64().filter(is_fresh).ok_or_else(bad_signature)?;
    let name = format!("linear:{}", event_kind(payload["type"].as_str().unwrap_or_default(), &payload));
    Ok(NewEvent {
        occurrence: Occurrence::of_linear(&name, &payload),
        name,
        delivery: idempotency_key(headers, "Linear-Delivery")?,
        facts: EventFacts::of_linear(&payload, connection),
        payload,
        ..NewEvent::default()
    })
}

/// Names an event by its family and its action, as in `Issue.update`.
fn event_kind(family: &str, payload: &Value) -> String {
    payload["action"].as_str().map_or(family.to_owned(), |action| format!("{family}.{action}"))
}

impl HookPath {
    fn project(&self) -> ApiResult<ProjectId> {
        self.project.parse().ok().map(ProjectId).ok_or_else(bad_signature)
    }
}

/// Gives a header's text, which is empty if the header is missing or is not ASCII.
fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn bad_signature() -> ApiError {
    let remedy = "the signature is missing, wrong or old; check the address, and that both sides have the same secret";
    ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", remedy)
}
