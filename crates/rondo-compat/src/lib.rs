//! PostHog's and Tessl's loops as Rondo's keys, and back. Plain functions, which the server, the sync and the command
//! line share. The crate is internal and offers no Rust API.
//!
//! Invariant: a field that is sent back as it was read changes nothing, and an edit leaves alone what the other product
//! has no word for. So no API drops what another has set.

pub mod import;
mod json;
pub mod posthog;
pub mod tessl;

use rondo_core::adapters::{Adapters, Manifest};

/// What these adapters add to Rondo besides their routes.
pub const ADAPTERS: Adapters = Adapters {
    manifests: &[Manifest { path: tessl::MANIFEST, read: tessl::declarations }],
    layouts: &[tessl::layout::LAYOUT],
};
