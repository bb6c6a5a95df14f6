//! Skills and connectors, with the real agents and the protocol's own servers.

use serde_json::{Value, json};

use crate::support::{
    Project,
    connector::{CREDENTIAL, Connector, call, request},
    script::scripted,
    server::Server,
};

const STDIO_SERVER: &str = "npm:@modelcontextprotocol/server-everything@2026.8.31";

fn skill(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: How this team does it.\n---\n{body}\n")
}

fn answers(run: &Value) -> Vec<Value> {
    run["summary"]
        .as_str()
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{run}")))
        .collect()
}

/// What the agent does next is written only in the skill, so it must have loaded that by its own means.
fn it_uses_a_skill_and_calls_connectors(agent: &str, instructions: &str) {
    let model = scripted(100);
    let connector = Connector::start();
    let server = Server::start(Project::new().model(&model).with_agent_cache(), &[]);
    let steps = r#"[[tool:mcp__tickets__look_up {"id": 7}]] [[tool:mcp__local__echo {"message": "hi"}]]
        [[tool:mcp__rondo__report_result {"status": "done", "summary": "By the book."}]] [[sh:touch new]]"#;
    server.project.write("triage/SKILL.md", skill("triage", steps));
    server.rondo(&["skills", "upload", "../triage"]);
    server.ok("PUT /v1/connectors/tickets", connector.keys(&["look_*"]));
    server.ok("PUT /v1/connectors/local", json!({"command": "mcp-server-everything"}));

    let run = server
        .run(json!({"agent": agent, "instructions": instructions, "skills": "triage", "checks": "test -e new",
                                "connectors": ["tickets", "local"], "environment": {"tools": STDIO_SERVER}}));
    let transcript = server.transcript(&run);
    assert_eq!((&run["outcome"], &run["summary"]), (&json!("verified"), &json!("By the book.")), "{transcript}");
    assert!(transcript.contains("ticket 7, call 1") && transcript.contains("Echo: hi"), "{transcript}");
    let sent: String = model.calls().iter().map(|call| call.body.to_string()).collect();
    assert!(
        sent.contains("How this team does it.") && !sent.contains("tickets__destroy") && !sent.contains(CREDENTIAL)
    );
}

#[test]
fn claude_uses_a_skill_and_calls_connectors() {
    it_uses_a_skill_and_calls_connectors("claude", r#"[[tool:Skill {"skill": "triage"}]]"#);
}

#[test]
fn codex_uses_a_skill_and_calls_connectors() {
    it_uses_a_skill_and_calls_connectors("codex", "Use $triage");
}

#[test]
fn the_gateway_holds_the_credential_and_the_allow_list() {
    let server = Server::new();
    let connector = Connector::start();
    let mut keys = connector.keys(&["look_up", "whoami", "typo*"]);
    keys["url"] = format!("{}?key={CREDENTIAL}", keys["url"].as_str().unwrap()).into();
    keys["headers"]["X-Toolset"] = "ticket".into();
    let shown = server.ok("PUT /v1/connectors/tickets", keys);
    let lines = [
        request("tickets", "tools/list", json!({})),
        call("tickets", "destroy", json!({})),
        call("tickets", "whoami", json!({})),
        call("tickets", "look_up", json!({"id": 1})),
        call("unnamed", "look_up", json!({})),
        format!("! grep -qs {} /proc/*/environ /proc/*/cmdline", CREDENTIAL.replacen('m', "[m]", 1)),
    ];
    let loop_path = server.create(json!({"command": lines.join("\n"), "connectors": "tickets", "network": "none"}));
    let run = server.until_status(&server.fire(&loop_path), "finished");
    let [list, forbidden, quoted, allowed, unnamed] = &answers(&run)[..] else { panic!("{run}") };

    assert_eq!((list["result"]["tools"].as_array().unwrap().len(), &forbidden["error"]["code"]), (2, &json!(-32602)));
    assert_eq!(
        [quoted, allowed].map(|answer| &answer["result"]["content"][0]["text"]),
        ["Bearer [secret credential]", "ticket 1, call 1"]
    );
    assert_eq!((&unnamed["error"]["type"], &run["outcome"]), (&json!("not_found_error"), &json!("unverified")));
    assert_eq!(run["notes"], json!(["the connector `tickets` has no tool like `typo*`"]));
    assert!(server.ok(&format!("POST {loop_path}/stop"), json!({}))["last_outside_write"].is_string());
    assert!(
        shown["header_names"] == json!(["Authorization", "X-Toolset"])
            && !server.get("/v1/connectors").to_string().contains(CREDENTIAL)
    );
}

#[test]
fn an_unreachable_connector_fails_the_run_with_its_own_reason() {
    let server = Server::new();
    let connector = Connector::start();
    let mut wrong_key = connector.keys(&["*"]);
    let other = server.as_new_org("other");
    wrong_key["headers"]["Authorization"] = "Bearer wrong".into();
    let cases = [
        (&*server, wrong_key, "401", ""),
        (&*server, json!({"command": "no-such-server"}), "no-such-server: command not found", ""),
        (&other, connector.keys(&["*"]), "127.0.0.1 is a private address", ""),
        (&*server, connector.keys(&["*"]), "cannot be reached: Connection refused", "began"),
    ];
    for (org, keys, cause, summary) in cases {
        org.ok("PUT /v1/connectors/tickets", keys);
        let command = format!("echo began; {} > /dev/null; sleep 99", call("tickets", "destroy", json!({})));
        let run = org.run(json!({"command": command, "connectors": "tickets"}));
        assert_eq!((&run["reason"], &run["summary"]), (&json!("connector_unreachable"), &json!(summary)), "{run}");
        assert!(run["detail"].as_str().unwrap().contains(cause), "{run}");
    }
}

#[test]
fn a_skill_comes_from_the_commit_the_org_by_version_or_digest_or_rondo() {
    let server = Server::start(Project::with_files(&[("skills/own/SKILL.md", &skill("own", "committed"))]), &[]);
    server.project.write("repo/skills/own/SKILL.md", skill("own", "uncommitted"));
    let upload = |body: &str| {
        server.project.write("shared/SKILL.md", skill("shared", body));
        server.rondo(&["skills", "upload", "../shared"])
    };
    let [first, same, second] = ["first", "first", "second"].map(upload);
    assert_eq!([&first, &same, &second].map(|skill| &skill["version"]), [1, 1, 2]);

    let command = "tail -qn1 ~/.claude/skills/own/SKILL.md ~/.agents/skills/shared/SKILL.md; ls $RONDO_SKILLS; ! touch $RONDO_SKILLS/own/x";
    let by_digest = format!("shared@{:.19}", first["digest"].as_str().unwrap());
    for (shared, used, body) in
        [("shared", &second, "second"), ("shared@1", &first, "first"), (&by_digest, &first, "first")]
    {
        let run = server.run(json!({"command": command, "skills": ["./skills/own", shared, "changelog"], "repos": [server.project.path("repo")]}));
        assert_eq!(
            (&run["summary"], &run["equipment"][1]["source"]),
            (&json!(format!("committed\n{body}\nchangelog\nown\nshared")), &used["digest"])
        );
    }
    let missing =
        server.project.run(json!({"command": "true", "skills": "./skills/none"})).ended("failed", "setup_failed");
    assert!(missing.text("detail").contains("cannot take the skill skills/none"));
    assert_eq!(
        server.call(&server.key, "POST /v1/loops", json!({"name": "n", "command": "true", "skills": "shared@3"})).1["field"],
        "skills"
    );
}

#[test]
fn a_skill_that_is_refused_leaves_nothing() {
    let server = Server::new();
    let upload = || server.project.rondo(&["skills", "upload", "../bad"]);
    server.project.write("bad/notes.md", "");
    upload().refused(&["it has no SKILL.md"]);
    server.project.write("bad/SKILL.md", "---\nname: bad\n---\n");
    upload().refused(&["SKILL.md: description: it is empty"]);
    server.project.write("bad/SKILL.md", skill("bad", ""));
    std::os::unix::fs::symlink("../data/admin.key", server.project.path("bad/key")).unwrap();
    upload().refused(&["key: it links outside the folder"]);
    std::fs::remove_file(server.project.path("bad/key")).unwrap();
    server.project.write("bad/zeros", vec![0; 31 << 20]);
    upload().refused(&["it expands too far"]);
    assert_eq!(
        (server.send(&server.key, "POST /v1/skills", "not an archive".into()).0, server.files("skills")),
        (422, 0)
    );
}
