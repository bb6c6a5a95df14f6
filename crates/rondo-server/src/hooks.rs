//! Receives webhooks. A webhook carries no key: the secret of its source or connection authenticates it, before its
//! body is parsed. An unknown name is refused in the same way as a wrong signature.

use axum::{
    Json,
    body::Bytes,
    extract::{Path, State, rejection::BytesRejection},
    http::{HeaderMap, StatusCode},
    routing::post,
};
use jiff::Timestamp;
use rondo_app::{
    App,
    events::{self, NewEvent},
    resources::connections,
};
use rondo_core::{
    definition::{Connection, Forge, repo_key},
    events::{EventFacts, ForgeKind, StoredEvent},
    ids::ProjectId,
    signing::{Signed, SigningKey, TOLERANCE_SECONDS},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    error::{ApiError, ApiResult},
    extract::{bearer, idempotency_key, parse_json, whole},
    routes::{Endpoint, Routes},
};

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

async fn from_source(
    State(app): State<App>,
    Path(path): Path<HookPath>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Received {
    let body = whole(body)?;
    let project = path.project()?;
    let signed =
        Signed { id: header(&headers, "webhook-id"), seconds: header(&headers, "webhook-timestamp"), body: &body };
    let is_authentic = |key: &SigningKey| {
        key.verifies(&signed, header(&headers, "webhook-signature"), app.now())
            || key.is(bearer(&headers).unwrap_or(header(&headers, "x-tessl-source-secret")))
    };
    events::source_key(&app, project, &path.name).await?.filter(is_authentic).ok_or_else(bad_signature)?;

    let sender = format!("source:{}", path.name);
    let event = NewEvent {
        name: format!("{sender}.{}", path.event.as_deref().unwrap_or("webhook")),
        payload: parse_json(&body)?,
        delivery: idempotency_key(&headers, "Webhook-Id")?.or(idempotency_key(&headers, "Idempotency-Key")?),
        facts: EventFacts::default(),
    };
    Ok((StatusCode::ACCEPTED, Json(events::receive_hook(&app, project, &sender, event).await?)))
}

/// Receives a webhook from a forge or from Linear. It answers 200, because Linear takes any other status for a failure.
async fn from_connection(
    State(app): State<App>,
    Path(path): Path<HookPath>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Received {
    let body = whole(body)?;
    let project = path.project()?;
    let connection = connections::named(&app, project, &path.name).await?.ok_or_else(bad_signature)?.connection;
    // Gitea and Forgejo send GitHub's headers too.
    let signature = header(
        &headers,
        if matches!(connection, Connection::Forge(_)) { "x-hub-signature-256" } else { "linear-signature" },
    );
    connection.hook_key().filter(|key| key.verifies_body(&body, signature)).ok_or_else(bad_signature)?;

    let event = match &connection {
        Connection::Forge(forge) => forge_event(forge, &headers, &body)?,
        _ => linear_event(&path.name, &headers, &body, app.now())?,
    };
    Ok((StatusCode::OK, Json(events::receive_hook(&app, project, &format!("connection:{}", path.name), event).await?)))
}

fn forge_event(forge: &Forge, headers: &HeaderMap, body: &[u8]) -> ApiResult<NewEvent> {
    // GitHub sends a form unless it is configured to send JSON.
    let mut payload = match url::form_urlencoded::parse(body).next().filter(|_| body.starts_with(b"payload=")) {
        Some((_, json)) => parse_json(json.as_bytes())?,
        None => parse_json(body)?,
    };
    let mut family = header(headers, "x-github-event");
    if forge.kind == ForgeKind::Gitea && payload["action"] == "synchronized" {
        payload["action"] = "synchronize".into();
    } else if forge.kind == ForgeKind::Gitea && payload["action"] == "reviewed" {
        family = "pull_request";
    }
    let kind = event_kind(family, &payload);
    // The repository is named by the connection's address, which may differ from the one that the forge gives itself.
    let repo = repo_key(&format!("{}{}", forge.url, payload["repository"]["full_name"].as_str().unwrap_or_default()));
    let facts = if forge.name_of(&repo).is_some() {
        EventFacts::of_forge(&kind, &payload, repo)
    } else {
        EventFacts::default()
    };
    Ok(NewEvent {
        name: format!("{}:{kind}", forge.kind),
        delivery: idempotency_key(headers, "X-GitHub-Delivery")?,
        facts,
        payload,
    })
}

fn linear_event(connection: &str, headers: &HeaderMap, body: &[u8], now: Timestamp) -> ApiResult<NewEvent> {
    let payload = parse_json(body)?;
    let is_fresh = |sent_at: &i64| now.as_second().abs_diff(sent_at / 1000) <= TOLERANCE_SECONDS;
    payload["webhookTimestamp"].as_i64().filter(is_fresh).ok_or_else(bad_signature)?;
    let name = format!("linear:{}", event_kind(payload["type"].as_str().unwrap_or_default(), &payload));
    Ok(NewEvent {
        name,
        delivery: idempotency_key(headers, "Linear-Delivery")?,
        facts: EventFacts::of_linear(&payload, connection),
        payload,
    })
}

/// Names an event by its family and its action, as in `issues.labeled`.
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
