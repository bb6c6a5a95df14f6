//! What one sandbox may do through the gateway, and what the gateway reports back.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;
use rondo_core::{
    budget::{Amount, Ask, Decision},
    charge::Charge,
    definition::Network,
    ids::CallId,
    rejection::Rejection,
    run::Ending,
};

use crate::{Recall, Upstreams, mcp::Tools};

#[derive(Clone)]
pub struct Pass {
    pub network: Network,
    /// Whether the operator wrote `network`. Nobody else can open a private address.
    pub is_operators: bool,
    /// Without them, the sandbox can call no model.
    pub models: Option<Models>,
    /// The MCP servers, by name.
    pub tools: BTreeMap<String, Arc<dyn Tools>>,
    /// Must not block.
    pub on_signal: Arc<dyn Fn(Signal) + Send + Sync>,
}

#[derive(Clone)]
pub struct Models {
    pub ledger: Arc<dyn Ledger>,
    pub upstreams: Arc<Upstreams>,
    pub recall: Arc<Recall>,
    /// False where the loop names a model that has a price. Its dollar limits then hold whatever its agent asks for.
    pub may_be_unpriced: bool,
}

impl Pass {
    /// With no model and no tools.
    pub fn new(network: Network, is_operators: bool, on_signal: Arc<dyn Fn(Signal) + Send + Sync>) -> Self {
        Self { network, is_operators, models: None, tools: BTreeMap::new(), on_signal }
    }
}

/// The durable accounts of a run's caps.
#[async_trait]
pub trait Ledger: Send + Sync {
    fn now(&self) -> Timestamp;

    /// A grant holds the call and its output limit.
    async fn reserve(&self, ask: &Ask) -> Result<Decision<(CallId, u64)>>;

    /// For a request that is free, and so reserves nothing. It fails once the run has been told to end.
    async fn check_live(&self) -> Result<()>;

    /// Stores what an open call is to be booked as if this process dies.
    async fn update(&self, call: CallId, if_lost: Amount) -> Result<()>;

    /// Told of each answer from a provider, with its meaning if it turned the request down.
    async fn answered(&self, ask: &Ask, rejection: Option<&Rejection>);

    async fn settle(&self, call: CallId, charge: Charge) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Signal {
    /// A model request or part of a reply went by.
    Activity,
    /// The run cannot go on.
    Halt(Ending),
    /// A host and port that `network` does not allow.
    RefusedHost(String),
    /// A request was changed or refused for a reason that the owner should know.
    Notice(String),
}
