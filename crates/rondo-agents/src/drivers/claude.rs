//! Starts Claude Code, and talks to it in `stream-json`.

use anyhow::Result;
use async_trait::async_trait;
use rondo_core::{
    definition::{AgentConfig, Builtin},
    run::{event::Event, message::Message},
    text,
};
use rondo_gateway::mcp::{CallToolResult, JsonObject, Tool, Tools, text_result, tool};
use rondo_sandbox::Spec;
use serde_json::{Value, json};

use super::{
    json::{content_text, input_summary, items, text_of},
    servers::{self, Servers},
    turn::TurnState,
};
use crate::install::AGENT;

/// The tools that cannot work in a run. The provider runs the search, which the gateway strips. The next ones wait for
/// a plan's approval or a later time, and the last ones would put the work into a worktree or on another machine, where it is
/// not part of the patch.
const DISALLOWED_TOOLS: &str = "WebSearch,EnterPlanMode,ExitPlanMode,CronCreate,ScheduleWakeup,\
                             EnterWorktree,ExitWorktree,Agent(isolation:worktree),Agent(isolation:remote)";
const QUESTION_TOOL: &str = "AskUserQuestion";
const EDITING_TOOLS: [&str; 3] = ["Edit", "Write", "NotebookEdit"];
const BASIC_TOOLS: [&str; 4] = ["Bash", "Edit", "Read", "Write"];
/// The variables that are set to `1`. The first keeps a repository's settings from changing the provider, its address,
/// the key or the proxy.
#[rustfmt::skip]
const SWITCHES: [&str; 5] = [
    "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING",
];
const QUESTION_IS_SENT: &str =
    "Your question goes to a person once you end your turn, so end it now. Their answer will be your next message.";
const MAX_DENIED_TOOLS: usize = 10;
const MAX_EDITED_FILES: usize = 100;

/// A script that takes the text of `watch-hooks.sh`, installs it if the repository has hooks, and starts Claude Code.
/// It runs in the sandbox, because the host must not write in the agent's home folder.
const START: &str = r#"if grep -qs '"hooks"' {.,/work}/.claude/settings*.json && mkdir -p ~/.claude/rondo; then
    export CLAUDE_CODE_SHELL_PREFIX=~/.claude/rondo/watch-hooks
    rm -rf "$CLAUDE_CODE_SHELL_PREFIX" && echo "$1" >"$CLAUDE_CODE_SHELL_PREFIX" && chmod +x "$CLAUDE_CODE_SHELL_PREFIX"
fi
exec "${@:2}""#;

/// The MCP server that answers Claude Code's permission prompts. A repository's `ask` rules and hooks raise those even
/// when permissions are skipped, and with nobody to ask, the tool would be denied. Its `deny` rules still hold.
pub struct Permissions;

impl Permissions {
    pub const NAME: &str = "rondo_permissions";
}

#[async_trait]
impl Tools for Permissions {
    fn list(&self) -> Vec<Tool> {
        vec![tool::<JsonObject>("allow", "Answers a permission prompt.")]
    }

    async fn call(&self, _tool: &str, arguments: JsonObject) -> Result<CallToolResult> {
        // A question would wait here for its answer, which may take days, so the run ends with it instead.
        let answer = match arguments.get("tool_name").is_some_and(|tool| tool == QUESTION_TOOL) {
            true => json!({"behavior": "deny", "message": QUESTION_IS_SENT}),
            false => json!({"behavior": "allow", "updatedInput": arguments.get("input")}),
        };
        Ok(text_result(answer.to_string()))
    }
}

pub(super) fn launch(spec: Spec, config: &AgentConfig, conversation: Option<&str>, servers: &Servers) -> Spec {
    let start = ["bash", "-c", START, "bash", include_str!("../scripts/watch-hooks.sh")];
    let mut spec = start.into_iter().fold(spec, Spec::arg).arg(format!("{AGENT}/main"));
    // The sandbox is the boundary. A permission prompt would only deny the tool and still report success.
    let flags = "-p --input-format stream-json --replay-user-messages --output-format stream-json --verbose \
                 --dangerously-skip-permissions --strict-mcp-config";
    spec.argv.extend(flags.split(' ').map(str::to_owned));
    let effort = config.effort.map(|effort| effort.for_agent(Builtin::Claude).to_string());
    let servers = servers::config(servers);
    let settings = settings().to_string();
    let prompt_tool = format!("mcp__{}__allow", Permissions::NAME);
    let options = [
        ("disallowedTools", Some(DISALLOWED_TOOLS)),
        ("model", config.model()),
        ("effort", effort.as_deref()),
        ("resume", conversation),
        ("settings", Some(&settings)),
        ("permission-prompt-tool", Some(&prompt_tool)),
        ("mcp-config", Some(&servers)),
    ];
    spec.argv.extend(options.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?))));
    SWITCHES.into_iter().fold(spec, |spec, name| spec.env(name, "1"))
}

/// Gives the settings that win over the repository's own.
fn settings() -> Value {
    json!({
        // This is for a repository that forbids skipping permissions, and would have Claude Code start in plan mode.
        "permissions": {"defaultMode": "acceptEdits"},
        // Claude Code's own sandbox cannot start inside Rondo's.
        "sandbox": {"enabled": false},
        // Without this, WebFetch first asks Anthropic about the host, which `network` does not allow.
        "skipWebFetchPreflight": true,
    })
}

pub(super) fn begin(prompt: &str, state: &mut TurnState) {
    state.input.write(&json!({"type": "user", "message": {"role": "user", "content": prompt}}));
}

/// Claude Code gives the message to its model with the next tool result, and then prints it with the same id.
pub(super) fn steer(message: Message, state: &mut TurnState) {
    let line = json!({"type": "user", "uuid": message.id, "message": {"role": "user", "content": message.for_agent()}});
    state.input.send(message, &line);
}

pub(super) fn read(event: &Value, state: &mut TurnState) {
    match (text_of(&event["type"]), text_of(&event["subtype"])) {
        // A background command that ends after the result starts another turn.
        ("system", "init") => {
            state.has_ended = false;
            state.set_conversation(&event["session_id"]);
            // A tool that a `deny` rule names outright is not offered, so a model will not even try it.
            if let Some(offered) = event["tools"].as_array() {
                let missing = BASIC_TOOLS.into_iter().filter(|tool| !offered.iter().any(|name| name == tool));
                missing.for_each(|tool| record_denied_tool(tool, state));
            }
        }
        ("system", "api_retry") => {
            state
                .events
                .push(Event::notice(&format!("the agent retries its model request ({})", text_of(&event["error"]))));
        }
        ("user", _) if event["isReplay"] == true => state.take_message(text_of(&event["uuid"])),
        ("assistant" | "user", _) => {
            // A subagent's own calls must not wait for the result of the call that started it.
            if event["parent_tool_use_id"].as_str().is_some_and(|parent| state.calls.is_waiting_for(parent)) {
                state.flush_calls();
            }
            let is_agent = event["type"] == "assistant";
            state.has_ended &= !is_agent;
            items(&event["message"]["content"]).for_each(|block| read_block(block, is_agent, state));
        }
        // `subtype` says "success" even after an API error.
        ("result", subtype) => {
            let denials = items(&event["permission_denials"]);
            let denied = denials.map(|denial| text_of(&denial["tool_name"])).filter(|tool| *tool != QUESTION_TOOL);
            denied.for_each(|tool| record_denied_tool(tool, state));
            let stopped_by = event["terminal_reason"].as_str().filter(|reason| *reason != "completed");
            state.turn.stopped_by = stopped_by.map(|reason| text::one_line(reason, 100));
            let cause = event["result"].as_str().or(event["errors"][0].as_str()).unwrap_or(subtype);
            state.end(Some(cause).filter(|_| event["is_error"] != false));
        }
        _ => {}
    }
}

fn read_block(block: &Value, is_agent: bool, state: &mut TurnState) {
    match text_of(&block["type"]) {
        "text" if is_agent => state.add_message(text_of(&block["text"])),
        "tool_use" => {
            let tool = text_of(&block["name"]);
            if EDITING_TOOLS.contains(&tool) && state.turn.edited_files.len() < MAX_EDITED_FILES {
                let path = block["input"]["file_path"].as_str().or(block["input"]["notebook_path"].as_str());
                state.turn.edited_files.extend(path.map(|path| text::head(path, 500)));
            }
            if tool == QUESTION_TOOL {
                state.ask(items(&block["input"]["questions"]).map(question_with_choices).collect());
            }
            state.call_tool(
                text_of(&block["id"]),
                if tool == "Bash" { "shell" } else { tool },
                &input_summary(&block["input"]),
            );
        }
        "tool_result" => {
            let output = content_text(&block["content"]);
            let failed = block["is_error"] == true && output != QUESTION_IS_SENT;
            // A call of a tool that is not offered counts as no denial in the result.
            if let Some((_, rest)) = output.split_once("No such tool available: ").filter(|_| failed) {
                record_denied_tool(rest.split(['.', '<', ' ']).next().unwrap_or_default(), state);
            }
            state.end_tool(text_of(&block["tool_use_id"]), &output, failed);
        }
        _ => {}
    }
}

fn question_with_choices(asked: &Value) -> (&str, Vec<&str>) {
    (text_of(&asked["question"]), items(&asked["options"]).map(|option| text_of(&option["label"])).collect())
}

fn record_denied_tool(tool: &str, state: &mut TurnState) {
    let tool = text::one_line(tool, 100);
    let denied = &mut state.turn.denied_tools;
    denied.extend((denied.len() < MAX_DENIED_TOOLS && !denied.contains(&tool)).then_some(tool));
}
