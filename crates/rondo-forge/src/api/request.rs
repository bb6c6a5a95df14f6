//! This module sends one request to a forge, with its credential, and makes it conditional where it can.

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::{Method, RequestBuilder, StatusCode, header::HeaderMap};
use rondo_core::text;
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use super::{
    account::{CachedResponse, locked},
    refusal::ErrorResponse,
    repository::Repository,
};
use crate::{
    error::{Refused, Unavailable, status_of},
    http::{self, REQUEST_TIMEOUT, header},
    reply::Reply,
};

/// The pause between writes that GitHub asks for, to keep clients within its secondary rate limits.
const WRITE_INTERVAL: Duration = Duration::from_secs(1);

/// A successful response.
pub(super) struct Response {
    pub(super) body: Reply,
    /// The time of the response by the forge's own clock.
    pub(super) date: Timestamp,
    pub(super) headers: HeaderMap,
}

impl Repository {
    /// Reads a route below the repository's own, such as `/issues/1`.
    pub(super) async fn get(&self, route: &str) -> Result<Reply> {
        Ok(self.call(Method::GET, route, None).await?.body)
    }

    /// Reads a route as [`Self::get`] does, but gives `None` if the resource does not exist or has been deleted.
    pub(super) async fn find(&self, route: &str) -> Result<Option<Reply>> {
        match self.get(route).await {
            Err(error) if matches!(status_of(&error), Some(404 | 410)) => Ok(None),
            found => found.map(Some),
        }
    }

    pub(super) async fn post(&self, route: &str, body: &Value) -> Result<Reply> {
        self.before_write().await?;
        Ok(self.call(Method::POST, route, Some(body)).await?.body)
    }

    /// Waits until a write is due, and then asks the guard whether it is allowed.
    pub(super) async fn before_write(&self) -> Result<()> {
        if self.is_github() {
            let mut next_write = self.account.next_write.lock().await;
            tokio::time::sleep_until(next_write.unwrap_or_else(Instant::now)).await;
            *next_write = Some(Instant::now() + WRITE_INTERVAL);
        }
        if let Some(guard) = &self.guard {
            guard().await?;
        }
        Ok(())
    }

    /// Calls a route below the repository's own. If the forge rejects an App's token, a new one is tried once.
    pub(super) async fn call(&self, method: Method, route: &str, body: Option<&Value>) -> Result<Response> {
        let route = format!("repos/{}{route}", self.name);
        let token = self.token().await?;
        match self.call_api(method.clone(), &route, &token, body).await {
            Err(error) if status_of(&error) == Some(401) && self.discard_token(&token).await => {
                self.call_api(method, &route, &self.token().await?, body).await
            }
            response => response,
        }
    }

    /// Calls a route below the API's base address.
    pub(super) async fn call_api(
        &self,
        method: Method,
        route: &str,
        token: &str,
        body: Option<&Value>,
    ) -> Result<Response> {
        let request_line = format!("{method} /{}", route.split('?').next().unwrap_or(route));
        let is_read = method == Method::GET;
        let cached = locked(&self.account.cache).get(route).filter(|_| is_read);
        let mut request = self.request(method, route, token).await?;
        if let Some(body) = body {
            request = request.json(body);
        }
        if let Some(etag) = cached.as_ref().and_then(|cached| cached.headers.get("etag")) {
            request = request.header("if-none-match", etag);
        }

        let response = http::send(request).await.map_err(|error| self.unreachable(error))?;
        let status = response.status();
        let headers = response.headers().clone();
        let date = header(&headers, "date").and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
        let date = date.unwrap_or_else(|| (self.now)());
        if let Some(cached) = cached.filter(|_| status == StatusCode::NOT_MODIFIED) {
            let body = Reply::new(&request_line, serde_json::from_slice(&cached.body)?);
            return Ok(Response { body, date, headers: cached.headers.clone() });
        }
        let bytes = http::read_body(response).await.map_err(|error| self.unreachable(error))?;
        if !status.is_success() {
            return Err(self.error_for(&request_line, ErrorResponse { status, headers: &headers, date, body: &bytes }));
        }
        let Ok(json) = serde_json::from_slice(&bytes) else {
            let cause = format!(
                "the answer to {request_line} is not JSON, or too large; check the `url` of `{}`",
                self.connection
            );
            bail!(Refused { status: status.as_u16(), cause })
        };
        if is_read && headers.contains_key("etag") {
            locked(&self.account.cache).insert(route, CachedResponse { headers: headers.clone(), body: bytes });
        }
        Ok(Response { body: Reply::new(&request_line, json), date, headers })
    }

    /// Prepares a request with its headers. It fails while the account is rate limited.
    pub(super) async fn request(&self, method: Method, route: &str, token: &str) -> Result<RequestBuilder> {
        if let Some(until) = locked(&self.account.rate_limited_until).filter(|until| (self.now)() < *until) {
            let cause = format!("the connection `{}` has reached its rate limit", self.connection);
            bail!(Unavailable { cause, not_before: Some(until) });
        }
        let url: Url = format!("{}{route}", self.forge.api()).parse()?;
        let request =
            (self.client_factory)(url.clone()).await?.request(method, url).timeout(REQUEST_TIMEOUT).bearer_auth(token);
        let request = request.header("user-agent", concat!("rondo/", env!("CARGO_PKG_VERSION")));
        if !self.is_github() {
            return Ok(request);
        }
        Ok(request.header("accept", "application/vnd.github+json").header("x-github-api-version", "2022-11-28"))
    }

    fn unreachable(&self, error: reqwest::Error) -> Unavailable {
        let cause =
            format!("the connection `{}` gave no answer: {:#}", self.connection, anyhow::anyhow!(error.without_url()));
        Unavailable { cause: text::one_line(&cause, 500), not_before: None }
    }
}
