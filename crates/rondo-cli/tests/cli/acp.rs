//! Agents that speak the Agent Client Protocol: the real OpenCode, and a small one for what OpenCode never does.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{
    FIXED, Project, Sleeper,
    model::Model,
    script::{CLOSING_TEXT, scripted},
};

/// A small agent. It can load a session but not resume one, takes MCP servers only on stdio, and says its secret a
/// letter at a time.
const SMALL_AGENT: &str = r#"
import json, os, subprocess, sys
def send(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
def say(text):
    for letter in text:
        send(method="session/update", params={"sessionId": "s1", "update": {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": letter}}})
def ask_for_attention(server):
    relay = subprocess.Popen([server["command"], *server["args"]], stdin=-1, stdout=-1, text=True, bufsize=1)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "small", "version": "1"}}
    for method, params in [("initialize", hello), ("tools/call", {"name": "ask_for_attention", "arguments": {"message": "relayed"}})]:
        print(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}), file=relay.stdin)
        relay.stdout.readline()
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=relay.stdin)
for line in sys.stdin:
    asked = json.loads(line)
    if asked["method"] == "initialize":
        send(id=asked["id"], result={"protocolVersion": 1, "agentCapabilities": {"loadSession": True}})
    elif asked["method"] == "session/new":
        ask_for_attention(asked["params"]["mcpServers"][0])
        send(id=asked["id"], result={"sessionId": "s1"})
    elif asked["method"] == "session/load":
        say("replayed")
        open("status.txt", "w").write("fixed\n")
        send(id=asked["id"], result={})
    elif asked["method"] == "session/cancel":
        say("cancelled politely")
        send(id=prompt, result={"stopReason": "cancelled"})
    elif sys.argv[1] == "wait":
        prompt = asked["id"]
        subprocess.Popen(["bash", "-c", sys.argv[2]])
    else:
        say("it is " + os.environ["TOKEN"])
        send(id=asked["id"], result={"stopReason": sys.argv[1]})
"#;

fn small_project() -> Project {
    Project::with_files(&[("status.txt", "broken\n"), ("agent.py", SMALL_AGENT)]).env("TOKEN", "made-up-secret")
}

fn opencode(model: &Model, checks: &str, instructions: &str) -> Project {
    let example = include_str!("../../../../examples/opencode.md");
    let (keys, _) = example.split_once("checks:").unwrap();
    let project = Project::new().model(model).with_agent_cache();
    project.write("repo/.rondo/task.md", format!("{keys}checks: {}\n---\n{instructions}", json!([checks])));
    project
}

#[test]
fn opencode_is_given_permission_uses_a_tool_resumes_and_is_verified() {
    let model = scripted(100);
    let check = format!("{FIXED} || {{ printf '[[%s]]' 'sh:echo fixed > status.txt'; exit 1; }}");
    let instructions = r#"[[sh:echo almost | tee status.txt]] [[tool:rondo_ask_for_attention {"message": "hello"}]]"#;
    let ran = opencode(&model, &check, instructions).start_again().wait().ended("verified", "checks_passed");

    assert_eq!(
        json!([ran.run["attempts"], ran.run["summary"], ran.run["attention"]]),
        json!([2, CLOSING_TEXT, ["hello"]])
    );
    let transcript = ran.file("transcript.log");
    assert!(transcript.contains("> shell: echo almost | tee status.txt\n    almost\n"), "{transcript}");
    assert!(model.calls().last().unwrap().body.to_string().contains("echo almost"), "the second attempt began afresh");
    assert_eq!(ran.run["spend"]["tokens"], 170 * model.calls().len());
}

#[test]
fn opencode_takes_a_message_at_its_next_turn_and_a_reply_in_the_same_conversation() {
    let model = scripted(100);
    let wait = "[[sh:echo before-$((6*7)); touch ready; until test -e go; do sleep 0.05; done; rm ready go]]";
    let project = opencode(&model, FIXED, wait);
    let running = project.start_again();
    project.until_live_file("ready");
    let name = project.live_run().unwrap().file_name().unwrap().to_str().unwrap().to_owned();
    assert_eq!(project.rondo(&["reply", &name, "Write fixed. [[sh:echo fixed > status.txt]]"]).exit, 0);
    std::fs::write(project.live_run().unwrap().join("agent/work/go"), "").unwrap();
    running.wait().ended("verified", "checks_passed");

    let next = project.rondo(&["reply", &name, "[[sh:touch more.txt]]", "--json"]).ended("verified", "checks_passed");
    assert_eq!((next.changed(), next.notes()), (vec!["more.txt", "status.txt"], String::new()));
    let request = model.calls().last().unwrap().body.to_string();
    assert!(request.contains("before-42") && request.matches("Write fixed.").count() == 1, "{request}");
}

#[test]
fn a_session_is_loaded_in_silence_and_tools_are_relayed_to_stdio() {
    let keys = json!({"protocol": "acp", "command": "python3 agent.py end_turn", "checks": FIXED, "secrets": "TOKEN"});
    let ran = small_project().run(keys).ended("verified", "checks_passed");
    assert_eq!(
        json!([ran.run["attempts"], ran.run["summary"], ran.run["attention"]]),
        json!([2, "it is [secret TOKEN]", ["relayed"]])
    );
    assert!(!ran.file("transcript.log").contains("replayed"));
}

#[test]
fn a_stop_cancels_the_turn_before_it_kills() {
    let project = small_project();
    let sleeper = Sleeper::new();
    let running =
        project.start(json!({"protocol": "acp", "command": format!("python3 agent.py wait '{}'", sleeper.detach())}));
    sleeper.wait_until_alive();
    running.signal(Signal::TERM);
    assert!(
        running.wait().ended("stopped", "cancelled").text("summary") == "cancelled politely" && !sleeper.is_alive()
    );
}

#[test]
fn an_agent_that_refuses_dies_or_speaks_no_acp_fails_the_run() {
    for (command, cause) in
        [("python3 agent.py refusal", "refusal"), ("exit 3", "exit status: 3"), ("echo hello", "the agent failed")]
    {
        let ran = small_project().run(json!({"protocol": "acp", "command": command, "secrets": "TOKEN"}));
        let ran = ran.ended("failed", "agent_error");
        assert!(ran.text("detail").contains(cause), "{}", ran.text("detail"));
    }
}
