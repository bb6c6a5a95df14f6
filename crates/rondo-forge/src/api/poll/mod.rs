//! Polling finds out what has happened in a repository, and reports it as the forge's webhooks would have.
//!
//! Each poll overlaps the one before, because a forge's lists lag. An event that is found twice has the same id both
//! times. A malformed item fails the whole poll, so the caller reports it and no event is lost in silence. Items that
//! are too old, or of a kind that Rondo does not know, are passed over before the rest of them is read.

mod collector;
mod cursor;
mod heads;
mod pushes;
mod timeline;

pub use self::{collector::PolledEvent, cursor::Cursor};
