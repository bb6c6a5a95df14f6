//! Provides what a sandbox has beyond the host's system: toolchains, services, and an image as its root.
//!
//! Each is installed once, in a sandbox of its own, and is read-only afterwards. The crate is internal and offers no
//! Rust API.

mod expiry;
pub mod images;
mod installs;
mod provisions;
pub mod services;
mod toolchains;

pub use self::{
    installs::{Draft, Failure, Installs, Observer, Reach, short_digest},
    provisions::{provide, provide_runtime},
    toolchains::{Toolchain, Toolchains},
};
