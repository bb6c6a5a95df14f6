//! The table of routes, from which both the router and the OpenAPI document are made.
//!
//! `aide` reads an operation's request and answer from its handler's types. Its own router is not used, because it
//! compiles axum's routing again for each handler; see [`Endpoint`].

mod document;
mod endpoint;
mod route;
mod table;

pub(crate) use self::{endpoint::Endpoint, table::Routes};
