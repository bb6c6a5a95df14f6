//! The MCP server, through the official TypeScript SDK.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{packages, pick, server::Server};

/// A script that calls the tools in turn. An argument `$name` is that field of the latest answer that has it.
const CLIENT: &str = r#"
const sdk = (path) => require(`@modelcontextprotocol/sdk/client/${path}.js`);
const [rondo, calls] = process.argv.slice(1), { RONDO_URL, RONDO_KEY } = process.env;
(async () => {
    const client = new (sdk("index").Client)({ name: "test", version: "1" });
    const requestInit = { headers: { authorization: `Bearer ${RONDO_KEY}` } };
    await client.connect(rondo
        ? new (sdk("stdio").StdioClientTransport)({ command: rondo, args: ["mcp"], env: { RONDO_URL, RONDO_KEY, HOME: "/nonexistent" } })
        : new (sdk("streamableHttp").StreamableHTTPClientTransport)(new URL(`${RONDO_URL}/mcp`), { requestInit }));
    const answers = [(await client.listTools()).tools.map((tool) => tool.name)];
    for (const [name, given] of JSON.parse(calls)) {
        const filled = JSON.stringify(given).replace(/\$(\w+)/g, (_, field) => answers.findLast((it) => it[field])[field]);
        const result = await client.callTool({ name, arguments: JSON.parse(filled) }).catch((error) => ({ isError: true, content: [{ text: error.message }] }));
        answers.push(result.isError ? { error: result.content[0].text } : JSON.parse(result.content[0].text));
    }
    console.log(JSON.stringify(answers));
    await client.close();
})();
"#;

/// Calls the tools over HTTP, or over stdio if `program` is not empty. The first answer is the list of tools.
fn talk(server: &Server, key: &str, program: &str, calls: Value) -> Value {
    let mut node = Command::new("node");
    node.args(["-e", CLIENT, program, &calls.to_string()])
        .current_dir(packages::npm("@modelcontextprotocol/sdk@1.32.3"));
    node.env_clear().envs([
        ("PATH", std::env::var("PATH").unwrap().as_str()),
        ("RONDO_URL", &server.url),
        ("RONDO_KEY", key),
    ]);
    packages::succeed(&mut node).parse().unwrap()
}

#[test]
fn an_assistant_prepares_confirms_fires_reads_and_stops_a_loop() {
    let server = Server::new();
    for (name, program) in [("over-http", ""), ("on-stdio", env!("CARGO_BIN_EXE_rondo"))] {
        let definition = json!({"name": name, "command": "echo done", "triggers": {"cron": "0 6 1 1 *"}, "limits": {"day": {"usd": 7}}});
        let answers = talk(
            &server,
            &server.key,
            program,
            json!([
                ["prepare_loop", {"definition": {"name": name, "comand": "true"}}],
                ["prepare_loop", {"definition": definition}],
                ["list_loops", {"name": name}],
                ["confirm_loop", {"proposal_id": "$proposal_id"}],
                ["confirm_loop", {"proposal_id": "$proposal_id"}],
                ["preview_loop", {"loop": name, "definition": {"triggers": [{"every": "12h"}]}, "since": "47h"}],
                ["update_loop", {"loop": name, "definition": {"label": "Changed"}}],
                ["fire_loop", {"loop": "$id", "payload": {"a": 1}}],
            ]),
        );
        assert!(answers[1]["error"].as_str().unwrap().contains("did you mean `command`"), "{answers}");
        let seen = pick(
            &answers,
            "2.worst_case.day_usd 3.loops 4.status 6.triggers.0 6.rehearsal.proposed.started 7.revision 8.verdict",
        );
        assert_eq!(seen, json!([7, [], "active", "Every 12h", 4, 2, "started"]), "{answers}");
        assert!(answers[5]["error"].as_str().unwrap().contains("been confirmed"));

        let run =
            server.until_status(&format!("/v1/runs/{}", answers[8]["run_id"].as_str().unwrap()), "finished")["id"]
                .take();
        let read = talk(
            &server,
            &server.key,
            program,
            json!([
                ["list_runs", {"loop": name}],
                ["get_run", {"run_id": run}],
                ["get_artifact", {"run_id": run, "name": "summary.md", "offset": 1}],
                ["stop_loop", {"loop": name, "reason": "enough"}],
                ["fire_loop", {"loop": name}],
                ["why", {"loop": name}],
                ["get_loop", {"loop": name}],
                ["list_templates", {}],
            ]),
        );
        let seen = pick(
            &read,
            "1.runs.0.outcome 2.summary 3.text 4.confirmed 6.fires.0.reason 6.loop.status_reason 7.today.runs 8.templates.0.name",
        );
        assert_eq!(seen, json!(["unverified", "done", "one\n", true, "ended", "enough", 1, "implement"]), "{read}");
    }
}

#[test]
fn an_assistant_has_its_keys_rights_and_no_more() {
    let server = Server::new();
    let run = server.run(json!({"command": "true", "visibility": "personal"}))["id"].take();
    let proposal =
        talk(&server, &server.key, "", json!([["prepare_loop", {"definition": {"name": "n", "command": "true"}}]]))[1]
            ["proposal_id"]
            .take();
    let calls = json!([
        ["get_loop", {"loop": "loop-0"}], ["why", {"loop": "loop-0"}], ["list_runs", {"loop": "loop-0"}], ["get_run", {"run_id": run}],
        ["get_artifact", {"run_id": run, "name": "transcript.log"}], ["preview_loop", {"loop": "loop-0"}], ["fire_loop", {"loop": "loop-0"}],
        ["update_loop", {"loop": "loop-0", "definition": {"label": "x"}}], ["stop_loop", {"loop": "loop-0"}], ["confirm_loop", {"proposal_id": proposal}],
        ["reply_to_run", {"run_id": run, "text": "Go on."}],
    ]);
    for (key, tools) in [
        (server.key_for(Some("member"), json!(["read", "fire", "write"])), 14),
        (server.key_for(None, json!(["fire"])), 1),
    ] {
        let answers = talk(&server, &key, "", calls.clone());
        assert_eq!(answers[0].as_array().unwrap().len(), tools);
        assert!(
            answers.as_array().unwrap()[1..]
                .iter()
                .all(|it| it["error"].as_str().is_some_and(|it| it.contains("there is no such"))),
            "{answers}"
        );
    }
    assert_eq!(server.call("", "POST /mcp", json!({})).0, 401);
}

#[test]
fn an_assistant_can_send_a_waiting_run_back_and_cannot_approve_it() {
    let server = Server::new();
    let command = "grep -o 'Say [a-z]*' $RONDO_PROMPT | tee $RONDO_OUT/said";
    let run = server.fire(&server.create(json!({"command": command, "deliver": {"approve": true}})));
    let id = server.until_status(&run, "waiting")["id"].take();
    let answers = talk(&server, &server.key, "", json!([["reply_to_run", {"run_id": id, "text": "Say approved."}]]));
    assert!(answers[1]["run_id"] == id && !answers[0].to_string().contains("approve"), "{answers}");
    assert_eq!(
        pick(&server.until_status(&run, "waiting"), "summary approval.approved_by"),
        json!(["Say approved", null])
    );
}
