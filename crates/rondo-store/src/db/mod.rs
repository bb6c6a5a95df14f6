//! What all areas of the store share: connections, transactions, statements, errors and encryption.

pub(crate) mod cipher;
pub(crate) mod columns;
pub(crate) mod conn;
pub(crate) mod error;
pub mod ids;
mod open;
mod pool;
pub(crate) mod postgres;
mod secret_shares;
mod shared_sync;
pub(crate) mod sql;
pub(crate) mod store;
