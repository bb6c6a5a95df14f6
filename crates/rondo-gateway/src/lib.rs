//! The gateway is a sandbox's only way out. It is a metered proxy to the model providers, a proxy to the hosts that the
//! loop allows, and the server of the loop's connectors.
//!
//! The gateway answers on listeners inside the sandbox's network namespace, so it opens no port on the host. The real
//! keys never leave this crate. The crate is internal and offers no Rust API.

mod address;
mod client;
mod egress;
mod gateway;
mod location;
pub mod mcp;
mod models;
mod pass;
pub mod proxy;
mod recall;
mod registries;
mod reply;
mod serve;
mod session;
mod upstream;

pub use self::{
    address::is_public,
    client::for_url as client_for,
    gateway::Gateway,
    location::GATEWAY_URL,
    models::test_upstream,
    pass::{GatewayEvent, Grants, Ledger, ModelAccess},
    recall::UsageHistory,
    upstream::{OrgVariables, Upstreams},
};
