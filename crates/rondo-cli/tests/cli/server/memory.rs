//! Rondo's own tools, contexts and findings.

use serde_json::json;

use crate::support::{
    Project,
    connector::{call, request},
    patience,
    server::Server,
};

#[test]
fn a_run_reports_and_asks_for_attention_and_a_reviewer_only_judges() {
    let server = Server::new();
    let asking = [
        call("rondo", "ask_for_attention", json!({"message": "Look\nhere"})),
        call("rondo", "report_result", json!({"status": "needs_input", "summary": "Which?"})),
    ];
    let run = server.run(json!({"command": asking.join(";")}));
    assert_eq!(
        json!([run["outcome"], run["summary"], run["attention"]]),
        json!(["needs_input", "Which?", ["Look here"]])
    );

    let judging = [
        call("rondo", "update_context", json!({"text": "x", "based_on": 0})),
        call("rondo", "report_result", json!({"status": "accept", "summary": "Good."})),
    ];
    let run = server.run(json!({"command": "touch new", "context": "notes", "reviewer": {"command": judging.join(";"), "required": true}}));
    assert_eq!(
        json!([run["outcome"], run["review"]["verdict"], server.get("/v1/contexts")["contexts"]]),
        json!(["unverified", "accept", []])
    );
}

#[test]
fn a_runs_token_cannot_make_or_edit_a_loop() {
    let server = Server::new();
    let through_the_gateway = r#"curl -s -o /dev/null -w '%{http_code}\n' -H "x-api-key: $ANTHROPIC_API_KEY" -d '{}' $ANTHROPIC_BASE_URL/v1/loops"#;
    let names = format!(
        "{} | grep -o '\"name\":\"[a-z_]*\"' | cut -d '\"' -f 4 | xargs",
        request("rondo", "tools/list", json!({}))
    );
    let run = server.run(json!({"command": format!("{through_the_gateway}; {names}; echo $ANTHROPIC_API_KEY")}));
    let (seen, token) = run["summary"].as_str().unwrap().rsplit_once('\n').unwrap();
    assert_eq!(seen, "404\nreport_result ask_for_attention list_findings record_finding observe_finding");
    assert_eq!(server.call(token, "POST /v1/loops", json!({"name": "n", "command": "true"})).0, 401);
}

#[test]
fn runs_that_update_one_context_at_once_lose_nothing() {
    let server = Server::start(Project::new().with_patience(patience::FLOOD), &["--capacity", "4"]);
    let read = call("rondo", "read_context", json!({}));
    let update = call("rondo", "update_context", json!({"text": "$text+", "based_on": "VERSION"}))
        .replace("\\\"VERSION\\\"", "$version");
    let append = format!(
        r#"until latest=$({read} | tr -d '\\'); version=$(grep -oP '"version":\K\d+' <<<$latest); text=$(grep -oP '"text":"\K\++' <<<$latest)
           {update} | grep -q '"isError":false'; do :; done"#
    );
    let command =
        format!("for n in 1 2 3 4 5; do {append}; done; {}", call("rondo", "post_to_feed", json!({"message": "Done"})));
    let loop_path = server.create(json!({"command": command, "context": "notes", "concurrency": {"mode": "allow"}}));
    for run in [(); 4].map(|()| server.fire(&loop_path)) {
        assert_eq!(server.until_status(&run, "finished")["outcome"], "unverified");
    }
    let latest = server.get("/v1/contexts/notes");
    assert_eq!(
        json!([latest["version"], latest["text"], latest["author"]]),
        json!([20, "+".repeat(20), "loop:loop-0"])
    );
    assert_eq!(
        ["versions", "feed"]
            .map(|part| server.get(&format!("/v1/contexts/notes/{part}"))["entries"].as_array().unwrap().len()),
        [20, 4]
    );

    server.project.write("repo/notes.md", "Prefer ``` small changes.\r\n");
    server
        .project
        .rondo(&["contexts", "save", "notes", "notes.md", "--based-on", "19"])
        .refused(&["at version 20, not 19"]);
    server.rondo(&["contexts", "save", "notes", "notes.md", "--based-on", "20"]);
    let prompt = server.run(json!({"command": "cat", "context": "notes"}))["summary"].to_string();
    assert!(prompt.contains("version 21") && prompt.contains(r"````\nPrefer ``` small changes.\n"));
}

#[test]
fn a_finding_is_recorded_seen_again_linked_and_resolved() {
    let server = Server::new();
    let new = json!({"title": "Slow", "analysis": "a", "recommendation": "r", "expected_improvement": "e", "evidence": ["one"], "tags": ["100%"]});
    let first = server.run(json!({"command": call("rondo", "record_finding", new.clone())}));
    let id = server.rondo(&["findings", "ls", "--state", "open", "--tag", "100%"])[0]["id"].take();
    let lines = [
        call("rondo", "list_findings", json!({})),
        call("rondo", "observe_finding", json!({"finding_id": id, "evidence": ["two"]})),
    ];
    let second = server.run(json!({"command": lines.join(";")}));
    let id = id.as_str().unwrap();
    assert!(second["summary"].as_str().unwrap().contains(id));

    let seen = server.rondo(&["findings", "show", id])["observations"].take();
    let origins =
        [0, 1].map(|index| json!([seen[index]["evidence"][0], seen[index]["run_id"], seen[index]["loop_id"]]));
    assert_eq!(
        origins,
        [json!(["two", second["id"], second["loop_id"]]), json!(["one", first["id"], first["loop_id"]])]
    );

    let url = "https://forge.example/issues/1";
    let changes =
        [["--ticket", url], ["--unlink", url], ["--pull-request", url], ["--state", "resolved"], ["--unlink", url]];
    let states = changes.map(|[flag, value]| server.rondo(&["findings", "set", id, flag, value])["state"].take());
    assert_eq!(states, ["in_progress", "open", "in_progress", "resolved", "resolved"]);
    assert_eq!(
        ["state=open", "tag=1"].map(|filter| server.get(&format!("/v1/findings?{filter}"))["findings"].take()),
        [json!([]), json!([])]
    );

    for (field, value) in [("title", json!(" ")), ("evidence", json!([])), ("tags", json!(vec!["t"; 21]))] {
        let mut bad = new.clone();
        bad[field] = value;
        assert_eq!(server.call(&server.key, "POST /v1/findings", bad).1["field"], field);
    }
    let script = json!({"link": {"type": "ticket", "url": "javascript:alert(1)"}});
    assert_eq!(server.call(&server.key, &format!("PATCH /v1/findings/{id}"), script).1["field"], "link.url");
}

#[test]
fn embedded_a_foreground_run_reads_the_servers_context() {
    let server = Server::new();
    server.project.write("repo/notes.md", "Prefer small changes.");
    server.rondo(&["contexts", "save", "notes", "notes.md"]);
    assert!(server.project.run(json!({"command": "cat", "context": "notes"})).text("summary").contains("Prefer small"));
}
