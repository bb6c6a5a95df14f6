//! Installs agents, starts them, and reads what they print into one event type.
//!
//! The crate is internal and offers no Rust API.

mod drivers;
mod install;

pub use self::{
    drivers::{Reader, Turn, launch},
    install::{Installed, Installer},
};
