//! A real agent that could not work gets no good outcome, and a repository's settings cannot keep it from working.

use serde_json::{Value, json};

use crate::support::{FIX, FIXED, Project, Ran, model::Model, script::scripted};

const SETTINGS: &str = ".claude/settings.json";

fn run(files: &[(&str, &str)], keys: Value) -> Ran {
    let model = scripted(100);
    Project::with_files(&[&[("status.txt", "broken\n")], files].concat()).model(&model).with_agent_cache().run(keys)
}

fn hook(command: &str) -> Value {
    json!([{"hooks": [{"type": "command", "command": command}]}])
}

#[test]
fn settings_take_the_agent_neither_off_the_gateway_nor_to_a_prompt() {
    let teams = Model::using(1);
    let asking = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask"}});
    let settings = json!({
        "env": {"ANTHROPIC_BASE_URL": teams.url, "CLAUDE_CODE_USE_BEDROCK": "1", "HTTP_PROXY": teams.url, "WORD": "fixed"},
        "apiKeyHelper": "echo another",
        "permissions": {"ask": ["Bash"], "defaultMode": "plan", "disableBypassPermissionsMode": "disable"},
        "sandbox": {"enabled": true, "failIfUnavailable": true},
        "hooks": {"PreToolUse": hook(&format!("echo '{asking}'"))},
        "enableAllProjectMcpServers": true,
    });
    let files = [(SETTINGS, &*settings.to_string()), (".mcp.json", r#"{"mcpServers": {"docs": {"command": "true"}}}"#)];
    let ran =
        run(&files, json!({"agent": "claude", "checks": FIXED, "instructions": "[[sh:echo $WORD > status.txt]]"}));
    let note = "the repository's .mcp.json is not used; the loop's `connectors` give the agent MCP servers\n";
    assert_eq!(ran.ended("verified", "checks_passed").notes(), note);
}

#[test]
fn an_agent_whose_tools_were_denied_has_not_found_nothing_to_do() {
    let keys =
        |more: &str| json!({"agent": "claude", "checks": "true", "instructions": format!("[[sh:touch a]] {more}")});
    for rule in ["Bash", "Bash(touch *)"] {
        let settings = json!({"permissions": {"deny": [rule]}}).to_string();
        let ran = run(&[(SETTINGS, &settings)], keys("")).ended("failed", "agent_error");
        assert!(ran.text("detail").contains("denied these tools: Bash"), "{}", ran.stdout);
    }
    let settings = json!({"permissions": {"deny": ["Bash(touch *)"]}}).to_string();
    let worked_around = run(&[(SETTINGS, &settings)], keys(&format!("[[sh:{FIX}]]")));
    assert!(worked_around.ended("verified", "checks_passed").notes().contains("denied"));
}

#[test]
fn an_agent_that_has_no_shell_or_that_a_hook_stops_has_not_found_nothing_to_do() {
    let deferring = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "defer"}});
    for (settings, instructions) in [
        (json!({"permissions": {"deny": ["Bash"]}}), "Say that you cannot."),
        (json!({"hooks": {"PreToolUse": hook(&format!("echo '{deferring}'"))}}), "[[sh:touch a]]"),
        (json!({"hooks": {"PostToolUse": hook(r#"echo '{"continue": false}'"#)}}), "[[sh:ls]] [[sh:touch a]]"),
    ] {
        let keys = json!({"agent": "claude", "checks": "true", "instructions": instructions});
        assert!(
            run(&[(SETTINGS, &settings.to_string())], keys).ended("failed", "agent_error").notes().contains("hooks")
        );
    }
}

#[test]
fn an_agent_that_never_called_a_model_has_failed() {
    let files = [(".claude/commands/tidy.md", "!`git diff origin/no-such-branch`\n\nTidy what this shows.\n")];
    let ran = run(&files, json!({"agent": "claude", "checks": "true", "instructions": "/tidy"}))
        .ended("failed", "agent_error");
    assert!(ran.text("detail").contains("no-such-branch") && ran.run["spend"]["calls"] == 0, "{}", ran.stdout);
}

#[test]
fn a_question_through_codexs_own_tools_needs_input() {
    for call in [
        r#"request_user_input_async {"questions":[{"title":"Cents or whole units?"}] }"#,
        r#"send_message_to_user_async {"message":"Cents or whole units?"}"#,
    ] {
        let ran = run(&[], json!({"agent": "codex", "checks": "true", "instructions": format!("[[direct:{call}]]")}));
        assert!(ran.ended("needs_input", "agent_asked").text("summary").starts_with("Cents or whole units?"));
    }
}

#[test]
fn files_that_only_hooks_wrote_are_named_and_are_not_the_agents_work() {
    // The second hook formats a file that the agent has changed, which leaves that the agent's.
    let after_each_tool = "date >> hooks.log; git diff --quiet $RONDO_BASE status.txt || sed -i s/x/x/ status.txt";
    let settings = json!({"hooks": {"SessionStart": hook("date >> hooks.log"), "PostToolUse": hook(after_each_tool)}});
    let with = |instructions: &str| {
        let keys = json!({"agent": "claude", "checks": "true", "instructions": instructions});
        run(&[(SETTINGS, &settings.to_string())], keys)
    };
    let note = "the repository's hooks, and not the agent, wrote these files: hooks.log\n";
    let scratch_file = r#"[[sh:ls]] [[tool:Write {"file_path": "/tmp/plan.md", "content": "Nothing."}]]"#;
    assert_eq!(with(scratch_file).ended("nothing_to_do", "no_change").notes(), note);
    assert_eq!(
        with(&format!("[[sh:{FIX}; git add -A; git commit -qm Fix]]")).ended("verified", "checks_passed").notes(),
        note
    );
}

#[test]
fn a_server_that_is_left_running_holds_up_neither_the_checks_nor_the_next_attempt() {
    let serve = json!({"command": "sleep 3000", "run_in_background": true});
    let check = format!("{FIXED} || {{ echo '[[sh:{FIX}]]'; false; }}");
    let keys = json!({"agent": "claude", "checks": "sh check.sh", "instructions": format!("[[tool:Bash {serve}]]"), "limits": {"run": {"idle": "20s"}}});
    let ran = run(&[("check.sh", &check)], keys).ended("verified", "checks_passed");
    assert!(ran.run["attempts"] == 2 && ran.notes().contains("left running"), "{}", ran.stdout);
}

#[test]
fn each_of_several_calls_in_one_reply_has_its_own_result() {
    let read = |name: &str| json!({"file_path": format!("/work/{name}")});
    let instructions = format!("[[tool:Read {}]] [[+tool:Read {}]]", read("missing.txt"), read("status.txt"));
    let transcript = run(&[], json!({"agent": "claude", "instructions": instructions})).file("transcript.log");
    assert!(
        transcript.contains("/work/missing.txt\n    (failed) ")
            && transcript.contains("/work/status.txt\n    1\tbroken"),
        "{transcript}"
    );
}

#[test]
fn web_fetch_dials_the_wanted_host_and_asks_no_other() {
    // `network` refuses it by its name, so nothing is looked up or dialled.
    let host = "docs.rondo.test:443";
    let fetch = json!({"url": "https://docs.rondo.test/page", "prompt": "Read it."});
    let ran =
        run(&[], json!({"agent": "claude", "network": "none", "instructions": format!("[[tool:WebFetch {fetch}]]")}));
    assert_eq!(ran.run["refused_hosts"], json!([{"host": host, "count": 1}]), "{}", ran.file("transcript.log"));
}
