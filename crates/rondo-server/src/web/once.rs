//! Makes a form that is sent twice take effect once, as after a double click, or when its first answer was lost.
//!
//! The address of each form has a random `request`. This server remembers what it answered to each. A fire and a
//! message also store it as their idempotency key, which holds across servers and restarts.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
};

use axum::{
    body::{Body, Bytes, to_bytes},
    extract::{FromRequest, FromRequestParts, Request},
    http::{HeaderMap, StatusCode},
    middleware::Next,
    response::{IntoResponse, Response},
};
use rondo_app::{App, identity::sessions};
use sha2::{Digest, Sha256};

use super::shared::{
    form_data::FormData,
    response::{Done, PageResult},
    session::session_token,
    visitor::RequestKey,
};
use crate::extract::{LARGEST_BODY, Origin, whole};

const MOST_REMEMBERED: usize = 500;

/// The answer to a form that took effect. A repeat that comes while the first is under way waits for the lock.
type Answer = Arc<tokio::sync::Mutex<Option<(StatusCode, HeaderMap, Bytes)>>>;

static ANSWERS: Mutex<VecDeque<(String, Answer)>> = Mutex::new(VecDeque::new());

pub(super) async fn once(app: App, request: Request, next: Next) -> PageResult {
    let (mut parts, body) = request.into_parts();
    let query = FormData::parse(parts.uri.query().unwrap_or_default().as_bytes());
    let origin = Origin::from_request_parts(&mut parts, &app).await?;
    let session = session_token(&parts.headers, &origin);
    // A stranger's body is never read into memory.
    if parts.method.is_safe()
        || query.get("request").is_empty()
        || sessions::authenticate(&app, &session).await?.is_none()
    {
        return Ok(next.run(Request::from_parts(parts, body)).await);
    }
    let body = whole(Bytes::from_request(Request::from_parts(parts.clone(), body), &app).await)?;
    let digest = Sha256::new().chain_update(&session.0).chain_update(parts.uri.to_string()).chain_update(&body);
    let key = hex::encode(digest.finalize());
    let mut answer = answer_to(&key).lock_owned().await;
    parts.extensions.insert(RequestKey(key));

    // The work has a task of its own, so that it is finished and remembered even if the browser has gone.
    let work = async move {
        if let Some(earlier) = answer.clone() {
            return Ok(earlier.into_response());
        }
        let response = next.run(Request::from_parts(parts, Body::from(body))).await;
        if response.extensions().get::<Done>().is_none() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = to_bytes(body, LARGEST_BODY).await?;
        *answer = Some((head.status, head.headers.clone(), body.clone()));
        anyhow::Ok(Response::from_parts(head, Body::from(body)))
    };
    Ok(tokio::spawn(work).await??)
}

fn answer_to(key: &str) -> Answer {
    let mut answers = ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, answer)) = answers.iter().find(|(known, _)| known == key) {
        return answer.clone();
    }
    // The forms that took no effect, such as previews, would push out those that did.
    answers.retain(|(_, answer)| Arc::strong_count(answer) > 1 || answer.try_lock().is_ok_and(|it| it.is_some()));
    answers.truncate(MOST_REMEMBERED - 1);
    answers.push_front((key.to_owned(), Answer::default()));
    answers[0].1.clone()
}
