//! Connects the gateway to a run's accounts in the store.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use jiff::Timestamp;
use rondo_core::{
    budget::{Amount, Ask, Decision},
    charge::Charge,
    definition::Provider,
    event::Event,
    ids::CallId,
    rejection::{Rejection, RejectionKind},
    run::{Park, Reason},
};
use rondo_gateway::{Ledger, Upstreams};
use rondo_store::{Store, StoredRun};

use crate::{
    Clock,
    claims::Claims,
    journal::{Journal, Rejected},
};

pub(crate) struct RunLedger {
    pub(crate) store: Store,
    pub(crate) claims: Claims,
    pub(crate) clock: Clock,
    pub(crate) run: Arc<StoredRun>,
    pub(crate) journal: Arc<Journal>,
    pub(crate) upstreams: Arc<Upstreams>,
    /// The provider without which the agent cannot work, where that is known.
    pub(crate) vital: Option<Provider>,
    /// Whether a model has answered in this pass of the agent.
    pub(crate) has_answer: AtomicBool,
}

#[async_trait]
impl Ledger for RunLedger {
    fn now(&self) -> Timestamp {
        self.clock.now()
    }

    async fn reserve(&self, ask: &Ask) -> Result<Decision<(CallId, u64)>> {
        // Waiting for room under a cap is not the agent's silence.
        self.journal.mark_activity();
        let now = self.clock.now();
        let ask = Ask { model: self.journal.mask.text(&ask.model).into_owned(), ..ask.clone() };
        if self.run.project.is_served()
            && let Some(park) = self.store.park(&self.upstreams.credential_name(ask.provider), &ask.model, now).await?
        {
            if !park.is_brief(now) {
                self.journal.halt(Rejected { ending: park.ending(), park: Some(park) });
            }
            return Ok(Decision::Wait);
        }
        let decision = self.store.reserve(&self.run, &ask, now).await?;
        // The calls of a served run that has died are closed by whoever takes the run back.
        if matches!(decision, Decision::WaitForRoom(_)) && !self.run.project.is_served() {
            for other in self.store.runs_with_open_calls(&self.run).await? {
                if self.claims.is_abandoned(other) {
                    self.store.abandon_calls(other).await?;
                }
            }
        }
        Ok(decision)
    }

    async fn check_live(&self) -> Result<()> {
        ensure!(self.store.halt_of(self.run.id).await?.is_none(), "the run has been stopped");
        Ok(())
    }

    async fn update(&self, call: CallId, if_lost: Amount) -> Result<()> {
        self.store.update_open_call(call, if_lost).await
    }

    async fn answered(&self, Ask { provider, model, .. }: &Ask, rejection: Option<&Rejection>) {
        let Some(rejection) = rejection else {
            self.has_answer.store(true, Ordering::Relaxed);
            return self.journal.set_rejection(None);
        };
        // A provider may quote the request, and with it one of the run's secrets.
        let rejection = Rejection { message: self.journal.mask.text(&rejection.message).into_owned(), ..*rejection };
        let now = self.clock.now();
        let variables = self.upstreams.variables(*provider);
        let Some(ending) = rejection.ending(variables) else { return self.journal.set_rejection(None) };
        let park = rejection.park(*provider, variables, now);
        let shared_park = park.as_ref().filter(|_| self.run.project.is_served());
        if let Some(park) = shared_park {
            // Other orgs may share the key, and must not read what the provider said of this run's request.
            let park = Park { cause: rejection.cause(variables).map(|cause| cause.detail), ..park.clone() };
            let credential = self.upstreams.credential_name(*provider);
            let model = self.journal.mask.text(model);
            if let Err(error) = self.store.set_park(&credential, &model, &park, now).await {
                tracing::error!(run_id = %self.run.id, "the provider could not be parked: {error:#}");
            }
        }
        if rejection.kind == RejectionKind::NoSuchRoute {
            self.journal.note(ending.detail.clone());
        }
        // The built-in agents would retry a dead key, or a request that can never fit, for minutes.
        let is_hopeless = rejection.kind == RejectionKind::NeverFits
            || (ending.reason == Reason::KeyRejected && self.vital == Some(*provider));
        if is_hopeless || shared_park.is_some_and(|park| !park.is_brief(now)) {
            self.journal.halt(Rejected { ending, park });
        } else {
            self.journal.set_rejection(Some(Rejected { ending, park }));
        }
    }

    async fn settle(&self, call: CallId, charge: Charge) -> Result<()> {
        self.store.settle(call, charge).await?;
        self.journal.record(Event::Spend(self.store.spend(self.run.id).await?));
        Ok(())
    }
}
