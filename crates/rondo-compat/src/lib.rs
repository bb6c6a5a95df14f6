//! The pure half of the adapters for agent.ceo, PostHog, Runloop and Tessl.
//!
//! Each product has a folder with its shapes, and their translation to and from the types of `rondo-core`. Nothing here
//! does I/O, so the server, the repository sync and the command line can share it. The routes and their handlers are in
//! `compat/` of `rondo-server`. The crate is internal and offers no Rust API.
//!
//! Invariant: a field that is sent back as it was read changes nothing, and an edit leaves alone what the other product
//! has no word for. So no API drops what another has set.

pub mod agent_ceo;
pub mod import;
mod json;
pub mod posthog;
pub mod runloop;
pub mod tessl;

use rondo_core::adapters::{Adapters, Manifest};

/// The manifests and workspace layouts that these adapters add to Rondo.
pub const ADAPTERS: Adapters = Adapters {
    manifests: &[Manifest { path: tessl::MANIFEST, read: tessl::declarations }],
    layouts: &[tessl::layout::LAYOUT],
};
