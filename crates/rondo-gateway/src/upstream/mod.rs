//! An upstream is the server to which a provider's requests are sent: the provider itself, a cloud or a router.
//!
//! An agent always speaks the provider's own API to the gateway. An upstream adds what differs between servers: the
//! endpoint, the authentication and the names of models.

mod auth;
mod by_provider;
mod configured_url;
mod endpoint;
mod oauth;
mod platform;
mod pricing;
mod redact;
mod setup;
#[cfg(test)]
mod tests;
mod variables;

pub use self::{by_provider::Upstreams, variables::OrgVariables};
pub(crate) use self::{
    endpoint::{Route, Upstream},
    oauth::TokenRefused,
    platform::Platform,
    redact::Redactor,
};
