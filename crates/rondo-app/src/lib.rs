//! Rondo's use cases, one folder for each area, and the reconcilers that do the work in the background.
//!
//! A use case is a function that takes the [`App`]. It authorises its caller, takes a lock, loads rows, asks
//! `rondo-core` what follows, saves that, commits, and wakes the reconcilers. One that takes no `Caller` is for Rondo's
//! own use, and checks no rights. The crate is internal and offers no Rust API.

mod base;
pub mod budget;
pub mod catalog;
pub mod chains;
pub mod cluster;
pub mod events;
pub mod fan_out;
pub mod fires;
mod free_slots;
pub mod identity;
pub mod loops;
pub mod memory;
pub mod notices;
pub mod operator;
pub mod pulls;
pub mod reconcilers;
pub mod repository;
pub mod resources;
pub mod runs;
pub mod steering;

pub use rondo_store::{
    Database,
    blobs::{Blob, Bucket},
};

pub use self::base::{
    allowed::{Allowed, Repo},
    app::{App, Options, Settings},
    clock::Clock,
    data_folder::{DataFolder, SERVER_LOCK, Storage, read_prices, read_prices_and_file},
    error::{Error, Result, is_cut_off},
    metrics::Metrics,
    retention::Retention,
    wakeups::Wakeup,
};
