//! Everything that Rondo keeps: typed rows in SQLite or PostgreSQL, and blobs in files or a bucket.
//!
//! The store holds no rule and checks no right. A function's first parameter says how it may be used:
//!
//! - [`Conn`] is for a read, inside a transaction or outside one.
//! - [`Tx`] is for a write that is part of a use case, under the lock of the transaction's [`Scope`].
//! - [`Store`] is for a write of one statement on which no rule depends, which therefore takes no lock.
//!
//! The crate is internal and offers no Rust API.

pub mod blobs;
pub mod catalog;
pub mod cluster;
mod db;
pub mod delivery;
pub mod events;
pub mod identity;
pub mod ledger;
pub mod loops;
pub mod memory;
pub mod runs;

pub use self::db::{
    cipher::Cipher,
    conn::{Conn, Tx},
    error::{Result, StoreError},
    ids,
    postgres::Database,
    sql::DUE_PER_PROJECT,
    store::{Scope, Store},
};
