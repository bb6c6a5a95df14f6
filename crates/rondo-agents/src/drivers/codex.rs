//! Starts Codex, and reads the output of `codex exec --json`.

use rondo_core::{
    definition::{AgentConfig, Builtin},
    run::event::Event,
};
use rondo_sandbox::{GATEWAY_PORT, Spec};
use serde_json::{Value, json};

use super::{
    json::{content_text, text_of},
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

pub(super) fn launch(spec: Spec, config: &AgentConfig, conversation: Option<&str>, servers: &Servers) -> Spec {
    let has_skills = has_skills(&spec);
    let mut spec = spec
        .arg("bash")
        .arg("-c")
        .arg(START)
        .arg("bash")
        .arg(config_file(config, servers))
        .arg(format!("{AGENT}/main"))
        .arg("exec");
    spec.argv.extend(conversation.map(|_| "resume".to_owned()));
    // Codex's own sandbox would make `.git` read-only, and Rondo's is the boundary.
    let flags = "--json --dangerously-bypass-approvals-and-sandbox --skip-git-repo-check --disable unbounded_connection_retries";
    let descriptions = ["--disable", "omit_skill_descriptions"].into_iter().filter(|_| has_skills);
    spec.argv.extend(flags.split(' ').chain(descriptions).chain(conversation).map(str::to_owned));
    spec.arg("-")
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

pub(super) fn read(event: &Value, state: &mut TurnState) {
    let item = &event["item"];
    let kind = text_of(&event["type"]);
    let id = text_of(&item["id"]);
    let failed = item["status"] == "failed";
    // What Codex says to the user in mid-turn, a question too, looks like its answer, except that the turn goes on.
    if kind == "item.started" || (kind == "item.completed" && item["type"] != "command_execution") {
        state.turn.message_to_user = state.answer.take().or(state.turn.message_to_user.take());
    }
    match (kind, text_of(&item["type"])) {
        ("thread.started", _) => state.set_conversation(&event["thread_id"]),
        ("turn.completed", _) => state.end(None),
        ("turn.failed", _) => state.end(Some(text_of(&event["error"]["message"]))),
        ("item.completed", "agent_message") => {
            state.add_message(text_of(&item["text"]));
            state.answer = (item["phase"] == "final_answer").then(|| state.turn.summary.clone());
        }
        // Codex tries again after an error, and may then give its answer a second time.
        ("error", _) => {
            state.answer = None;
            state.events.push(Event::notice(text_of(&event["message"])));
        }
        ("item.started", "command_execution") => state.call_tool(id, "shell", &shell_line(text_of(&item["command"]))),
        ("item.completed", "command_execution") => state.end_tool(id, text_of(&item["aggregated_output"]), failed),
        ("item.started", "mcp_tool_call") => {
            state.call_tool(id, text_of(&item["tool"]), &item["arguments"].to_string())
        }
        ("item.completed", "mcp_tool_call") => state.end_tool(id, &content_text(&item["result"]["content"]), failed),
        ("item.completed", "file_change") => {
            let paths = item["changes"].as_array().into_iter().flatten().map(|change| text_of(&change["path"]));
            state.call_tool(id, "Edit", &paths.collect::<Vec<_>>().join(", "));
            state.end_tool(id, "", failed);
        }
        _ => {}
    }
}

/// Gives a shell command without the `bash -lc` around it.
fn shell_line(command: &str) -> String {
    match shlex::split(command).as_deref() {
        Some([_, flag, line]) if flag == "-lc" || flag == "-c" => line.clone(),
        _ => command.to_owned(),
    }
}
