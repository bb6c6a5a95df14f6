//! `rondo mcp`: relays the server's MCP tools to an assistant on stdio.

use anyhow::Result;
use rondo_gateway::mcp::Server;

use super::client::Client;

pub(super) async fn run(client: &Client) -> Result<()> {
    Server::new(client.mcp().await?).on_stdio().await
}
