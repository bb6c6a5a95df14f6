//! Everything that Rondo keeps: one set of queries for SQLite and PostgreSQL, and the artifacts' bytes.
//!
//! Each method that writes is one transaction, and writers take turns, so a rule that is decided inside one sees the
//! effects of all earlier ones. The crate is internal and offers no Rust API.

mod blobs;
mod columns;
mod database;
mod fires;
mod ledger;
mod runs;
mod tallies;

pub use self::{blobs::Blobs, database::Store, fires::Fire, runs::StoredRun};
