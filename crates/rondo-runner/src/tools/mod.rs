//! Offers Rondo's own MCP tools. They are all that a run can do to the server, and none of them touches a loop.

mod forge;
mod held_writes;
mod own_tools;
mod server;

pub(crate) use self::{
    own_tools::{NAME, OwnTools},
    server::document,
};
