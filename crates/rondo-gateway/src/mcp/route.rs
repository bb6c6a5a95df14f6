//! Lets a program inside a sandbox find the gateway's MCP servers, over HTTP or on stdio.

use anyhow::Result;
use rondo_core::definition::Remote;
use rondo_sandbox::gateway_url;

use super::{Connection, Server};

pub(crate) const ROUTE: &str = "/mcp/";

/// Gives the URL at which a sandbox finds the server of this name.
pub fn url(name: &str) -> String {
    format!("{}{ROUTE}{name}", gateway_url())
}

/// Offers one of the gateway's servers on stdio, for an agent that speaks MCP in no other way. This runs inside a
/// sandbox.
pub async fn relay(name: &str) -> Result<()> {
    let remote = Remote { url: url(name).parse()?, headers: Vec::new(), tools: vec!["*".into()] };
    Server::new(Connection::open(remote, true).await?).on_stdio().await
}
