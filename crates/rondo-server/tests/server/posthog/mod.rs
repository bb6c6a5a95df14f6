//! The adapter for PostHog's API. Most of these tests hold Rondo to a case that PostHog's own public tests assert.

mod access;
mod bundles;
mod firing;
mod loops;
mod requests;
mod triggers;
