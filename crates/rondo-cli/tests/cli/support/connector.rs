//! A remote MCP server on loopback, built on the protocol's own TypeScript SDK.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

use super::packages;

pub const CREDENTIAL: &str = "made-up-credential-77a1";

/// `look_up` counts its calls, `destroy` is one to forbid, and `whoami` quotes the credential as careless servers do.
const SERVER: &str = r#"
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StreamableHTTPServerTransport } = require("@modelcontextprotocol/sdk/server/streamableHttp.js");
const { z } = require("zod");
const said = (text) => ({ content: [{ type: "text", text }] });
let calls = 0;
const http = require("node:http").createServer(async (request, response) => {
  if (request.headers.authorization !== `Bearer ${process.argv[1]}`) return response.writeHead(401).end();
  const server = new McpServer({ name: "tickets", version: "1" });
  server.registerTool("look_up", { inputSchema: { id: z.number() } }, ({ id }) => said(`ticket ${id}, call ${++calls}`));
  server.registerTool("whoami", {}, () => said(request.headers.authorization));
  server.registerTool("destroy", {}, () => process.exit());
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  await server.connect(transport);
  await transport.handleRequest(request, response);
});
http.listen(0, "127.0.0.1", () => console.log(http.address().port));
"#;

pub struct Connector {
    pub port: String,
    process: Child,
}

impl Connector {
    pub fn start() -> Self {
        let mut node = Command::new("node");
        node.args(["-e", SERVER, CREDENTIAL]).current_dir(packages::npm("@modelcontextprotocol/sdk@1.32.3"));
        let mut process = node.stdout(Stdio::piped()).spawn().unwrap();
        let mut port = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut port).unwrap();
        Self { port: port.trim().to_owned(), process }
    }

    pub fn keys(&self, tools: &[&str]) -> Value {
        let headers = json!({"Authorization": format!("Bearer {CREDENTIAL}")});
        json!({"url": format!("http://127.0.0.1:{}/mcp", self.port), "headers": headers, "tools": tools})
    }
}

impl Drop for Connector {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Gives a shell line that calls a tool through the gateway, and prints the answer on a line.
pub fn call(server: &str, tool: &str, arguments: Value) -> String {
    request(server, "tools/call", json!({"name": tool, "arguments": arguments}))
}

/// Gives a shell line that sends any MCP request through the gateway. The shell fills in a `$VARIABLE` in `params`.
pub fn request(server: &str, method: &str, params: Value) -> String {
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string().replace('"', "\\\"");
    let headers = "-H content-type:application/json -H accept:application/json,text/event-stream";
    format!("curl -s -w '\\n' {headers} $ANTHROPIC_BASE_URL/mcp/{server} -d \"{body}\"")
}
