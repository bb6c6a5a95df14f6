//! The channels that are reached over HTTP: Slack, ntfy and webhooks.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use reqwest::{
    Method, RequestBuilder, Response,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use rondo_core::{
    signing::{Signed, SigningKey},
    text, units,
};
use serde_json::Value;
use url::Url;

use super::unsent::{Unsent, for_now};
use crate::Allowed;

const PATIENCE: Duration = Duration::from_secs(15);
const LARGEST_ANSWER: usize = 1 << 20;
const LONGEST_WAIT: Duration = Duration::from_hours(24);
/// Slack answers 200 to nearly everything, and says in the body what went wrong. These errors pass by themselves.
const SLACK_TRANSIENT_ERRORS: [&str; 6] =
    ["ratelimited", "rate_limited", "internal_error", "fatal_error", "service_unavailable", "request_timeout"];

pub(super) struct Web<'a> {
    pub(super) allowed: &'a Allowed,
    pub(super) is_operators: bool,
    pub(super) now: Timestamp,
}

impl Web<'_> {
    pub(super) async fn slack(&self, base: &Url, token: &str, method: &str, arguments: &Value) -> Result<(), Unsent> {
        let request = self.request(Method::POST, base.join(method).map_err(for_now)?).await?.bearer_auth(token);
        let request = request.header(CONTENT_TYPE, "application/json; charset=utf-8").body(arguments.to_string());
        let mut response = self.answer(request, false).await?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(for_now)?.filter(|_| bytes.len() < LARGEST_ANSWER) {
            bytes.extend(chunk);
        }
        let said: Value = serde_json::from_slice(&bytes).map_err(for_now)?;
        let error = said["error"].as_str().unwrap_or("no reason");
        let cause = text::one_line(&format!("Slack refused: {error}"), 200);
        match said["ok"] == true {
            true => Ok(()),
            false if SLACK_TRANSIENT_ERRORS.contains(&error) => {
                Err(Unsent::ForNow { cause, wait: SignedDuration::ZERO })
            }
            false => Err(Unsent::ForGood(cause)),
        }
    }

    pub(super) async fn ntfy(&self, base: &Url, token: Option<&str>, push: &Value) -> Result<(), Unsent> {
        let request =
            token.into_iter().fold(self.request(Method::POST, base.clone()).await?, RequestBuilder::bearer_auth);
        self.answer(request.json(push), false).await.map(drop)
    }

    pub(super) async fn ntfy_account(&self, base: &Url, token: Option<&str>) -> Result<(), Unsent> {
        let url = base.join(if token.is_some() { "v1/account" } else { "v1/health" }).map_err(for_now)?;
        self.answer(token.into_iter().fold(self.request(Method::GET, url).await?, RequestBuilder::bearer_auth), false)
            .await
            .map(drop)
    }

    /// `id` stays the same in every try, so that the receiver can tell a repeat.
    pub(super) async fn webhook(&self, url: &Url, key: &SigningKey, id: &str, event: &Value) -> Result<(), Unsent> {
        let seconds = self.now.as_second().to_string();
        let body = event.to_string();
        let signature = key.sign(&Signed { id, seconds: &seconds, body: body.as_bytes() });
        let headers = [
            ("webhook-id", id),
            ("webhook-timestamp", &seconds),
            ("webhook-signature", &signature),
            ("content-type", "application/json"),
        ];
        let request = headers
            .into_iter()
            .fold(self.request(Method::POST, url.clone()).await?, |request, (name, value)| request.header(name, value));
        self.answer(request.body(body), true).await.map(drop)
    }

    async fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, Unsent> {
        let client = rondo_gateway::client_for(&url, self.is_operators || self.allowed.has_url(&url)).await;
        Ok(client.map_err(|error| Unsent::ForGood(error.to_string()))?.request(method, url).timeout(PATIENCE))
    }

    /// A webhook's receiver is tried again after any status but 410, by which it says that it wants no more.
    async fn answer(&self, request: RequestBuilder, is_webhook: bool) -> Result<Response, Unsent> {
        // The URL of a webhook is often its secret.
        let response = request.send().await.map_err(|error| for_now(error.without_url()))?;
        let status = response.status();
        let wait = response.headers().get(RETRY_AFTER);
        let wait = wait.and_then(|wait| units::retry_after(wait.to_str().ok()?, self.now)).unwrap_or_default();
        let cause = format!("the server answered {status}");
        match status.as_u16() {
            200..300 => Ok(response),
            code @ 300..500 if code == 410 || !(is_webhook || [408, 429].contains(&code)) => {
                Err(Unsent::ForGood(cause))
            }
            _ => Err(Unsent::ForNow { cause, wait: wait.min(LONGEST_WAIT).try_into().unwrap_or_default() }),
        }
    }
}
