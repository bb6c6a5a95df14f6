//! A scripted model for real agents. It keeps no state: the script is in the conversation.
//!
//! The newest user text that holds directives is the script: `[[sh:LINE]]` calls the agent's shell tool, and
//! `[[tool:NAME JSON]]` any other. Each request gets the next one, and after the last comes a closing text. One that
//! begins with `+`, as in `[[+sh:LINE]]`, is called side by side with the one before it. For Codex, `[[direct:NAME JSON]]`
//! calls a tool that is not offered inside its `exec`.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    KEY,
    model::{Model, Request, error, events},
};

pub const CLOSING_TEXT: &str = "That is done.";

/// A call of a tool that the script asks for.
struct Call {
    tool: String,
    input: Value,
    /// The directive's own name, such as `sh` or `+tool`.
    name: String,
}

/// Starts the scripted model. Each reply uses `input` fresh tokens, 50 cached ones and 20 of output.
pub fn scripted(input: u64) -> Model {
    Model::new(move |request| match request.key() {
        KEY => reply(request, input),
        key => error(401, json!({"type": "authentication_error", "message": format!("{key} is no key")})),
    })
}

/// Starts a model that has Claude Code run the shell line in each of its turns, whatever the task says.
pub fn running(line: &str) -> Model {
    let directive = json!({"type": "text", "text": format!("[[sh:{line}]]")});
    Model::new(move |request| {
        let mut request = request.clone();
        let messages = request.body["messages"].as_array_mut().into_iter().flatten();
        let is_result = |message: &Value| message["content"][0]["type"] == "tool_result";
        for message in messages.filter(|message| message["role"] == "user" && !is_result(message)) {
            message["content"] = json!([directive]);
        }
        reply(&request, 100)
    })
}

/// Answers a request that has been let in, at whatever address its API is offered.
pub fn reply(request: &Request, input: u64) -> Response {
    match request.path.as_str() {
        _ if request.is_token_count() => Json(json!({"input_tokens": input + 50})).into_response(),
        path if path.ends_with("/v1/messages") || path.ends_with("RawPredict") => events(&messages(request, input)),
        path if path.ends_with("/v1/responses") => events(&responses(request, input)),
        "/v1/chat/completions" => chat(request, input),
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

/// Gives the calls of the next reply, and a number for ids that is new in this conversation.
fn next_calls(items: &Value, shell: &str, line_key: &str) -> (Vec<Call>, usize) {
    let directive = |text: &str| {
        let (name, rest) = text.split_once("]]")?.0.split_once(':')?;
        match name.trim_start_matches('+') {
            "sh" => Some(Call { tool: shell.into(), input: json!({line_key: rest}), name: name.into() }),
            "tool" | "direct" => rest.split_once(' ').map(|(tool, input)| Call {
                tool: tool.into(),
                input: input.parse().unwrap(),
                name: name.into(),
            }),
            _ => None,
        }
    };
    let items = items.as_array().unwrap();
    let mut calls = Vec::<Call>::new();
    for item in items {
        let whole = [json!({"text": item["content"]})];
        let blocks = item["content"].as_array().map_or(&whole[..], Vec::as_slice);
        for part in blocks.iter().chain([item]) {
            let text = part["text"].as_str().filter(|_| item["role"] == "user").unwrap_or_default();
            let script: Vec<_> = text.split("[[").skip(1).filter_map(directive).collect();
            let is_result =
                part["type"].as_str().is_some_and(|kind| kind == "tool_result" || kind.ends_with("_call_output"));
            if !script.is_empty() {
                calls = script;
            } else if is_result || part["role"] == "tool" {
                calls.drain(..calls.len().min(1));
            }
        }
    }
    calls.truncate(1 + calls.iter().skip(1).take_while(|call| call.name.starts_with('+')).count());
    (calls, items.len())
}

pub fn messages(request: &Request, input: u64) -> Vec<Value> {
    let (calls, number) = next_calls(&request.body["messages"], "Bash", "command");
    let stop_reason = if calls.is_empty() { "end_turn" } else { "tool_use" };
    let closing = (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": CLOSING_TEXT}));
    let blocks = calls.iter().enumerate().map(|(index, Call { tool, input, .. })| {
        let block = json!({"type": "tool_use", "id": format!("toolu_{number}_{index}"), "name": tool, "input": {}});
        (block, json!({"type": "input_json_delta", "partial_json": input.to_string()}))
    });
    let usage = json!({"input_tokens": input, "cache_read_input_tokens": 50, "output_tokens": 1});
    let message = json!({"id": format!("msg_{number}"), "type": "message", "role": "assistant",
                         "model": request.body["model"], "content": [], "usage": usage});
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, (block, delta)) in blocks.chain(calls.is_empty().then_some(closing)).enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events
        .push(json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 20}}));
    events.push(json!({"type": "message_stop"}));
    events
}

pub fn responses(request: &Request, input: u64) -> Vec<Value> {
    let (calls, number) = next_calls(&request.body["input"], "exec_command", "cmd");
    // Codex offers its `exec` only to the models that it knows.
    let has_exec = !request.body["tools"].to_string().contains(r#""name":"exec_command""#);
    let items = calls.iter().enumerate().map(|(index, Call { tool, input, name })| {
        let id = format!("fc_{number}_{index}");
        let call_id = format!("call_{number}_{index}");
        match has_exec && name != "direct" {
            true => json!({"type": "custom_tool_call", "id": id, "call_id": call_id, "name": "exec",
                           "input": format!("text(await tools.{tool}({input}))")}),
            false => json!({"type": "function_call", "id": id, "call_id": call_id, "name": tool, "arguments": input.to_string()}),
        }
    });
    let closing = json!({"type": "message", "id": format!("msg_{number}"), "role": "assistant", "phase": "final_answer",
                         "content": [{"type": "output_text", "text": CLOSING_TEXT}]});
    let usage = json!({"input_tokens": input + 50, "input_tokens_details": {"cached_tokens": 50}, "output_tokens": 20,
                       "total_tokens": input + 70});
    let id = format!("resp_{number}");
    let mut events = vec![json!({"type": "response.created", "response": {"id": id}})];
    for (index, item) in items.chain(calls.is_empty().then_some(closing)).enumerate() {
        events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
    }
    events.push(json!({"type": "response.completed", "response": {"id": id, "usage": usage}}));
    events
}

fn chat(request: &Request, input: u64) -> Response {
    let (mut calls, number) = next_calls(&request.body["messages"], "bash", "command");
    // A request with no tools asks for something on the side, such as a title.
    let (delta, finish_reason) = match calls.pop().filter(|_| request.body["tools"].is_array()) {
        Some(Call { tool, input, .. }) => {
            let function = json!({"name": tool, "arguments": input.to_string()});
            (
                json!({"tool_calls": [{"index": 0, "id": format!("call_{number}"), "type": "function", "function": function}]}),
                "tool_calls",
            )
        }
        None => (json!({"content": CLOSING_TEXT}), "stop"),
    };
    let usage =
        json!({"prompt_tokens": input + 50, "prompt_tokens_details": {"cached_tokens": 50}, "completion_tokens": 20});
    let chunk = json!({"id": format!("chat_{number}"), "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}], "usage": usage});
    ([("content-type", "text/event-stream")], format!("data: {chunk}\n\ndata: [DONE]\n\n")).into_response()
}
