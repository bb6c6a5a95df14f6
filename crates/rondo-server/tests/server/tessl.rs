//! The adapter for Tessl's API.

use rondo_app::Repo;
use rondo_core::outcome::Reason;
use rondo_testkit::{TestApp, on_both};
use serde_json::{Value, json};

use crate::client::{Client, merged, path_of, pick, run_id, server, server_allowing, text};

on_both!(
    a_triggered_loop_has_a_launch_run_that_follows_its_run,
    a_loop_of_rondos_stays_inside_their_schema,
    a_loop_is_listed_changed_paused_and_archived,
    a_ready_made_loop_remembers_its_template,
    bad_input_has_their_shape_names_the_field_and_stores_nothing,
    an_environment_is_set_by_its_id_and_one_that_is_missing_is_removed_only_on_purpose,
    an_environments_values_are_replaced_whole_and_never_shown,
);

const LOOPS: &str = "/experimental/loops";
const ENVIRONMENTS: &str = "/experimental/environments";

/// Sends a request that must succeed, and gives the attributes of the resource in its answer.
async fn attributes(client: &Client, line: &str, body: Value) -> Value {
    client.ok(line, body).await["data"]["attributes"].take()
}

async fn read_loop(client: &Client, id: &str) -> Value {
    attributes(client, &format!("GET {LOOPS}/{id}"), json!({})).await
}

async fn create_loop(client: &Client, body: Value) -> String {
    text(&client.ok(&format!("POST {LOOPS}"), body).await["data"]["id"]).to_owned()
}

/// Gives the title and the message of a request's refusal.
async fn refusal(client: &Client, line: &str, body: Value) -> String {
    let reply = client.call(line, body).await;
    let error = &reply.body["error"];
    assert_eq!(error["status"], reply.status, "{reply:?}");
    format!("{} {}", text(&error["title"]), text(&error["message"]))
}

async fn a_triggered_loop_has_a_launch_run_that_follows_its_run(app: TestApp) {
    let admin = server(app).await;
    let triggers = json!([{"kind": "cron", "name": "leap", "cron": "0 3 29 2 *", "timezone": "Europe/Berlin"}]);
    let id = create_loop(&admin, json!({"key": "a", "action": {"skill": "changelog"}, "triggers": triggers})).await;
    assert_eq!(pick(&read_loop(&admin, &id).await, "nextRunAt runCount"), json!(["2028-02-29T02:00:00Z", 0]));

    let request = admin.call(&format!("POST {LOOPS}/{id}/trigger"), json!({})).await;
    assert_eq!(request.status, 202, "{request:?}");
    let run = run_id(&request.body["data"]["attributes"]["launchRunId"]);
    let read_run = async || attributes(&admin, &format!("GET /experimental/launch-runs/{run}"), json!({})).await;
    assert_eq!(read_run().await["status"], "pending");
    admin.app.finish_with_summary(run, Reason::NoChecks, "Done.").await;
    assert_eq!(
        pick(&read_run().await, "status outcome.status summary loopId config.triggerSource"),
        json!(["completed", "succeeded", "Done.", id, "manual"])
    );
}

async fn a_loop_of_rondos_stays_inside_their_schema(app: TestApp) {
    let admin = server(app).await;
    let triggers = json!([{"every": "1h"}, {"at": "2999-01-01T00:00:00Z"}, "api"]);
    let path = admin.create_loop("first-name", json!({"effort": "ultracode", "triggers": triggers})).await;
    admin.app.finish(admin.app.tick().await[0], Reason::NoChecks).await;
    admin.ok(&format!("POST {path}/stop"), json!({"reason": "enough"})).await;
    let renamed = admin.ok(&format!("PATCH {path}"), json!({"name": "renamed"})).await;
    let shown = read_loop(&admin, text(&renamed["id"])).await;
    assert_eq!(
        pick(&shown, "key action.skill action.resolvedSkill.kind action.effort project.repoUrl"),
        json!(["first-name", "follow-instructions", "bundled", "max", ""])
    );
    assert_eq!(pick(&shown, "status pausedReason.code pausedReason.message"), json!(["paused", "stopped", "enough"]));
    assert_eq!(
        pick(&shown, "triggers.0.on triggers.1.on triggers.2.on nextRunAt runCount"),
        json!([["rondo:every"], ["rondo:at"], ["rondo:api"], null, 1])
    );
}

async fn a_loop_is_listed_changed_paused_and_archived(app: TestApp) {
    let admin = server(app).await;
    let mut ids = Vec::new();
    for key in ["a", "b", "c"] {
        ids.push(create_loop(&admin, json!({"key": key, "action": {"skill": "changelog"}})).await);
    }
    let first = admin.get(&format!("{LOOPS}?page%5Bsize%5D=2&filter[projectId]=1")).await;
    let second = admin.get(path_of(&first["links"]["next"])).await;
    assert_eq!(pick(&first, "meta.count data.0.id data.1.id"), json!([2, ids[2], ids[1]]));
    assert_eq!(pick(&second, "meta.count data.0.id links.next"), json!([1, ids[0], null]));

    let id = &ids[0];
    admin.ok(&format!("PATCH /experimental/schedules/{id}"), json!({"instructions": "Be brief."})).await;
    let change = json!({"label": "A", "action": {"model": "claude-opus-5-5", "snapshotFamily": "dev"}});
    let changed = attributes(&admin, &format!("PATCH {LOOPS}/{id}"), change).await;
    assert_eq!(
        pick(&changed, "label action.instructions action.model action.snapshotFamily"),
        json!(["A", "Be brief.", "claude-opus-5-5", "dev"])
    );
    for (command, status) in [("pause", "paused"), ("resume", "active")] {
        let shown = attributes(&admin, &format!("POST {LOOPS}/{id}/{command}"), json!({})).await;
        assert_eq!(pick(&shown, "status pausedReason"), json!([status, null]));
    }

    assert_eq!(admin.status(&format!("DELETE {LOOPS}/{id}")).await, 204);
    assert!(read_loop(&admin, id).await["archivedAt"].is_string());
    assert_eq!(admin.get(LOOPS).await["meta"]["count"], 2);
}

async fn a_ready_made_loop_remembers_its_template(app: TestApp) {
    let folder = tempfile::tempdir().unwrap();
    let repo = folder.path().canonicalize().unwrap();
    // This is the least that git takes for a repository.
    [".git/objects", ".git/refs"].into_iter().for_each(|folder| std::fs::create_dir_all(repo.join(folder)).unwrap());
    std::fs::write(repo.join(".git/HEAD"), "ref: refs/heads/main\n").unwrap();
    let admin = server_allowing(app, Repo::Folder(repo.clone())).await;
    let ours = admin.ok("POST /v1/loops", json!({"from_template": "changelog", "repos": repo, "deliver": null})).await;
    let theirs = create_loop(&admin, json!({"readyMadeLoop": "conformance", "repoUrl": repo})).await;
    assert_eq!(read_loop(&admin, text(&ours["id"])).await["readyMadeLoop"], "changelog");
    assert_eq!(read_loop(&admin, &theirs).await["readyMadeLoop"], "conformance");
    assert_eq!(admin.get("/v1/templates").await["templates"].as_array().unwrap().len(), 8);
}

async fn bad_input_has_their_shape_names_the_field_and_stores_nothing(app: TestApp) {
    let admin = server(app).await;
    let forbidden = tempfile::tempdir().unwrap();
    let with = |fields: Value| merged(json!({"key": "k", "instructions": "Do it."}), fields);
    let action = |fields: Value| with(json!({"action": fields}));
    let trigger = |fields: Value| with(json!({"triggers": [fields]}));
    let bodies = [
        (json!({}), "Bad Request key: it is missing"),
        (action(json!({"timeout": "soon"})), "Bad Request action.timeout: "),
        (action(json!({"efort": "low"})), "Bad Request action.efort: unknown key; did you mean `effort`?"),
        (action(json!({"concurrency": {"debounce": "1h"}})), "Bad Request action.concurrency.debounce: "),
        (action(json!({"skill": "file:../out"})), "Bad Request action.skill: "),
        (trigger(json!({"name": "t", "cron": "0 0 30 2 *"})), "Bad Request triggers[0].cron: "),
        (trigger(json!({"name": "t", "on": ["github:issues.opened", "github:push"]})), "Bad Request triggers[0].on: "),
        (with(json!({"repoUrl": forbidden.path()})), "Bad Request repoUrl: "),
        (json!({"key": "k", "projectId": "2"}), "Forbidden "),
    ];
    for (body, start) in bodies {
        let said = refusal(&admin, &format!("POST {LOOPS}"), body).await;
        assert!(said.starts_with(start), "{said}");
    }
    let reads = [
        ("/unknown", "Not Found"),
        ("/a/b/c", "Not Found"),
        ("?page[size]=0", "Bad Request page[size]"),
        ("?filter[status]=x", "Bad Request"),
    ];
    for (rest, start) in reads {
        let said = refusal(&admin, &format!("GET {LOOPS}{rest}"), json!({})).await;
        assert!(said.starts_with(start), "{rest}: {said}");
    }
    assert_eq!(admin.get(LOOPS).await["data"], json!([]));
}

async fn an_environment_is_set_by_its_id_and_one_that_is_missing_is_removed_only_on_purpose(app: TestApp) {
    let admin = server(app).await;
    let new = json!({"workspaceName": "default", "name": "ci", "envFile": "A=1"});
    let environment = admin.ok(&format!("POST {ENVIRONMENTS}"), new).await["data"]["id"].take();
    let action = json!({"skill": "changelog", "environment": {"id": environment}});
    let triggers = json!([{"name": "t", "cron": "0 0 1 1 *"}]);
    let id = create_loop(&admin, json!({"key": "a", "action": action, "triggers": triggers})).await;
    let edit = format!("PATCH {LOOPS}/{id}");
    let native = async || admin.get(&format!("/v1/loops/{id}")).await;
    assert_eq!(native().await["environment"], "ci");
    let said = refusal(&admin, &edit, json!({"action": {"environment": {"id": "none"}}})).await;
    assert!(said.contains("not one of the project's"), "{said}");

    admin.ok(&edit, json!({"action": {"environment": "missing"}})).await;
    admin.ok(&edit, json!({"action": read_loop(&admin, &id).await["action"]})).await;
    assert_eq!(native().await["environment"], "missing");
    admin.ok(&edit, json!({"action": {"environment": null}, "triggers": null})).await;
    assert_eq!(pick(&native().await, "environment triggers.0"), json!([null, null]));

    for (fields, words) in [(json!({"projectId": 2}), "only the project"), (json!({"repoUrl": []}), "repoUrl")] {
        let body = merged(json!({"key": "b", "action": {"skill": "changelog"}}), fields);
        let said = refusal(&admin, &format!("POST {LOOPS}"), body).await;
        assert!(said.contains(words), "{said}");
    }
}

async fn an_environments_values_are_replaced_whole_and_never_shown(app: TestApp) {
    let admin = server(app).await;
    let create = format!("POST {ENVIRONMENTS}");
    let new = json!({
        "workspaceName": "default", "name": "ci", "entries": {"TOKEN": "made-up-value-1234"},
        "metadata": {"description": "For CI"},
    });
    let made = admin.ok(&create, new.clone()).await;
    let path = path_of(&made["links"]["self"]);
    assert!(refusal(&admin, &create, new).await.starts_with("Conflict"));
    assert!(!admin.get(ENVIRONMENTS).await.to_string().contains("made-up-value"));

    let native = merged(admin.get("/v1/environments/ci").await, json!({"setup": "true"}));
    assert_eq!(admin.ok("PUT /v1/environments/ci", native).await["secret_variable_names"], json!(["TOKEN"]));
    let replaced = attributes(&admin, &format!("PUT {path}"), json!({"envFile": "A=1\nB=2"})).await;
    assert_eq!(pick(&replaced, "keyNames metadata.description"), json!([["A", "B"], "For CI"]));
    assert_eq!(admin.get("/v1/environments/ci").await["setup"], "true");
    assert_eq!(admin.status(&format!("DELETE {path}")).await, 204);
    assert_eq!(admin.status(&format!("GET {path}")).await, 404);
}
