//! Starts the ACP client in a sandbox, and reads the lines that it prints. This is the host's half of the driver.

use rondo_sandbox::{PROGRAM, Spec};
use serde_json::Value;

use super::{client, line::Line};
use crate::drivers::turn::TurnState;

pub(in crate::drivers) fn launch(spec: Spec, command: &str, conversation: Option<&str>) -> Spec {
    // A stop reaches the client first, so that it can cancel the turn and the agent can save its session.
    let spec = Spec { ends_its_children: true, ..spec }.arg(PROGRAM).arg(client::COMMAND).arg("--").arg(command);
    conversation.into_iter().fold(spec, Spec::arg)
}

pub(in crate::drivers) fn read(line: Value, state: &mut TurnState) {
    match serde_json::from_value(line) {
        Ok(Line::Session(id)) => state.set_conversation(&id.into()),
        Ok(Line::Message(message)) => state.add_message(&message),
        Ok(Line::ToolCall { id, tool, input }) => state.call_tool(&id, &tool, &input),
        Ok(Line::ToolResult { id, output, failed }) => state.end_tool(&id, &output, failed),
        Ok(Line::End(failure)) => state.end(failure.as_deref()),
        Err(_) => {}
    }
}
