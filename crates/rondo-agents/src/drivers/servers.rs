//! Describes the MCP servers of a run, in the `mcpServers` form that most agents read.

use std::collections::BTreeMap;

use anyhow::Result;
use rondo_sandbox::Spec;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(super) const VARIABLE: &str = "RONDO_MCP_CONFIG";

/// A script that takes a server's command line and a request, and succeeds once the server has answered.
const PROBE: &str = r#"trap "" PIPE
coproc bash -c "$1"
{
    exec 3<&"${COPROC[0]}" && echo "$2" >&"${COPROC[1]}" &&
        while read -r -t 120 line <&3; do [[ $line != *'"jsonrpc"'* ]] || exit 0; done
} 2>/dev/null
echo "(it did not answer)" >&2
exit 1"#;

pub(super) type Servers = BTreeMap<String, Server>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Server {
    Http { url: String },
    Stdio { command: String, args: Vec<String> },
}

impl Server {
    pub fn shell(line: &str) -> Self {
        Self::Stdio { command: "/usr/bin/env".into(), args: vec!["bash".into(), "-c".into(), line.into()] }
    }
}

/// Makes a sandbox show whether a server starts. Agents differ in what they do without one, and most just go on.
pub fn probe(spec: Spec, line: &str) -> Spec {
    let client = json!({"name": "rondo", "version": env!("CARGO_PKG_VERSION")});
    let params = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
    ["bash", "-c", PROBE, "bash", line, &request.to_string()].into_iter().fold(spec, Spec::arg)
}

pub(super) fn config(servers: &Servers) -> String {
    json!({"mcpServers": servers}).to_string()
}

pub(super) fn from_env() -> Result<Servers> {
    let mut config: Value = serde_json::from_str(&std::env::var(VARIABLE)?)?;
    Ok(serde_json::from_value(config["mcpServers"].take())?)
}
