//! One request and its answer: credentials, conditional requests, rate limits and paging.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::{Method, RequestBuilder, Response, StatusCode, header::HeaderMap};
use rondo_core::{text, units};
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use super::{Refused, Repository, Unavailable, locked, status_of, word};

const PATIENCE: Duration = Duration::from_secs(20);
const LARGEST_ANSWER: usize = 16 << 20;
const LARGEST_CACHE: usize = 16 << 20;
const MOST_PAGES: usize = 200;
/// GitHub asks for both, against its secondary limits.
const BETWEEN_WRITES: Duration = Duration::from_secs(1);
const UNSTATED_WAIT: SignedDuration = SignedDuration::from_mins(1);
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(2);

pub(super) struct Answer {
    pub(super) body: Value,
    /// By the forge's own clock.
    pub(super) date: Timestamp,
    headers: HeaderMap,
}

/// Earlier answers by route. GitHub counts no request against its limit that it answers with 304.
#[derive(Default)]
pub(super) struct Cache {
    answers: HashMap<String, Arc<(HeaderMap, Vec<u8>)>>,
    bytes: usize,
}

impl Repository {
    /// `route` goes on from the repository's own, such as `/issues/1`.
    pub(super) async fn get(&self, route: &str) -> Result<Value> {
        Ok(self.ask(Method::GET, route, None).await?.body)
    }

    pub(super) async fn find(&self, route: &str) -> Result<Option<Value>> {
        match self.get(route).await {
            Err(error) if matches!(status_of(&error), Some(404 | 410)) => Ok(None),
            found => found.map(Some),
        }
    }

    pub(super) async fn post(&self, route: &str, body: &Value) -> Result<Value> {
        self.before_write().await?;
        Ok(self.ask(Method::POST, route, Some(body)).await?.body)
    }

    pub(super) async fn before_write(&self) -> Result<()> {
        if self.is_github() {
            let mut next_write = self.account.next_write.lock().await;
            tokio::time::sleep_until(next_write.unwrap_or_else(Instant::now)).await;
            *next_write = Some(Instant::now() + BETWEEN_WRITES);
        }
        if let Some(guard) = &self.guard {
            guard().await?;
        }
        Ok(())
    }

    pub(super) async fn list(&self, route: &str) -> Result<Vec<Value>> {
        self.list_while(route, |_| true).await
    }

    /// Reads pages for as long as their last item is wanted.
    pub(super) async fn list_while(&self, route: &str, is_wanted: impl Fn(&Value) -> bool) -> Result<Vec<Value>> {
        let (path, filters) = route.split_once('?').unwrap_or((route, ""));
        let size = if self.is_github() { "per_page=100" } else { "limit=50" };
        let first = format!("{size}&{filters}").trim_end_matches('&').to_owned();
        let mut items = Vec::new();
        let mut query = first.clone();
        for page in 2..MOST_PAGES + 2 {
            let Answer { body, headers, .. } = self.ask(Method::GET, &format!("{path}?{query}"), None).await?;
            let found = body.get("check_runs").or(body.get("statuses")).unwrap_or(&body).as_array();
            let goes_on = found.and_then(|found| found.last()).is_some_and(&is_wanted);
            items.extend(found.into_iter().flatten().cloned());
            // Some of Gitea's lists have only a count.
            let has_more = number(&headers, "x-total-count").is_some_and(|total| total > items.len() as i64);
            match next_query(&headers).or(has_more.then(|| format!("{first}&page={page}"))).filter(|_| goes_on) {
                Some(next) => query = next,
                None => return Ok(items),
            }
        }
        bail!("{path} of {} has over {MOST_PAGES} pages", self.name)
    }

    pub(super) async fn ask(&self, method: Method, route: &str, body: Option<&Value>) -> Result<Answer> {
        let route = format!("repos/{}{route}", self.name);
        let token = self.token().await?;
        match self.exchange(method.clone(), &route, &token, body).await {
            Err(error) if status_of(&error) == Some(401) && self.forget(&token).await => {
                self.exchange(method, &route, &self.token().await?, body).await
            }
            answer => answer,
        }
    }

    /// `route` goes on from the API's base.
    pub(super) async fn exchange(
        &self,
        method: Method,
        route: &str,
        token: &str,
        body: Option<&Value>,
    ) -> Result<Answer> {
        let asked = format!("{method} /{}", route.split('?').next().unwrap_or(route));
        let is_read = method == Method::GET;
        let earlier = locked(&self.account.answers).answers.get(route).filter(|_| is_read).cloned();
        let mut request = body.into_iter().fold(self.request(method, route, token).await?, RequestBuilder::json);
        if let Some(tag) = earlier.as_ref().and_then(|earlier| earlier.0.get("etag")) {
            request = request.header("if-none-match", tag);
        }
        let response = request.send().await.map_err(|error| self.unreachable(error))?;
        let status = response.status();
        let headers = response.headers().clone();
        let date = header(&headers, "date").and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
        let date = date.unwrap_or_else(|| (self.now)());
        if let Some(earlier) = earlier.filter(|_| status == StatusCode::NOT_MODIFIED) {
            return Ok(Answer { body: serde_json::from_slice(&earlier.1)?, date, headers: earlier.0.clone() });
        }
        let bytes = whole(response).await.map_err(|error| self.unreachable(error))?;
        let parsed = serde_json::from_slice::<Value>(&bytes);
        if !status.is_success() {
            return Err(self.refusal(&asked, status, (&headers, date), &parsed.unwrap_or_default()));
        }
        let Ok(body) = parsed else {
            let cause =
                format!("the answer to {asked} is not JSON, or too large; check the `url` of `{}`", self.connection);
            bail!(Refused { status: status.as_u16(), cause })
        };
        if is_read && headers.contains_key("etag") {
            locked(&self.account.answers).keep(route, headers.clone(), bytes);
        }
        Ok(Answer { body, date, headers })
    }

    pub(super) async fn request(&self, method: Method, route: &str, token: &str) -> Result<RequestBuilder> {
        if let Some(until) = locked(&self.account.silent_until).filter(|until| (self.now)() < *until) {
            let cause = format!("the connection `{}` has reached its rate limit", self.connection);
            bail!(Unavailable { cause, not_before: Some(until) });
        }
        let url: Url = format!("{}{route}", self.forge.api()).parse()?;
        let request = (self.dial)(url.clone()).await?.request(method, url).timeout(PATIENCE).bearer_auth(token);
        let request = request.header("user-agent", concat!("rondo/", env!("CARGO_PKG_VERSION")));
        Ok(match self.is_github() {
            true => {
                request.header("accept", "application/vnd.github+json").header("x-github-api-version", "2022-11-28")
            }
            false => request,
        })
    }

    pub(super) fn unreachable(&self, error: reqwest::Error) -> Unavailable {
        let cause =
            format!("the connection `{}` gave no answer: {:#}", self.connection, anyhow::anyhow!(error.without_url()));
        Unavailable { cause: text::one_line(&cause, 500), not_before: None }
    }

    fn refusal(
        &self,
        asked: &str,
        status: StatusCode,
        (headers, date): (&HeaderMap, Timestamp),
        body: &Value,
    ) -> anyhow::Error {
        let details =
            body["errors"].as_array().into_iter().flatten().map(|one| one.as_str().unwrap_or(word(&one["message"])));
        let said = [word(&body["message"])].into_iter().chain(details).collect::<Vec<_>>().join(" ");
        let said = if status.is_redirection() { "it has moved, so use its new address" } else { &said };
        let cause = text::one_line(
            &format!("the connection `{}` was answered {status} to {asked}: {said}", self.connection),
            600,
        );

        let is_used_up = number(headers, "x-ratelimit-remaining") == Some(0);
        let reset =
            number(headers, "x-ratelimit-reset").filter(|_| is_used_up).map(|at| at.saturating_sub(date.as_second()));
        let asked = headers.get("retry-after").and_then(|wait| units::retry_after(wait.to_str().ok()?, date));
        let stated = asked.and_then(|wait| wait.try_into().ok()).or(reset.map(SignedDuration::from_secs));
        let is_limited = status == 429 || (status == 403 && (stated.is_some() || said.contains("rate limit")));
        if is_limited {
            let until =
                (self.now)() + stated.unwrap_or(UNSTATED_WAIT).clamp(SignedDuration::from_secs(1), LONGEST_WAIT);
            *locked(&self.account.silent_until) = Some(until);
            Unavailable { cause, not_before: Some(until) }.into()
        } else if status.is_server_error() || status == 408 {
            Unavailable { cause, not_before: None }.into()
        } else {
            Refused { status: status.as_u16(), cause }.into()
        }
    }
}

impl Cache {
    /// When it is full it starts again, which costs one round of full answers.
    fn keep(&mut self, route: &str, headers: HeaderMap, bytes: Vec<u8>) {
        if self.bytes > LARGEST_CACHE {
            *self = Self::default();
        }
        let size = |answer: &(HeaderMap, Vec<u8>)| 2048 + answer.1.len();
        let answer = Arc::new((headers, bytes));
        self.bytes += size(&answer);
        self.bytes -= self.answers.insert(route.to_owned(), answer).as_deref().map_or(0, size);
    }
}

/// It stops soon after the largest size, and is then no longer JSON.
pub(crate) async fn whole(mut response: Response) -> reqwest::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await?.filter(|_| bytes.len() < LARGEST_ANSWER) {
        bytes.extend(chunk);
    }
    Ok(bytes)
}

/// Only the query of the link is taken, so that the credential goes nowhere else.
fn next_query(headers: &HeaderMap) -> Option<String> {
    let link = header(headers, "link")?.split('<').find(|link| link.contains("rel=\"next\""))?;
    Some(link.split_once('>')?.0.split_once('?')?.1.to_owned())
}

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn number(headers: &HeaderMap, name: &str) -> Option<i64> {
    header(headers, name)?.parse().ok()
}
