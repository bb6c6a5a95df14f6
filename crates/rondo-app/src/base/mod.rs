//! What every use case is built on: the `App` and its parts, the error type, and the audit log.

pub(crate) mod allowed;
pub(crate) mod app;
pub(crate) mod audit;
pub(crate) mod clock;
pub(crate) mod data_folder;
pub(crate) mod error;
pub(crate) mod last_successes;
pub(crate) mod metrics;
pub(crate) mod retention;
pub(crate) mod wakeups;
