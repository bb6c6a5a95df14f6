//! Takes a call through its steps in order: read, reserve, send and settle.

use std::time::Duration;

use anyhow::anyhow;
use hyper::{StatusCode, body::Incoming};
use rondo_core::{
    budget::BudgetRequest,
    run::rejection::{Rejection, RejectionKind},
    text,
};
use tracing::{Instrument, info_span};

use super::{Call, exchange::Exchange, settle::OpenCall};
use crate::{
    ModelAccess,
    models::{
        body,
        meter::Meter,
        relay::{self, Responder, SharedMeter},
        request::ModelRequest,
    },
    reply::Refusal,
    upstream::{Platform, Upstream},
};

/// The highest output limit for a request that sets none. Each token of it is reserved, and counts against some
/// providers' rate limits, Azure's above all.
const LONGEST_ADDED_LIMIT: u64 = 64_000;
const LONGEST_ADDED_LIMIT_AT_AZURE: u64 = 32_000;
/// The output limit that replaces the two above where they exceed an account's whole rate limit. It still has room for
/// a file of 500 lines.
const LIMIT_UNDER_A_LOW_RATE: u64 = 8_000;
const SHORTEST_ADDED_LIMIT: u64 = 1_000;

impl Call {
    pub(in crate::models) async fn run(self, body: Incoming, is_token_count: bool, responder: Responder) {
        let mut responder = Some(responder);
        if let Err(refusal) = self.try_run(body, is_token_count, &mut responder).await {
            if matches!(refusal.status.as_u16(), 400 | 403 | 413 | 502) {
                self.notify_owner(format!("a model request failed: {}", refusal.message));
            }
            responder.map(|responder| responder.send(Err(refusal)));
        }
    }

    async fn try_run(
        &self,
        body: Incoming,
        is_token_count: bool,
        responder: &mut Option<Responder>,
    ) -> Result<(), Refusal> {
        let upstream = self.models.upstreams.get(self.api.provider());
        let upstream = upstream.map_err(|problem| Refusal::new(StatusCode::FORBIDDEN, problem.to_string()))?;
        let memory = self.session.request_memory.acquire_many(body::announced_size(&body)?);
        let mut memory = self.unless_abandoned(responder, memory).await?.map_err(|closed| anyhow!(closed))?;
        let bytes = self.unless_abandoned(responder, body::read(body)).await??;
        drop(memory.split(memory.num_permits().saturating_sub(bytes.len())));
        let request = ModelRequest::parse(self.api, &bytes).map_err(Refusal::bad_request)?;
        drop(bytes);
        if !request.stripped.is_empty() {
            let stripped = text::one_line(&request.stripped.join(", "), 200);
            self.notify_owner(format!("taken out of a model request, as it cannot be metered: {stripped}"));
        }
        let span = info_span!("model_call", provider = %self.api.provider(), model = request.model());
        self.forward(upstream, request, is_token_count, responder).instrument(span).await
    }

    /// Forwards a parsed request. One that only counts tokens is free, and needs no reservation.
    async fn forward(
        &self,
        upstream: &Upstream,
        mut request: ModelRequest,
        is_token_count: bool,
        responder: &mut Option<Responder>,
    ) -> Result<(), Refusal> {
        if is_token_count {
            self.models.ledger.check_live(self.api.provider()).await?;
            let (response, redactor) = self.unless_abandoned(responder, self.send_count(upstream, &request)).await??;
            let meter = SharedMeter(Meter::new(self.api).into());
            return relay::receive(&self.session, response, &redactor, responder, &meter).await.finish(responder);
        }
        if upstream.is_openai_itself() {
            request.ask_for_standard_tier();
        }
        self.complete(upstream, request, responder).await
    }

    /// Reserves, sends and settles a request. It tries again if only an output limit that Rondo added stood in the way.
    async fn complete(
        &self,
        upstream: &Upstream,
        mut request: ModelRequest,
        responder: &mut Option<Responder>,
    ) -> Result<(), Refusal> {
        let ModelAccess { ledger, usage_history, may_be_unpriced, .. } = &self.models;
        let price = upstream.price(&self.session.gateway.prices, request.model(), *may_be_unpriced);
        let is_azure = upstream.platform == Platform::Azure;
        let default_limit = if is_azure { LONGEST_ADDED_LIMIT_AT_AZURE } else { LONGEST_ADDED_LIMIT };
        let mut budget_request = request.budget_request(
            price,
            usage_history,
            usage_history.lowered_limit(request.model()).unwrap_or(default_limit),
        );
        loop {
            let (id, output_limit) = self.reserve(upstream, &request, &mut budget_request, responder).await?;
            request.limit_output(output_limit);
            let call = OpenCall::new(id, self.api, budget_request.clone(), output_limit);
            let exchange = self.exchange(upstream, &request, &call.meter, responder);
            let exchange = self.with_estimate_updates(&request, &call, exchange).await;
            let mut rejection = self.rejection_in(&exchange, &request);
            let smaller = rejection.as_ref().and_then(|rejection| smaller_limit(rejection, &request, output_limit));
            if let Some((limit, rejection)) = smaller.zip(rejection.as_mut())
                && rejection.kind == RejectionKind::NeverFits
            {
                // An agent that has seen the refusal in its stream must try again itself, and then gets the lower limit.
                usage_history.lower_limit(request.model(), limit);
                rejection.kind = RejectionKind::RateLimited;
                rejection.retry_after = Some(Duration::ZERO);
            }
            let smaller = smaller.filter(|_| responder.is_some());
            if smaller.is_none() && (rejection.is_some() || matches!(exchange, Exchange::Answered(_))) {
                ledger.answered(&budget_request, rejection.as_ref()).await;
            }
            let settled = self.settle(upstream, &request, call, &exchange).await;
            match (smaller, exchange) {
                (Some(output), _) => budget_request = settled.map(|()| BudgetRequest { output, ..budget_request })?,
                (None, Exchange::Unsent(error)) => return Err(error.into()),
                (None, Exchange::Unanswered(refusal)) => return Err(refusal),
                (None, Exchange::Answered(answer)) => return answer.finish(responder).and(settled),
            }
        }
    }
}

/// Gives a lower output limit to try, if that could help. Some servers refuse a request whose input and output limit
/// together exceed their context or their rate limit. Where Rondo added that limit, the agent can do nothing about it.
fn smaller_limit(rejection: &Rejection, request: &ModelRequest, limit: u64) -> Option<u64> {
    let smaller = match rejection.kind {
        RejectionKind::ContextTooLong => limit / 2,
        RejectionKind::NeverFits if limit > LIMIT_UNDER_A_LOW_RATE => LIMIT_UNDER_A_LOW_RATE,
        _ => return None,
    };
    Some(smaller).filter(|smaller| request.own_limit.is_none() && *smaller >= SHORTEST_ADDED_LIMIT)
}
