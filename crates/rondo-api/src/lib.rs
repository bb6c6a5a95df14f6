//! The requests, queries and answers of the API below `/v1`, which the server and the command line share.
//!
//! Where the API speaks a type of `rondo-core` as it is, such as a run, there is no copy here. The serialised names and
//! the names of the schemas are public: they may be added to, never changed. The doc comments appear in the OpenAPI
//! document. A schema is marked `inline` where a released document has it inline, which later ones must keep.
//!
//! The crate is internal and offers no Rust API.

mod catalog;
mod common;
mod events;
mod identity;
mod lists;
mod loops;
mod memory;
mod notices;
mod runs;

pub use self::{
    catalog::*, common::*, events::*, identity::*, lists::PageQuery, loops::*, memory::*, notices::*, runs::*,
};
