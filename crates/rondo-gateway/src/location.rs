//! Says where a sandbox finds the gateway.

/// The port on which a sandbox finds the gateway. It lies below the ephemeral range, and a project's own tests are
/// unlikely to want it.
pub(crate) const PORT: u16 = 24_680;
pub const GATEWAY_URL: &str = "http://127.0.0.1:24680";
