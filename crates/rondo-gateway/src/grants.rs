//! Defines what one sandbox may do through the gateway, and what the gateway reports back.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;
use rondo_core::{
    budget::{BudgetRequest, Decision, charge::Charge},
    catalog::resources::RegistryAccess,
    definition::Network,
    ids::CallId,
    models::{provider::Provider, usage::Amount},
    outcome::Ending,
    run::rejection::Rejection,
};

use crate::{Upstreams, UsageHistory, mcp::Tools};

/// The permissions of one sandbox: the hosts, models and tools that it may use.
#[derive(Clone)]
pub struct Grants {
    pub network: Network,
    /// Whether the operator wrote `network`. Nobody else can open a private address.
    pub is_operators: bool,
    pub registries: RegistryAccess,
    /// The sandbox's access to models. If it is `None`, the sandbox can call no model.
    pub models: Option<ModelAccess>,
    /// The MCP servers, by name.
    pub tools: BTreeMap<String, Arc<dyn Tools>>,
    /// The callback that receives the gateway's reports. It must not block.
    pub on_event: Arc<dyn Fn(GatewayEvent) + Send + Sync>,
}

/// What the gateway needs to forward and meter the model calls of one run.
#[derive(Clone)]
pub struct ModelAccess {
    pub ledger: Arc<dyn Ledger>,
    pub upstreams: Arc<Upstreams>,
    pub usage_history: Arc<UsageHistory>,
    /// Whether the run may call a model that has no price. This is false where the loop names a model that has one, so
    /// that its dollar limits hold whatever its agent asks for.
    pub may_be_unpriced: bool,
}

impl Grants {
    /// Makes grants that allow no model and no tools.
    pub fn new(
        network: Network,
        is_operators: bool,
        registries: RegistryAccess,
        on_event: Arc<dyn Fn(GatewayEvent) + Send + Sync>,
    ) -> Self {
        Self { network, is_operators, registries, models: None, tools: BTreeMap::new(), on_event }
    }
}

/// The durable accounts of a run's caps.
#[async_trait]
pub trait Ledger: Send + Sync {
    fn now(&self) -> Timestamp;

    /// Reserves the worst case of a request under the caps. A grant holds the call's id and its output limit.
    async fn reserve(&self, budget_request: &BudgetRequest) -> Result<Decision<(CallId, u64)>>;

    /// Fails once the run has been told to end, or if it may not use the provider's key. A request that is free, and so
    /// reserves nothing, is checked with this.
    async fn check_live(&self, provider: Provider) -> Result<()>;

    /// Stores what an open call is to be booked as if this process dies.
    async fn update(&self, call: CallId, if_lost: Amount) -> Result<()>;

    /// Records an answer from a provider, with the reason if the provider turned the request down.
    async fn answered(&self, budget_request: &BudgetRequest, rejection: Option<&Rejection>);

    /// Replaces a call's reservation with its final charge.
    async fn settle(&self, call: CallId, charge: Charge) -> Result<()>;
}

/// An event that the gateway reports to the owner of a sandbox.
#[derive(Clone, Debug, PartialEq)]
pub enum GatewayEvent {
    /// A model request or part of a reply went by.
    Activity,
    /// The run cannot go on.
    Halt(Ending),
    /// The sandbox was refused a connection to this `host:port`.
    RefusedHost(String),
    /// A request was changed or refused for a reason that the owner should know.
    Notice(String),
}
