//! Turns a session's updates, which come in pieces, into whole lines for the host.

use std::{collections::HashMap, io::Write};

use agent_client_protocol::v1::schema::{
    ContentBlock, SessionUpdate, ToolCall, ToolCallContent, ToolCallId, ToolCallStatus, ToolKind,
};
use rondo_core::text;
use serde_json::Value;

use super::line::Line;
use crate::drivers::json::input_summary;

/// The length limit of one text. It is well beyond what the host keeps of one, and well within its limit on a line.
const LONGEST_TEXT: usize = 128 * 1024;

#[derive(Default)]
pub(super) struct Reporter {
    /// Whether updates are reported. This is false while a session is loaded, which replays all that was said before.
    pub(super) is_live: bool,
    message: String,
    /// The tool calls that have not ended.
    calls: HashMap<ToolCallId, OpenCall>,
}

struct OpenCall {
    call: ToolCall,
    /// Whether the host has been told of the call.
    is_reported: bool,
}

impl Reporter {
    pub(super) fn on_update(&mut self, update: SessionUpdate) {
        match update {
            _ if !self.is_live => {}
            SessionUpdate::AgentMessageChunk(chunk) => self.message += text_of(&chunk.content),
            SessionUpdate::ToolCall(call) => self.track_call(call, false),
            SessionUpdate::ToolCallUpdate(update) => {
                let known = self.calls.remove(&update.tool_call_id);
                let OpenCall { mut call, is_reported } = known.unwrap_or_else(|| OpenCall {
                    call: ToolCall::new(update.tool_call_id, "tool"),
                    is_reported: false,
                });
                call.update(update.fields);
                self.track_call(call, is_reported);
            }
            _ => {}
        }
    }

    /// Prints a line, after whatever the agent has said so far.
    pub(super) fn report(&mut self, line: Line) {
        let pending = Some(std::mem::take(&mut self.message)).filter(|pending| !pending.trim().is_empty());
        for line in pending.map(|pending| Line::Message(text::head(&pending, LONGEST_TEXT))).into_iter().chain([line]) {
            // If the host no longer listens, this sandbox is about to end.
            let _ = writeln!(std::io::stdout(), "{}", serde_json::json!(line));
        }
    }

    /// Reports a call once its input is known, which is often later than its start, and reports its result once it has
    /// ended.
    fn track_call(&mut self, call: ToolCall, was_reported: bool) {
        let has_ended = matches!(call.status, ToolCallStatus::Completed | ToolCallStatus::Failed);
        let input = call.raw_input.as_ref().filter(|input| input.as_object().is_none_or(|keys| !keys.is_empty()));
        let is_under_way = has_ended || (input.is_some() && call.status != ToolCallStatus::Pending);
        if !was_reported && is_under_way {
            let tool = if call.kind == ToolKind::Execute { "shell".to_owned() } else { call.title.clone() };
            self.report(Line::ToolCall {
                id: call.tool_call_id.to_string(),
                tool,
                input: text::head(&input.map_or(call.title.clone(), input_summary), LONGEST_TEXT),
            });
        }
        if has_ended {
            let output = text::head(&output(&call), LONGEST_TEXT);
            self.report(Line::ToolResult {
                id: call.tool_call_id.to_string(),
                output,
                failed: call.status == ToolCallStatus::Failed,
            });
        } else {
            self.calls.insert(call.tool_call_id.clone(), OpenCall { call, is_reported: was_reported || is_under_way });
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
