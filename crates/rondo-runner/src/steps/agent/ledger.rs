//! Connects the gateway to a run's accounts in the store.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use jiff::Timestamp;
use rondo_app::{
    App,
    budget::{self, RunBudget, backoffs},
};
use rondo_core::{
    budget::{BudgetRequest, Decision, charge::Charge},
    ids::CallId,
    models::{provider::Provider, usage::Amount},
    outcome::Reason,
    run::{
        backoff::Backoff,
        event::Event,
        rejection::{Rejection, RejectionKind},
    },
};
use rondo_gateway::{Ledger, Upstreams};
use rondo_store as store;
use rondo_store::runs::StoredRun;

use crate::{
    logs::{Journal, Rejected},
    machine::RunLocks,
};

/// The accounts through which the gateway reserves and settles the model calls of one turn.
pub(super) struct RunLedger {
    pub(super) app: App,
    pub(super) budget: RunBudget,
    pub(super) run_locks: RunLocks,
    pub(super) run: Arc<StoredRun>,
    pub(super) journal: Arc<Journal>,
    pub(super) upstreams: Arc<Upstreams>,
    /// The provider without which the agent cannot work, where that is known.
    pub(super) required_provider: Option<Provider>,
    /// Whether a model has answered during this turn of the agent.
    pub(super) has_answer: AtomicBool,
}

#[async_trait]
impl Ledger for RunLedger {
    fn now(&self) -> Timestamp {
        self.app.now()
    }

    async fn reserve(&self, request: &BudgetRequest) -> Result<Decision<(CallId, u64)>> {
        // Time spent waiting for room under a cap does not count as the agent's silence.
        self.journal.mark_activity();
        let now = self.app.now();
        let request = BudgetRequest { model: self.journal.mask.text(&request.model).into_owned(), ..request.clone() };
        if self.run.home.is_served()
            && let Some(backoff) =
                backoffs::in_force(&self.app, &self.upstreams.credential_name(request.provider), &request.model).await?
        {
            if !backoff.is_brief(now) {
                self.journal.halt(Rejected { ending: backoff.ending(), backoff: Some(backoff) });
            }
            return Ok(Decision::Wait);
        }
        let decision = self.budget.reserve(&request).await?;
        // The calls of a served run that has died are closed by whoever takes the run back.
        if matches!(decision, Decision::WaitForRoom(_)) && !self.run.home.is_served() {
            for other in store::ledger::calls::runs_with_open_calls(&mut self.app.read(), self.run.loop_id).await? {
                if other != self.run.id && self.run_locks.is_abandoned(other) {
                    budget::abandon_calls(&self.app, other).await?;
                }
            }
        }
        Ok(decision)
    }

    async fn check_live(&self, provider: Provider) -> Result<()> {
        ensure!(store::runs::halt_of(&mut self.app.read(), self.run.id).await?.is_none(), "the run has been stopped");
        self.budget.refusal_of_key(provider).await?.map_or(Ok(()), |refusal| Err(anyhow::anyhow!(refusal)))
    }

    async fn update(&self, call: CallId, if_lost: Amount) -> Result<()> {
        Ok(self.budget.update(call, if_lost).await?)
    }

    async fn answered(&self, BudgetRequest { provider, model, .. }: &BudgetRequest, rejection: Option<&Rejection>) {
        let Some(rejection) = rejection else {
            self.has_answer.store(true, Ordering::Relaxed);
            return self.journal.set_rejection(None);
        };
        // A provider may quote the request, and with it one of the run's secrets.
        let rejection = Rejection { message: self.journal.mask.text(&rejection.message).into_owned(), ..*rejection };
        let now = self.app.now();
        let variables = self.upstreams.variables(*provider);
        let Some(ending) = rejection.ending(variables) else { return self.journal.set_rejection(None) };
        let backoff = rejection.backoff(*provider, variables, now);
        let shared_backoff = backoff.as_ref().filter(|_| self.run.home.is_served());
        if let Some(backoff) = shared_backoff {
            // Other orgs may share the key, and must not read what the provider said of this run's request.
            let backoff = Backoff { cause: rejection.cause(variables).map(|cause| cause.detail), ..backoff.clone() };
            let credential = self.upstreams.credential_name(*provider);
            let model = self.journal.mask.text(model);
            if let Err(error) = backoffs::begin(&self.app, &credential, &model, &backoff).await {
                tracing::error!(run_id = %self.run.id, "the provider's backoff could not be stored: {error:#}");
            }
        }
        if rejection.kind == RejectionKind::NoSuchRoute {
            self.journal.note(ending.detail.clone());
        }
        // The built-in agents would retry a dead key, or a request that can never fit, for minutes.
        let is_hopeless = rejection.kind == RejectionKind::NeverFits
            || (ending.reason == Reason::KeyRejected && self.required_provider == Some(*provider));
        if is_hopeless || shared_backoff.is_some_and(|backoff| !backoff.is_brief(now)) {
            self.journal.halt(Rejected { ending, backoff });
        } else {
            self.journal.set_rejection(Some(Rejected { ending, backoff }));
        }
    }

    async fn settle(&self, call: CallId, charge: Charge) -> Result<()> {
        self.budget.settle(call, charge).await?;
        self.journal.record(Event::Spend(store::ledger::calls::spend(&mut self.app.read(), self.run.id).await?));
        Ok(())
    }
}
