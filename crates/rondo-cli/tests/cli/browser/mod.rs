//! The web app in real Chromium. The scripts beside this file drive it, and fail on any page that runs hostile text,
//! asks another host for anything, breaks its own policy, or has a serious finding of axe-core.
//!
//! With `RONDO_SCREENSHOTS=DIR`, every page is also saved there in both themes and both widths.

use std::{env, path::Path, process::Command};

use axum::{http::StatusCode, response::IntoResponse};
use serde_json::{Value, json};

use crate::support::{
    ASK, FIX, FIXED, KEY, Project, Sleeper,
    forge::TestForge,
    gitea::Repo,
    model::{Model, ask, endless_silence, message},
    packages::{self, succeed},
    patience,
    script::scripted,
    server::Server,
};

/// Text that injects markup. It has no slash or single quote, so that it fits a loop's name and a shell line.
const HOSTILE: &str = r#""><img src=x onerror=alert(1) data-injected><svg onload=alert(2) data-injected>"#;
const CLOSING: &str = "</textarea></title></pre><script data-injected>alert(3)</script> ![](http://127.0.0.1:1/a.png) [a](javascript:alert(4))";

/// The model never answers a call that asks for this many tokens.
const ENDLESS: u64 = 50_000;

/// Starts a server whose model uses all the tokens that a call asks for.
fn server_with_a_model() -> (Server, Model) {
    let model = Model::new(|request| match request.body["max_tokens"].as_u64() {
        None => StatusCode::NOT_FOUND.into_response(),
        Some(ENDLESS) => endless_silence(),
        Some(tokens) => message(1, tokens),
    });
    let long: String = (1..100).map(|line| format!("{line}\n")).collect();
    let project = Project::with_files(&[("status.txt", "broken\n"), ("long.txt", &long)]).model(&model);
    (Server::start(project, &[]).with_patience(patience::FLOOD), model)
}

fn drive(script: &str, server: &Server, mut given: Value) {
    let modules =
        ["playwright-core@1.66.1", "axe-core@4.14.1"].map(|package| packages::npm(package).join("node_modules"));
    given["url"] = server.url.as_str().into();
    given["key"] = server.key.as_str().into();
    given["hostile"] = HOSTILE.into();
    given["repo"] = json!(server.project.path("repo"));
    given["fix"] = FIX.into();
    given["fixed"] = FIXED.into();
    given["ask"] = ASK.into();
    given["paidCall"] = ask("claude-sonnet-5-5", 1, 40_000).into();
    given["endlessCall"] = ask("claude-sonnet-5-5", 1, ENDLESS).into();
    given["closing"] = CLOSING.into();
    given["screenshots"] = env::var("RONDO_SCREENSHOTS").ok().into();
    let mut node = Command::new("node");
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/browser").join(script)).arg(given.to_string());
    node.env_clear().env("PATH", env::var("PATH").unwrap()).env("HOME", server.project.path("home"));
    succeed(node.env("NODE_PATH", env::join_paths(modules).unwrap()));
}

#[test]
fn a_first_visit_leads_to_a_verified_run() {
    let model = scripted(100);
    let server = Server::start(Project::new().with_agent_cache(), &[]).with_patience(patience::FLOOD);
    let given = json!({"link": server.rondo(&["open"])["url"], "modelKey": KEY, "modelUrl": model.url});
    drive("first_visit.cjs", &server, given);
}

#[test]
fn the_first_page_says_what_needs_a_person_what_is_ready_and_what_it_cost() {
    let (server, _model) = server_with_a_model();
    drive("review.cjs", &server, json!({}));
}

#[test]
fn the_editor_keeps_what_people_write() {
    let (server, _model) = server_with_a_model();
    drive("editor.cjs", &server, json!({}));
}

#[test]
fn drafts_are_never_lost_and_overwrite_nothing() {
    let (server, _model) = server_with_a_model();
    drive("drafts.cjs", &server, json!({}));
}

#[test]
fn a_loops_page_acts_once_and_gives_true_reasons() {
    let (server, _model) = server_with_a_model();
    drive("loop.cjs", &server, json!({}));
}

#[test]
fn a_runs_page_leads_with_the_verdict() {
    let mut server = Server::new().with_patience(patience::FLOOD);
    let sleeper = Sleeper::new();
    let run = server
        .fire(&server.create(json!({"name": "interrupted", "command": format!("{}; sleep 600", sleeper.detach())})));
    sleeper.wait_until_alive();
    server.restart();
    drive("run.cjs", &server, json!({"interrupted": run.strip_prefix("/v1")}));
}

#[test]
fn the_setup_forms_confirm_and_replace_nothing_unseen() {
    drive("setup.cjs", &Server::new().with_patience(patience::FLOOD), json!({}));
}

#[test]
fn a_forge_is_connected_and_its_pull_requests_are_listed() {
    let repo = Repo::new();
    let server = Server::start(Project::new(), &[]).with_patience(patience::FLOOD);
    drive("forge.cjs", &server, json!({"forgeRepo": repo.url(), "connection": repo.connection()}));
}

#[test]
fn a_person_makes_a_loop_watches_it_reads_its_diff_and_stops_it() {
    let server = Server::new().with_patience(patience::FLOOD);
    drive("journey.cjs", &server, json!({}));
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
    drive("stages.cjs", &server, json!({"run": waiting["id"], "loop": waiting["loop_id"]}));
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
    drive("steering.cjs", &server, json!({"run": asked["id"]}));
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
    let event = server.ok("POST /v1/events", json!({"name": "custom:poke", "payload": {"text": text}}));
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
    more.extend([format!("{verified}/files/0"), format!("/events/{}", event["id"].as_str().unwrap())]);
    let entries = [
        "environments/edit/node",
        "roles/edit/helper",
        "connectors/edit/search",
        "connections/edit/phone",
        "sources/edit/builds",
    ];
    more.extend(entries.into_iter().chain(["contexts/notes"]).map(|path| format!("/{path}")));
    drive("pages.cjs", &server, json!({"state": "full", "more": more, "run": verified}));
}
