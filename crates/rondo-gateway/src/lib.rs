//! The gateway is a sandbox's only way out. It is a metered proxy to the model providers, a proxy to the hosts that the
//! loop allows, and the server of the loop's connectors.
//!
//! The gateway answers on listeners inside the sandbox's network namespace, so it opens no port on the host. The real
//! keys never leave this crate. The crate is internal and offers no Rust API.

mod address;
mod client;
mod destination;
mod egress;
mod gateway;
mod grants;
pub mod mcp;
mod models;
pub mod proxy;
mod registries;
mod registry_proxy;
mod reply;
mod serve;
mod session;
mod upstream;
mod usage_history;

pub use self::{
    address::is_public,
    client::for_url as client_for,
    gateway::Gateway,
    grants::{GatewayEvent, Grants, Ledger, ModelAccess},
    models::test_upstream,
    upstream::{OrgVariables, Upstreams},
    usage_history::UsageHistory,
};
