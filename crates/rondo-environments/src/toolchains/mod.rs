//! Finds a toolchain that meets a requirement: the host's if it fits, and otherwise one of conda-forge.

mod choose;
mod conda;
mod host;
mod micromamba;
mod toolchain;

pub use self::{choose::Toolchains, toolchain::Toolchain};
