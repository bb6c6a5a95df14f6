//! One model call, from the request's body to its settlement.
//!
//! Invariant: nothing that costs money is sent without a committed reservation, and every reservation is settled before
//! the task ends.

mod reserve;
mod settle;

use std::{sync::Arc, time::Duration};

use anyhow::anyhow;
use futures_util::future::OptionFuture;
use hyper::{HeaderMap, StatusCode, body::Incoming, http::request::Parts};
use rondo_core::{
    budget::Ask,
    rejection::{Rejection, RejectionKind},
    text,
};
use serde_json::json;
use tokio::{sync::oneshot, time::timeout};

use self::settle::OpenCall;
use super::{
    api::Api,
    meter::Meter,
    rejection,
    relay::{self, Answer, SharedMeter},
    request::ModelRequest,
};
use crate::{
    Models, Signal,
    reply::{Refusal, Reply, forwardable},
    session::Session,
    upstream::{Platform, Route, TokenRefused, Upstream},
};

/// The highest output limit for a request that sets none. Each token of it is reserved, and counts against some
/// providers' rate limits, Azure's above all.
const LONGEST_ADDED_LIMIT: u64 = 64_000;
const LONGEST_ADDED_LIMIT_AT_AZURE: u64 = 32_000;
/// Replaces those where they pass an account's whole rate limit. It still has room for a file of 500 lines.
const LIMIT_UNDER_A_LOW_RATE: u64 = 8_000;
const SHORTEST_ADDED_LIMIT: u64 = 1_000;
/// How long the providers work on a reply that is not streamed.
const LONGEST_UNSTREAMED_REPLY: Duration = Duration::from_mins(10);
/// The run's token, what would pick another of the key's accounts, and what describes the body as it arrived.
#[rustfmt::skip]
const DROPPED_HEADERS: [&str; 12] = [
    "authorization", "x-api-key", "api-key", "cookie", "openai-organization", "openai-project", "anthropic-workspace-id",
    "host", "accept-encoding", "content-encoding", "content-length", "content-type",
];
/// The clouds' own headers can pick another account to bill, or a dearer tier.
const DROPPED_PREFIXES: [&str; 4] = ["x-amz", "x-goog-", "x-vertex-", "x-ms-"];

pub(super) type Client = oneshot::Sender<Result<Reply, Refusal>>;

pub(super) struct Call {
    session: Arc<Session>,
    models: Models,
    api: Api,
    headers: HeaderMap,
    is_beta: bool,
}

/// How far a request got.
enum Exchange {
    /// The provider never had it.
    Unsent(anyhow::Error),
    /// The provider may have worked on it, but no reply began.
    Unanswered(Refusal),
    Answered(Answer),
}

impl Call {
    pub(super) fn new(session: Arc<Session>, models: Models, api: Api, head: &Parts) -> Self {
        let names = head.headers.keys().map(|name| name.as_str());
        let of_clouds = names.filter(|name| DROPPED_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
        let headers = forwardable(&head.headers, &of_clouds.chain(DROPPED_HEADERS).collect::<Vec<_>>());
        Self { session, models, api, headers, is_beta: head.uri.query() == Some("beta=true") }
    }

    pub(super) async fn run(self, body: Incoming, only_counts: bool, client: Client) {
        let mut client = Some(client);
        if let Err(refusal) = self.try_run(body, only_counts, &mut client).await {
            if matches!(refusal.status.as_u16(), 400 | 403 | 413 | 502) {
                self.note(format!("a model request failed: {}", refusal.message));
            }
            client.map(|client| client.send(Err(refusal)));
        }
    }

    async fn try_run(&self, body: Incoming, only_counts: bool, client: &mut Option<Client>) -> Result<(), Refusal> {
        let upstream = self.models.upstreams.get(self.api.provider());
        let upstream = upstream.map_err(|problem| Refusal::new(StatusCode::FORBIDDEN, problem.to_string()))?;
        let memory = self.session.request_memory.acquire_many(super::announced_size(&body)?);
        let mut memory = self.unless_abandoned(client, memory).await?.map_err(|closed| anyhow!(closed))?;
        let bytes = self.unless_abandoned(client, super::read(body)).await??;
        drop(memory.split(memory.num_permits().saturating_sub(bytes.len())));
        let mut request = ModelRequest::parse(self.api, &bytes).map_err(Refusal::bad_request)?;
        drop(bytes);
        if !request.stripped.is_empty() {
            let stripped = text::one_line(&request.stripped.join(", "), 200);
            self.note(format!("taken out of a model request, as it cannot be metered: {stripped}"));
        }
        if only_counts {
            self.models.ledger.check_live().await?;
            let (response, redactor) = self.unless_abandoned(client, self.send_count(upstream, &request)).await??;
            let meter = SharedMeter(Meter::new(self.api).into());
            return relay::receive(&self.session, response, &redactor, client, &meter).await.finish(client);
        }
        if upstream.is_openai_itself() {
            request.ask_for_standard_tier();
        }
        self.complete(upstream, request, client).await
    }

    /// Reserves, sends and settles. It goes round again if only an output limit that Rondo added stood in the way.
    async fn complete(
        &self,
        upstream: &Upstream,
        mut request: ModelRequest,
        client: &mut Option<Client>,
    ) -> Result<(), Refusal> {
        let Models { ledger, recall, may_be_unpriced, .. } = &self.models;
        let price = upstream.price(&self.session.gateway.prices, request.model(), *may_be_unpriced);
        let is_azure = upstream.platform == Platform::Azure;
        let usual_limit = if is_azure { LONGEST_ADDED_LIMIT_AT_AZURE } else { LONGEST_ADDED_LIMIT };
        let mut ask = request.ask(price, recall, recall.lowered_limit(request.model()).unwrap_or(usual_limit));
        loop {
            let (id, output_limit) = self.reserve(upstream, &request, &mut ask, client).await?;
            request.limit_output(output_limit);
            let call = OpenCall::new(id, self.api, ask.clone(), output_limit);
            let exchange = self.exchange(upstream, &request, &call, client);
            let exchange = self.keep_updating(&request, &call, exchange).await;
            let mut rejection = self.rejection_in(&exchange, &request);
            let smaller = rejection.as_ref().and_then(|it| smaller_limit(it, &request, output_limit));
            if let Some((limit, rejection)) = smaller.zip(rejection.as_mut())
                && rejection.kind == RejectionKind::NeverFits
            {
                // An agent that has seen the refusal in its stream must try again itself, and then gets the lower limit.
                recall.lower_limit(request.model(), limit);
                rejection.kind = RejectionKind::RateLimited;
                rejection.retry_after = Some(Duration::ZERO);
            }
            let smaller = smaller.filter(|_| client.is_some());
            if smaller.is_none() && (rejection.is_some() || matches!(exchange, Exchange::Answered(_))) {
                ledger.answered(&ask, rejection.as_ref()).await;
            }
            let settled = self.settle(upstream, &request, call, &exchange).await;
            match (smaller, exchange) {
                (Some(output), _) => ask = settled.map(|()| Ask { output, ..ask })?,
                (None, Exchange::Unsent(error)) => return Err(error.into()),
                (None, Exchange::Unanswered(refusal)) => return Err(refusal),
                (None, Exchange::Answered(answer)) => return answer.finish(client).and(settled),
            }
        }
    }

    async fn exchange(
        &self,
        upstream: &Upstream,
        request: &ModelRequest,
        call: &OpenCall,
        client: &mut Option<Client>,
    ) -> Exchange {
        let route = Route { path: self.api.route(), only_counts: false, is_beta: self.is_beta };
        let (post, redactor) =
            match self.unless_abandoned(client, upstream.request(route, self.headers.clone(), &request.body)).await {
                Ok(Ok(prepared)) => prepared,
                Ok(Err(error)) => return Exchange::Unsent(error),
                Err(refusal) => return Exchange::Unsent(anyhow::Error::new(refusal)),
            };
        // Hanging up stops a stream. Any other reply is written and billed all the same, so its usage is waited for.
        let sent = match request.is_streamed() {
            true => self.unless_abandoned(client, post.send()).await,
            false => {
                let mut send = std::pin::pin!(post.send());
                match self.unless_abandoned(client, &mut send).await {
                    Err(refusal) => {
                        let late = self.unless_abandoned(&mut None, timeout(LONGEST_UNSTREAMED_REPLY, send)).await;
                        late.and_then(|late| late.map_err(|_| refusal))
                    }
                    sent => sent,
                }
            }
        };
        match sent {
            Ok(Ok(response)) => {
                Exchange::Answered(relay::receive(&self.session, response, &redactor, client, &call.meter).await)
            }
            Ok(Err(error)) if error.is_connect() => Exchange::Unsent(unreachable(error)),
            Ok(Err(error)) => Exchange::Unanswered(unreachable(error).into()),
            Err(refusal) => Exchange::Unanswered(refusal),
        }
    }

    fn rejection_in(&self, exchange: &Exchange, request: &ModelRequest) -> Option<Rejection> {
        match exchange {
            Exchange::Unsent(error) => error.downcast_ref::<TokenRefused>().map(|refused| Rejection {
                kind: RejectionKind::KeyRefused,
                retry_after: None,
                message: refused.to_string(),
            }),
            Exchange::Unanswered(_) => None,
            Exchange::Answered(Answer { status, headers, error, .. }) => {
                let error = error.as_ref()?;
                let sent = format!("{:?} {}", self.headers, json!(request.body));
                Some(rejection::read(status.as_u16(), headers, error, &sent, self.models.ledger.now()))
            }
        }
    }

    /// Gives up on `work` when the run is stopped or the client hangs up.
    async fn unless_abandoned<T>(
        &self,
        client: &mut Option<Client>,
        work: impl Future<Output = T>,
    ) -> Result<T, Refusal> {
        tokio::select! {
            biased;
            () = self.session.revoked.cancelled() => Err(Refusal::revoked()),
            Some(()) = OptionFuture::from(client.as_mut().map(Client::closed)) => Err(Refusal::revoked()),
            done = work => Ok(done),
        }
    }

    fn note(&self, words: String) {
        self.session.signal(Signal::Notice(words));
    }
}

/// Some servers refuse a request whose input and output limit together pass their context or their rate limit. Where
/// Rondo added that limit, the agent can do nothing about it, so Rondo tries a lower one.
fn smaller_limit(rejection: &Rejection, request: &ModelRequest, limit: u64) -> Option<u64> {
    let smaller = match rejection.kind {
        RejectionKind::ContextTooLong => limit / 2,
        RejectionKind::NeverFits if limit > LIMIT_UNDER_A_LOW_RATE => LIMIT_UNDER_A_LOW_RATE,
        _ => return None,
    };
    Some(smaller).filter(|smaller| request.own_limit.is_none() && *smaller >= SHORTEST_ADDED_LIMIT)
}

/// The address is left out, because it may hold a password.
fn unreachable(error: reqwest::Error) -> anyhow::Error {
    anyhow::Error::new(error.without_url()).context("the provider did not answer")
}
