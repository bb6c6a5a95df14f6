//! A sandbox's only way out: a metered proxy to the model providers, a proxy to the hosts that the loop allows, and
//! the tools of its connectors.
//!
//! It answers on listeners that live inside the sandbox's network namespace, so it opens no port on the host. The real
//! keys never leave this crate. The crate is internal and offers no Rust API.

mod address;
mod client;
mod egress;
pub mod mcp;
mod models;
mod pass;
pub mod proxy;
mod registries;
mod reply;
mod session;
mod upstream;

pub use self::{
    address::is_public,
    client::for_url as client_for,
    models::{Recall, test_upstream},
    pass::{Ledger, Models, Pass, Signal},
    session::{GATEWAY_URL, Gateway},
    upstream::{OrgVariables, Upstreams},
};
