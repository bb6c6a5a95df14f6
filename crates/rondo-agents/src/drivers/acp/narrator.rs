//! Turns a session's updates, which come in pieces, into whole lines for the host.

use std::{collections::HashMap, io::Write};

use agent_client_protocol::v1::schema::{
    ContentBlock, SessionUpdate, ToolCall, ToolCallContent, ToolCallId, ToolCallStatus, ToolKind,
};
use rondo_core::text;
use serde_json::Value;

use super::Line;
use crate::drivers::gist;

/// Well beyond what the host keeps of one, and well within its limit on a line.
const LONGEST_TEXT: usize = 128 * 1024;

#[derive(Default)]
pub(super) struct Narrator {
    /// Unset while a session is loaded, which replays all that was said before.
    pub(super) is_live: bool,
    message: String,
    /// Each with whether it has been told of.
    calls: HashMap<ToolCallId, (ToolCall, bool)>,
}

impl Narrator {
    pub(super) fn hear(&mut self, update: SessionUpdate) {
        match update {
            _ if !self.is_live => {}
            SessionUpdate::AgentMessageChunk(chunk) => self.message += text_of(&chunk.content),
            SessionUpdate::ToolCall(call) => self.follow(call, false),
            SessionUpdate::ToolCallUpdate(update) => {
                let known = self.calls.remove(&update.tool_call_id);
                let (mut call, is_told) = known.unwrap_or_else(|| (ToolCall::new(update.tool_call_id, "tool"), false));
                call.update(update.fields);
                self.follow(call, is_told);
            }
            _ => {}
        }
    }

    /// After whatever the agent has said so far.
    pub(super) fn tell(&mut self, line: Line) {
        let said = Some(std::mem::take(&mut self.message)).filter(|said| !said.trim().is_empty());
        for line in said.map(|said| Line::Message(text::head(&said, LONGEST_TEXT))).into_iter().chain([line]) {
            // If the host no longer listens, this sandbox is about to end.
            let _ = writeln!(std::io::stdout(), "{}", serde_json::json!(line));
        }
    }

    /// A call is told of once its input is known, which is often later than its start.
    fn follow(&mut self, call: ToolCall, was_told: bool) {
        let has_ended = matches!(call.status, ToolCallStatus::Completed | ToolCallStatus::Failed);
        let input = call.raw_input.as_ref().filter(|input| input.as_object().is_none_or(|keys| !keys.is_empty()));
        let is_under_way = has_ended || (input.is_some() && call.status != ToolCallStatus::Pending);
        if !was_told && is_under_way {
            let tool = if call.kind == ToolKind::Execute { "shell".to_owned() } else { call.title.clone() };
            self.tell(Line::ToolCall {
                id: call.tool_call_id.to_string(),
                tool,
                input: text::head(&input.map_or(call.title.clone(), gist), LONGEST_TEXT),
            });
        }
        if has_ended {
            let output = text::head(&output(&call), LONGEST_TEXT);
            self.tell(Line::ToolResult {
                id: call.tool_call_id.to_string(),
                output,
                failed: call.status == ToolCallStatus::Failed,
            });
        } else {
            self.calls.insert(call.tool_call_id.clone(), (call, was_told || is_under_way));
        }
    }
}

fn output(call: &ToolCall) -> String {
    let texts = call.content.iter().filter_map(|content| match content {
        ToolCallContent::Content(content) => Some(text_of(&content.content)),
        _ => None,
    });
    match (texts.collect::<Vec<_>>().join("\n"), &call.raw_output) {
        (text, Some(Value::String(raw))) if text.is_empty() => raw.clone(),
        (text, _) => text,
    }
}

fn text_of(block: &ContentBlock) -> &str {
    match block {
        ContentBlock::Text(text) => &text.text,
        _ => "",
    }
}
