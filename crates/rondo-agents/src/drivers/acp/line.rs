//! Defines what the client inside the sandbox tells the host.

use serde::{Deserialize, Serialize};

/// One line of JSON that the client prints for the host.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line {
    Session(String),
    Message(String),
    ToolCall {
        id: String,
        tool: String,
        input: String,
    },
    ToolResult {
        id: String,
        output: String,
        failed: bool,
    },
    /// The turn has ended, with this failure if there was one.
    End(Option<String>),
}
