//! Connects the gateway to a run's accounts in the store.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use rondo_core::{
    budget::{Ask, Decision, Usage},
    event::Event,
    ids::CallId,
    prices::Price,
};
use rondo_gateway::Ledger;
use rondo_store::{Store, StoredRun};

use crate::{Clock, claims::Claims, journal::Journal};

pub(crate) struct RunLedger {
    pub(crate) store: Store,
    pub(crate) claims: Claims,
    pub(crate) clock: Clock,
    pub(crate) run: Arc<StoredRun>,
    pub(crate) journal: Arc<Journal>,
}

#[async_trait]
impl Ledger for RunLedger {
    async fn reserve(&self, ask: &Ask) -> Result<Decision<(CallId, u64)>> {
        // Waiting for room under a cap is not the agent's silence.
        self.journal.mark_activity();
        let decision = self.store.reserve(&self.run, ask, self.clock.now()).await?;
        if decision == Decision::Wait {
            for other in self.store.runs_with_open_calls(&self.run).await? {
                if self.claims.is_abandoned(other) {
                    self.store.abandon_calls(other).await?;
                }
            }
        }
        Ok(decision)
    }

    async fn settle(&self, call: CallId, usage: Option<Usage>, price: Option<Price>) -> Result<()> {
        self.store.settle(call, usage, price).await?;
        self.journal.record(Event::Spend(self.store.spend(self.run.id).await?));
        Ok(())
    }
}
