//! Implements the MCP servers that a sandbox finds at `/mcp/NAME`.
//!
//! The gateway is itself the server, and offers nothing but tools. So an allow-list is checked against a call that has
//! been parsed, and no header of the agent's ever reaches a connector. There is no token, since only one sandbox can
//! reach the listener.

mod remote;
mod route;
mod server;

pub use rmcp::model::{CallToolResult, JsonObject, Tool, ToolAnnotations};

pub(crate) use self::route::ROUTE;
pub use self::{
    remote::{Connection, Unreachable},
    route::{relay, url},
    server::{Server, Tools, text_result, tool},
};
