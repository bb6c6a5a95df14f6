//! Finds room for a request under the caps, with as tight a bound on its input as that takes.

use std::{pin::pin, time::Duration};

use anyhow::Context;
use hyper::StatusCode;
use reqwest::Response;
use rondo_core::{
    budget::{BudgetRequest, Decision},
    ids::CallId,
    outcome::{Ending, Reason},
    prices,
};
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::{Call, exchange::transport_error};
use crate::{
    GatewayEvent,
    models::{relay::Responder, request::ModelRequest},
    reply::Refusal,
    upstream::{Redactor, Route, Upstream},
};

/// The longest wait before the ledger is asked again, because another process's settlement wakes nobody here.
const LONGEST_WAIT: Duration = Duration::from_millis(250);
const COUNTING_TIMEOUT: Duration = Duration::from_secs(30);
/// The shortest wait for room that is worth a notice to the owner.
const NOTABLE_WAIT: Duration = Duration::from_secs(1);

impl Call {
    /// Waits until the ledger grants a reservation, and gives the call's id and its output limit.
    pub(super) async fn reserve(
        &self,
        upstream: &Upstream,
        request: &ModelRequest,
        budget_request: &mut BudgetRequest,
        responder: &mut Option<Responder>,
    ) -> Result<(CallId, u64), Refusal> {
        // Rondo's own figure for a document is only an allowance, so the provider's count replaces it even if higher.
        if request.has_document && !budget_request.input_is_tight {
            self.models.ledger.check_live(self.api.provider()).await?;
            let counted = self.unless_abandoned(responder, self.count(upstream, request)).await?;
            budget_request.input = counted.unwrap_or(budget_request.input);
            budget_request.input_is_tight = true;
        }
        let began = Instant::now();
        loop {
            let settled = pin!(self.session.gateway.settled.notified());
            match self.models.ledger.reserve(budget_request).await? {
                Decision::Grant(grant) => return Ok(grant),
                Decision::Tighten => {
                    let counted = self.unless_abandoned(responder, self.count(upstream, request)).await?;
                    budget_request.input = budget_request.input.min(counted.unwrap_or(u64::MAX));
                    budget_request.input_is_tight = true;
                    continue;
                }
                Decision::WaitForRoom(scope) if began.elapsed() > NOTABLE_WAIT => self.notify_owner(format!(
                    "model requests waited for each other, because their worst cases together did not fit {}; raise \
                     that to let more run at once",
                    scope.key()
                )),
                Decision::WaitForRoom(_) | Decision::Wait => {}
                Decision::OverBudget(limit) => {
                    let with = if request.has_document { ", with the document in it," } else { "" };
                    let detail = format!("{limit}, and the next request{with} did not fit");
                    return Err(self.halt(Reason::OverBudget.because(detail)));
                }
                Decision::Unpriced => {
                    return Err(
                        self.halt(Reason::UnpricedModel.because(prices::unpriced(&budget_request.model).to_string()))
                    );
                }
            }
            let _ = self.unless_abandoned(responder, timeout(LONGEST_WAIT, settled)).await?;
            // The call that was waited for may have been the one before in the same conversation.
            if !request.has_document {
                budget_request.input = budget_request.input.min(request.input_bound(&self.models.usage_history));
            }
        }
    }

    /// Asks the provider to count the input, and adds a margin because the count is documented as an estimate.
    pub(super) async fn count(&self, upstream: &Upstream, request: &ModelRequest) -> Option<u64> {
        let (response, _) = self.send_count(upstream, request).await.ok()?;
        let counted = response.error_for_status().ok()?.json::<Value>().await.ok()?["input_tokens"].as_u64()?;
        // A router that cannot count for a model may say 0.
        (counted > 0).then_some(counted.saturating_add(counted / 100 + 16))
    }

    pub(super) async fn send_count(
        &self,
        upstream: &Upstream,
        request: &ModelRequest,
    ) -> anyhow::Result<(Response, Redactor)> {
        let path = self.api.counting_route().context("this API has no counting route")?;
        let route = Route { path, is_token_count: true, is_beta: self.is_beta };
        let (post, redactor) = upstream.request(route, self.headers.clone(), &request.counting_body()).await?;
        Ok((post.timeout(COUNTING_TIMEOUT).send().await.map_err(transport_error)?, redactor))
    }

    fn halt(&self, ending: Ending) -> Refusal {
        let refusal = Refusal::new(StatusCode::PAYMENT_REQUIRED, ending.detail.clone());
        self.session.report(GatewayEvent::Halt(ending));
        refusal
    }
}
