//! Starts Codex, and talks to it as a client of `codex app-server`, which alone takes a message in mid-turn.

use rondo_core::{
    definition::{AgentConfig, Builtin},
    run::{event::Event, message::Message},
    text,
};
use rondo_sandbox::{GATEWAY_PORT, Spec};
use serde_json::{Value, json};

use super::{
    json::{content_text, items, text_of},
    servers::{Server, Servers},
    skills::has_skills,
    turn::TurnState,
};
use crate::install::AGENT;

/// A script that writes Codex's settings and then starts it. Codex takes its provider only from a file in its home
/// folder, where the host must not write. It gives an MCP server only the variables that this file names.
const START: &str = r#"names=$(compgen -e | sed 's/.*/"&",/' | tr -d '\n')
mkdir -p ~/.codex && rm -rf ~/.codex/config.toml && echo "${1//$'\n'env_vars = []/$'\n'env_vars = [$names]}" >~/.codex/config.toml &&
    exec "${@:2}""#;

/// The ids of Rondo's requests, by which their answers are told apart.
const OPEN_THREAD: &str = "open-thread";
const START_TURN: &str = "start-turn";

pub(super) fn launch(spec: Spec, config: &AgentConfig, servers: &Servers) -> Spec {
    let descriptions = ["--disable", "omit_skill_descriptions"].into_iter().filter(|_| has_skills(&spec));
    let arguments: Vec<_> =
        ["app-server", "--disable", "unbounded_connection_retries"].into_iter().chain(descriptions).collect();
    let spec = spec.arg("bash").arg("-c").arg(START).arg("bash").arg(config_file(config, servers));
    arguments.into_iter().fold(spec.arg(format!("{AGENT}/main")), Spec::arg)
}

/// Gives the text of `config.toml`. A model's and a server's name have been checked to hold no quote. A string or list
/// in JSON is one in TOML too.
fn config_file(config: &AgentConfig, servers: &Servers) -> String {
    let table = |(name, server): (&String, &Server)| {
        let keys = match server {
            Server::Http { url } => format!("url = {}", json!(url)),
            Server::Stdio { command, args } => {
                format!("command = {}\nargs = {}\nenv_vars = []", json!(command), json!(args))
            }
        };
        format!("\n[mcp_servers.{name}]\nrequired = true\nstartup_timeout_sec = 120\ntool_timeout_sec = 310\n{keys}\n")
    };
    let servers: String = servers.iter().map(table).collect();
    let model = config.model().unwrap_or_default();
    let effort = config.effort.map(|effort| effort.for_agent(Builtin::Codex));
    let effort = effort.map(|effort| format!("model_reasoning_effort = \"{effort}\"")).unwrap_or_default();
    format!(
        r#"model = "{model}"
{effort}
model_provider = "rondo"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features.plugins = false
features.apps = false

[model_providers.rondo]
name = "rondo"
base_url = "http://127.0.0.1:{GATEWAY_PORT}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
{servers}"#
    )
}

/// Opens a new thread or an earlier one. The prompt follows once Codex has answered with the thread's id.
pub(super) fn begin(prompt: &str, conversation: Option<&str>, state: &mut TurnState) {
    let input = &mut state.input;
    input.prompt = Some(prompt.to_owned());
    let client = json!({"name": "rondo", "version": env!("CARGO_PKG_VERSION")});
    // That notification holds the whole diff so far, which may be far longer than a line may be.
    let capabilities = json!({"optOutNotificationMethods": ["turn/diff/updated"]});
    input.write(
        &json!({"id": 0, "method": "initialize", "params": {"clientInfo": client, "capabilities": capabilities}}),
    );
    input.write(&json!({"method": "initialized"}));
    // Codex's own sandbox would make `.git` read-only, and Rondo's is the boundary.
    let mut params = json!({"approvalPolicy": "never", "sandbox": "danger-full-access"});
    if let Some(thread) = conversation {
        params["threadId"] = thread.into();
        params["excludeTurns"] = true.into();
    }
    let method = if conversation.is_some() { "thread/resume" } else { "thread/start" };
    input.write(&json!({"id": OPEN_THREAD, "method": method, "params": params}));
}

/// Codex reports the message as an item with the same id once it is in the turn. Before the turn has begun, nothing is sent.
pub(super) fn steer(message: Message, state: &mut TurnState) {
    let Some((thread, turn)) = state.turn.conversation.as_ref().zip(state.input.turn_id.as_ref()) else { return };
    let params = json!({"threadId": thread, "expectedTurnId": turn, "clientUserMessageId": message.id,
                        "input": [{"type": "text", "text": message.for_agent()}]});
    let line = json!({"id": message.id, "method": "turn/steer", "params": params});
    state.input.send(message, &line);
}

pub(super) fn read(line: &Value, state: &mut TurnState) {
    let params = &line["params"];
    match (line["method"].as_str(), line.get("id")) {
        (None, Some(id)) => read_answer(text_of(id), line, state),
        // A request that is left open would hold the turn up for ever.
        (Some(_), Some(id)) => {
            state.input.write(&json!({"id": id, "error": {"code": -32601, "message": "nobody is there to answer"}}));
        }
        // A subagent has a thread of its own.
        (Some(method), None) if params["threadId"].as_str() == state.turn.conversation.as_deref() => {
            read_notification(method, params, state);
        }
        _ => {}
    }
}

fn read_answer(request: &str, answer: &Value, state: &mut TurnState) {
    match (request, answer["error"]["message"].as_str()) {
        (OPEN_THREAD | START_TURN, Some(error)) => state.end(Some(error)),
        (OPEN_THREAD, None) => {
            state.set_conversation(&answer["result"]["thread"]["id"]);
            let input = json!([{"type": "text", "text": state.input.prompt.take()}]);
            let params = json!({"threadId": state.turn.conversation, "input": input});
            state.input.write(&json!({"id": START_TURN, "method": "turn/start", "params": params}));
        }
        // A message that came too late for the turn stays untaken, and so is given in the next.
        _ => {}
    }
}

fn read_notification(method: &str, params: &Value, state: &mut TurnState) {
    let item = &params["item"];
    let id = text_of(&item["id"]);
    let failed = item["status"] == "failed";
    match (method, text_of(&item["type"])) {
        ("turn/started", _) => state.input.turn_id = Some(text::head(text_of(&params["turn"]["id"]), 200)),
        ("turn/completed", _) => {
            let status = text_of(&params["turn"]["status"]);
            let cause = params["turn"]["error"]["message"].as_str().unwrap_or(status);
            state.end(Some(cause).filter(|_| status != "completed"));
        }
        ("error", _) => state.events.push(Event::notice(text_of(&params["error"]["message"]))),
        ("item/completed", "userMessage") => state.take_message(text_of(&item["clientId"])),
        ("item/completed", "agentMessage") => {
            state.add_message(text_of(&item["text"]));
            state.ask(items(&item["questions"]).map(question_with_choices).collect());
            if item["delivery"] == "async" && item["questions"].is_null() {
                state.turn.message_to_user = Some(state.turn.summary.clone());
            }
        }
        ("item/started", "commandExecution") => state.call_tool(id, "shell", &shell_line(text_of(&item["command"]))),
        ("item/completed", "commandExecution") => state.end_tool(id, text_of(&item["aggregatedOutput"]), failed),
        ("item/started", "mcpToolCall") => state.call_tool(id, text_of(&item["tool"]), &item["arguments"].to_string()),
        ("item/completed", "mcpToolCall") => state.end_tool(id, &content_text(&item["result"]["content"]), failed),
        ("item/completed", "fileChange") => {
            let paths: Vec<_> = items(&item["changes"]).map(|change| text_of(&change["path"])).collect();
            state.call_tool(id, "Edit", &paths.join(", "));
            state.end_tool(id, "", failed);
        }
        _ => {}
    }
}

fn question_with_choices(asked: &Value) -> (&str, Vec<&str>) {
    (text_of(&asked["title"]), items(&asked["options"]).map(text_of).collect())
}

/// Gives a shell command without the `bash -lc` around it.
fn shell_line(command: &str) -> String {
    match shlex::split(command).as_deref() {
        Some([_, flag, line]) if flag == "-lc" || flag == "-c" => line.clone(),
        _ => command.to_owned(),
    }
}
