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

use crate::{Clock, journal::Journal};

pub(crate) struct RunLedger {
    pub(crate) store: Store,
    pub(crate) clock: Clock,
    pub(crate) run: Arc<StoredRun>,
    pub(crate) journal: Arc<Journal>,
}

#[async_trait]
impl Ledger for RunLedger {
    async fn reserve(&self, ask: &Ask) -> Result<Decision<(CallId, u64)>> {
        // Waiting for room under a cap is not the agent's silence.
        self.journal.mark_activity();
        self.store.reserve(&self.run, ask, self.clock.now()).await
    }

    async fn settle(&self, call: CallId, usage: Option<Usage>, price: Option<Price>) -> Result<()> {
        self.store.settle(call, usage, price).await?;
        self.journal.record(Event::Spend(self.store.spend(self.run.id).await?));
        Ok(())
    }
}
