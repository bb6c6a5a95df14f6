//! Decides what a call is booked as: nothing, what the provider reported, or an estimate.

use std::time::Duration;

use rondo_core::{
    budget::{
        BudgetRequest,
        charge::{Charge, UPDATE_EVERY},
    },
    ids::CallId,
    models::usage::Usage,
    prices::{self, Price},
    units::show_count,
};
use tokio::time::Instant;

use super::{Call, exchange::Exchange};
use crate::{
    models::{api::Api, meter::Meter, relay::SharedMeter, request::ModelRequest},
    reply::Refusal,
    upstream::{Platform, Upstream},
};

/// The interval at which an open call checks whether its estimate should be stored again.
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// A call that has its reservation.
pub(super) struct OpenCall {
    id: CallId,
    budget_request: BudgetRequest,
    output_limit: u64,
    began: Instant,
    pub(super) meter: SharedMeter,
}

impl OpenCall {
    pub(super) fn new(id: CallId, api: Api, budget_request: BudgetRequest, output_limit: u64) -> Self {
        Self { id, budget_request, output_limit, began: Instant::now(), meter: SharedMeter(Meter::new(api).into()) }
    }
}

impl Call {
    /// Keeps the ledger's estimate for the call up to date while `work` goes on, in case this process dies.
    pub(super) async fn with_estimate_updates<T>(
        &self,
        request: &ModelRequest,
        call: &OpenCall,
        work: impl Future<Output = T>,
    ) -> T {
        let update = async {
            tokio::time::sleep(CHECK_EVERY).await;
            let budget_request = BudgetRequest {
                input: call.budget_request.input.min(request.likely_input(&self.models.usage_history)),
                ..call.budget_request.clone()
            };
            let mut due = Instant::now();
            let mut had_usage = false;
            loop {
                let reply = call.meter.lock().partial(call.began.elapsed());
                // The first usage says how much of the input was cached, which lowers the estimate most.
                if due <= Instant::now() || reply.reported.is_some() != had_usage {
                    due = Instant::now() + UPDATE_EVERY - CHECK_EVERY;
                    had_usage = reply.reported.is_some();
                    // A database that fails is reported when the call is settled.
                    let _ = self
                        .models
                        .ledger
                        .update(call.id, Charge::if_lost(reply, &budget_request, call.output_limit))
                        .await;
                }
                tokio::time::sleep(CHECK_EVERY).await;
            }
        };
        tokio::select! {
            done = work => done,
            never = update => never,
        }
    }

    pub(super) async fn settle(
        &self,
        upstream: &Upstream,
        request: &ModelRequest,
        mut call: OpenCall,
        exchange: &Exchange,
    ) -> Result<(), Refusal> {
        let (usage, reply, has_output) = {
            let meter = call.meter.lock();
            (meter.usage(), meter.partial(call.began.elapsed()), meter.has_output())
        };
        let is_free = match exchange {
            Exchange::Unsent(_) => true,
            Exchange::Unanswered(_) => false,
            // A proxy gave up waiting, and the model may have answered all the same.
            Exchange::Answered(answer) if matches!(answer.status.as_u16(), 504 | 524) => false,
            Exchange::Answered(answer) => answer.error.is_some() && !has_output,
        };
        if let Some(usage) = usage.or(reply.reported).filter(|usage| usage.all_input() > 0) {
            self.models.usage_history.remember(&request.pieces, usage.amount(None).tokens);
        }
        let charge = match usage {
            Some(usage) => self.charge_for(upstream, request, &call, usage),
            None if is_free => Charge::default(),
            None => {
                if reply.reported.is_none() {
                    // A stopped run sends nothing more, not even to have it counted.
                    let counted =
                        self.session.revoked.run_until_cancelled(self.count(upstream, request)).await.flatten();
                    let input = counted.unwrap_or_else(|| request.likely_input(&self.models.usage_history));
                    call.budget_request.input = call.budget_request.input.min(input);
                }
                Charge::of_partial(reply, &call.budget_request, call.output_limit)
            }
        };
        if charge.estimated_usd.is_some() && call.budget_request.price.is_some_and(|price| price.estimated) {
            self.notify_owner(prices::estimate_note(&call.budget_request.model));
        }
        let tokens = charge.amount.tokens;
        let settled = self.models.ledger.settle(call.id, charge).await;
        self.session.gateway.settled.notify_waiters();
        tracing::debug!(
            status = exchange.status(),
            tokens,
            duration_ms = call.began.elapsed().as_millis() as u64,
            is_stored = settled.is_ok(),
            "a model call was settled"
        );
        Ok(settled?)
    }

    /// Gives the charge for a reply that came to its end.
    fn charge_for(&self, upstream: &Upstream, request: &ModelRequest, call: &OpenCall, usage: Usage) -> Charge {
        let meter = call.meter.lock();
        if meter.hit_limit && request.own_limit != Some(call.output_limit) {
            let cause = match call.output_limit < call.budget_request.output {
                true => "to which Rondo lowered its limit so that it would fit the loop's `limits`",
                false => "the limit that Rondo gives a request that sets none",
            };
            self.notify_owner(format!("a reply was cut at {} tokens, {cause}", show_count(call.output_limit)));
        }
        let Some(asked) = call.budget_request.price else { return Charge::of_usage(usage, None) };
        // Routers other than OpenRouter say 0 for a model whose price they do not know.
        if let Some(usd) = meter.bill().filter(|usd| usd.0 > 0 || upstream.is_openrouter()) {
            return Charge::of_bill(usage, usd);
        }
        // A router can fall back on a dearer model, and Azure's reply says which model is behind a deployment.
        let is_deployment = asked.estimated && upstream.platform == Platform::Azure;
        let answered =
            meter.model.as_ref().and_then(|model| upstream.listed_price(&self.session.gateway.prices, model));
        let replaces_asked = |answered: &Price| is_deployment || answered.cost(&usage) > asked.cost(&usage);
        Charge::of_usage(usage, Some(answered.filter(replaces_asked).unwrap_or(asked)))
    }
}
