//! Lets a sandbox read package registries. It can write nothing there, and never holds the login.
//!
//! The gateway opens the sandbox's TLS under the installation's own authority, and does not rewrite addresses. So lock
//! files and package metadata keep their true ones.

mod relay;
mod rules;

pub(crate) use self::relay::Registry;
