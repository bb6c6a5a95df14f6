//! The web app in real Chromium. The scripts beside this file drive it, and fail on any page that runs hostile text,
//! asks another host for anything, breaks its own policy, or has a serious finding of axe-core.
//!
//! With `RONDO_SCREENSHOTS=DIR`, every page is also saved there in both themes and both widths.

use std::{env, path::Path, process::Command};

use serde_json::{Value, json};

use crate::support::{
    FIX, FIXED, Project,
    model::ask,
    packages::{self, succeed},
    patience,
    script::scripted,
    server::Server,
};

/// Text that injects markup. It has no slash or single quote, so that it fits a loop's name and a shell line.
const HOSTILE: &str = r#""><img src=x onerror=alert(1) data-injected><svg onload=alert(2) data-injected>"#;
const CLOSING: &str = "</textarea></title></pre><script data-injected>alert(3)</script> ![](http://127.0.0.1:1/a.png) [a](javascript:alert(4))";

fn drive(script: &str, server: &Server, mut given: Value) {
    let modules =
        ["playwright-core@1.66.1", "axe-core@4.14.1"].map(|package| packages::npm(package).join("node_modules"));
    given["url"] = server.url.as_str().into();
    given["key"] = server.key.as_str().into();
    given["hostile"] = HOSTILE.into();
    given["closing"] = CLOSING.into();
    given["screenshots"] = env::var("RONDO_SCREENSHOTS").ok().into();
    let mut node = Command::new("node");
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/browser").join(script)).arg(given.to_string());
    node.env_clear().env("PATH", env::var("PATH").unwrap()).env("HOME", server.project.path("home"));
    succeed(node.env("NODE_PATH", env::join_paths(modules).unwrap()));
}

#[test]
fn a_person_makes_a_loop_watches_it_reads_its_diff_and_stops_it() {
    let server = Server::new().with_patience(patience::FLOOD);
    drive("journey.cjs", &server, json!({"link": server.rondo(&["open"])["url"], "repo": server.project.path("repo")}));
    let created = &server.get("/v1/loops")["loops"][0];
    assert_eq!([&created["name"], &created["instructions"], &created["status"]], [HOSTILE, CLOSING, "stopped"]);
}

#[test]
fn a_person_reads_a_plan_approves_it_and_watches_the_candidates() {
    let server = Server::new().with_patience(patience::FLOOD);
    let plan = format!("echo '{HOSTILE}' > $RONDO_OUT/plan.md; echo The plan is ready.");
    let candidates =
        json!([{"command": "echo All fixed."}, {"command": format!("{FIX}; seq 9 > noise")}, {"command": FIX}]);
    let stages = json!([{"name": "plan", "command": plan}, {"name": "agree", "approve": true}, {"name": "build", "candidates": candidates}]);
    let loop_path = server.create(json!({"stages": stages, "checks": FIXED, "repos": server.project.path("repo")}));
    let waiting = server.until_status(&server.fire(&loop_path), "waiting");
    drive(
        "stages.cjs",
        &server,
        json!({"link": server.rondo(&["open"])["url"], "run": waiting["id"], "loop": waiting["loop_id"]}),
    );
}

#[test]
fn a_person_answers_sends_a_result_back_and_approves_it() {
    let server = Server::new().with_patience(patience::FLOOD);
    let question = json!({"status": "needs_input", "summary": CLOSING, "choices": ["Use cents", HOSTILE]});
    let command = format!(
        "if grep -q 'Write fixed' $RONDO_PROMPT; then {FIX}; grep -q 'Add a note' $RONDO_PROMPT && touch note.txt; true; \
         else echo '{question}' > $RONDO_OUT/result.json; fi"
    );
    let keys = json!({"command": command, "checks": FIXED, "repos": server.project.path("repo"), "deliver": {"approve": true}});
    let asked = server.run(keys);
    drive("steering.cjs", &server, json!({"link": server.rondo(&["open"])["url"], "run": asked["id"]}));
    let last = &server.get("/v1/runs")["runs"][0];
    assert_eq!([&last["outcome"], &last["approval"]["approved_by"]], ["verified", "admin"]);
}

#[test]
fn every_page_is_usable_when_empty_and_harmless_when_full_of_hostile_text() {
    let model = scripted(100);
    let text = format!("{HOSTILE}{CLOSING}\u{1b}[2J");
    let server = Server::start(Project::new().model(&model).with_agent_cache(), &[]);
    drive("pages.cjs", &server, json!({"state": "empty", "more": []}));

    let work = format!(
        "echo fixed > status.txt; echo '{HOSTILE}{CLOSING}' | tee '{HOSTILE}' $RONDO_OUT/page.html; curl -s https://refused.invalid; \
         echo '<svg xmlns=\"http://www.w3.org/2000/svg\" onload=\"alert(5)\"/>' > $RONDO_OUT/image.svg"
    );
    let keys = json!({
        "agent": "claude", "label": text, "description": text, "instructions": format!("[[sh:{work}]]"), "inputs": {"note": HOSTILE},
        "repos": server.project.path("repo"), "checks": [format!("echo '{HOSTILE}'"), FIXED], "network": "none",
        "reviewer": {"command": format!("echo '{text}'")}, "triggers": {"on": "custom:poke", "when": {"event.text": HOSTILE}},
    });
    let run = server.run(keys);
    assert_eq!(run["outcome"], "verified", "{run}");
    let optimizing = json!({
        "command": format!("echo >> status.txt; {}", ask("unpriced", 1, 9)), "repos": server.project.path("repo"), "carry": true,
        "metric": {"command": "wc -l < status.txt", "better": "higher"},
    });
    let measured = server.run(optimizing);
    let failed = server.run(json!({"command": format!("echo '{text}'"), "checks": format!("echo '{text}'; false"), "limits": {"failures": 1, "run": {"attempts": 1}}}));
    let loop_page = |run: &Value| format!("/loops/{}", run["loop_id"].as_str().unwrap());
    server.ok("POST /v1/events", json!({"name": "custom:poke", "payload": {"text": text}}));
    server.until_fires(&format!("/v1{}", loop_page(&run)), 2);
    server.ok(&format!("POST /v1{}/stop", loop_page(&measured)), json!({"reason": text}));

    let finding = json!({"title": text, "analysis": text, "recommendation": text, "expected_improvement": text, "evidence": [text], "tags": [HOSTILE]});
    let finding = server.ok("POST /v1/findings", finding)["id"].take();
    let others = [
        ("PUT /v1/contexts/notes", json!({"text": text})),
        ("POST /v1/contexts/notes/feed", json!({"text": text})),
        ("POST /v1/agents", json!({"name": "hostile", "version": HOSTILE})),
        ("POST /v1/secrets", json!({"name": "TOKEN", "value": "made-up-value"})),
        ("PUT /v1/roles/helper", json!({"agent": "claude", "instructions": text})),
        ("PUT /v1/environments/node", json!({"setup": text})),
        ("PUT /v1/connectors/search", json!({"command": text})),
        ("PUT /v1/connections/phone", json!({"type": "ntfy", "url": server.url, "description": text})),
        ("PUT /v1/sources/builds", json!({"secret": "made-up-signing-secret", "description": text})),
    ];
    others.into_iter().for_each(|(line, body)| drop(server.ok(line, body)));
    server.patience.wait_for("a notice", || server.get("/v1/notices?unread=true")["notices"].get(0).cloned());

    let [verified, failed_run] = [&run, &failed].map(|run| format!("/runs/{}", run["id"].as_str().unwrap()));
    let mut more = ["", "?tab=fires", "?tab=pulls", "?tab=revisions", "?tab=audit", "/edit"]
        .map(|rest| loop_page(&run) + rest)
        .to_vec();
    more.extend([
        loop_page(&measured),
        loop_page(&failed),
        failed_run,
        verified.clone(),
        format!("/findings/{}", finding.as_str().unwrap()),
    ]);
    more.extend(["/contexts/notes", "/environments?edit=node"].map(str::to_owned));
    drive("pages.cjs", &server, json!({"state": "full", "more": more, "run": verified}));
}
