//! A sandbox's only way out: a metered proxy to the model providers, and a proxy to the hosts that the loop allows.
//!
//! It answers on listeners that live inside the sandbox's network namespace, so it opens no port on the host. The real
//! keys never leave this crate. The crate is internal and offers no Rust API.

mod address;
mod egress;
mod models;
mod pass;
mod registries;
mod reply;
mod session;
mod upstream;

pub use self::{
    address::is_public,
    pass::{Ledger, Pass, Signal},
    session::{GATEWAY_URL, Gateway},
    upstream::Upstreams,
};
