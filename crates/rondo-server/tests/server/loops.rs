//! Making, firing and listing loops through Rondo's own API.

use rondo_app::Repo;
use rondo_core::outcome::Reason;
use rondo_testkit::{TestApp, on_both, wait_until_async};
use serde_json::json;

use crate::client::{IdlePort, merged, pick, server, server_allowing, text};

on_both!(
    a_refusal_names_the_field_and_stores_nothing,
    a_trigger_or_a_notice_that_could_never_work_is_refused_when_the_loop_is_saved,
    each_changed_definition_is_kept_as_a_revision,
    lists_are_paged_newest_first,
    a_rehearsal_replays_the_clock_and_names_bad_input,
    a_stop_answers_only_once_the_loops_runs_have_ended,
);

async fn a_refusal_names_the_field_and_stores_nothing(app: TestApp) {
    let folder = tempfile::tempdir().unwrap();
    let top = folder.path().canonicalize().unwrap();
    for name in ["allowed", "other"] {
        std::fs::create_dir(top.join(name)).unwrap();
    }
    let admin = server_allowing(app, Repo::Folder(top.join("allowed"))).await;
    let cases = [
        ("cheks", json!({"cheks": []})),
        ("repos", json!({"repos": [top.join("allowed/../other")]})),
        ("role", json!({"role": "nobody"})),
        ("triggers[0]", json!({"triggers": [{"at": "2001-01-01"}]})),
        ("triggers", json!({"triggers": [{"on": "github:push"}]})),
        ("deliver", json!({"deliver": "pull_request"})),
        ("limits.run.usd", json!({"model": "unknown", "limits": {"run": {"usd": 1}}})),
        ("visibility", json!({"visibility": "all"})),
    ];
    for (field, keys) in cases {
        let reply = admin.call("POST /v1/loops", merged(keys, json!({"name": "n", "command": "true"}))).await;
        assert_eq!((reply.status, pick(&reply.body, "code field")), (422, json!(["invalid", field])), "{reply:?}");
    }
    let sender = admin.with_header("content-type", "application/json");
    for (body, status) in
        [("{".to_owned(), 400), ("[".repeat(1000), 400), (json!("x".repeat(2 << 20)).to_string(), 413)]
    {
        assert_eq!(sender.send("POST /v1/loops", &body).await.status, status);
    }
    assert_eq!(admin.get("/v1/loops").await, json!({"loops": [], "has_more": false}));
}

async fn a_trigger_or_a_notice_that_could_never_work_is_refused_when_the_loop_is_saved(app: TestApp) {
    let admin = server(app).await;
    let forge = IdlePort::new();
    let connection = json!({"type": "github", "url": forge.url, "token": "made-up", "repos": "acme/*"});
    admin.ok("PUT /v1/connections/forge", connection).await;
    let on = |name: &str, repo: &str| json!({"triggers": {"on": name}, "repos": format!("{}/{repo}", forge.url)});
    let cases = [
        (on("github:issues.labelled", "acme/app"), "did you mean `labeled`?"),
        (on("github:issue", "acme/app"), "did you mean `issues`?"),
        (on("github:issues", "acme/app"), "write github:issues.* for all"),
        (on("github:release.published", "acme/app"), "only a webhook tells of"),
        (on("github:push", "other/app"), "none of the loop's repositories has a github connection"),
        (on("gitea:push", "acme/app"), "none of the loop's repositories has a gitea connection"),
        (on("linear:issue.create", "acme/app"), "did you mean `Issue`?"),
        (on("linear:Issue.create", "acme/app"), "no Linear connection"),
        (on("source:alerts.*", "acme/app"), "no source `alerts`"),
        (json!({"triggers": {"on": "custom:a", "when": {"event.a": {"is": 1}}}}), "unknown key"),
        (json!({"notify": "slack:#ci"}), "no connection for slack:#ci"),
        (json!({"deliver": {"watch_ci": true}}), "applies only to pull requests"),
        (json!({"repos": {"repo": "https://example.com/a", "workdir": "../b"}}), "not inside the repository"),
    ];
    for (keys, words) in cases {
        let reply = admin.call("POST /v1/loops", merged(keys, json!({"name": "n", "command": "true"}))).await;
        assert!(reply.status == 422 && text(&reply.body["message"]).contains(words), "{words}: {reply:?}");
    }
    assert_eq!(admin.call("POST /v1/events", json!({"name": "github:push"})).await.status, 422);
}

async fn each_changed_definition_is_kept_as_a_revision(app: TestApp) {
    let admin = server(app).await;
    let path = admin.create_loop("n", json!({"command": "one"})).await;
    for _ in 0..2 {
        admin.ok(&format!("PATCH {path}"), json!({"command": "two"})).await;
    }
    let revisions = admin.get(&format!("{path}/revisions")).await["revisions"].take();
    let seen = revisions.as_array().unwrap().iter().map(|revision| pick(revision, "revision definition.command"));
    assert_eq!(seen.collect::<Vec<_>>(), [json!([2, "two"]), json!([1, "one"])]);
}

async fn lists_are_paged_newest_first(app: TestApp) {
    let admin = server(app).await;
    let oldest = admin.create_loop("a", json!({})).await;
    for name in ["b", "c"] {
        admin.create_loop(name, json!({})).await;
    }
    let first = admin.get("/v1/loops?limit=2").await;
    assert_eq!(pick(&first, "has_more loops.0.name loops.1.name"), json!([true, "c", "b"]));
    let rest = admin.get(&format!("/v1/loops?limit=2&starting_after={}", text(&first["loops"][1]["id"]))).await;
    assert_eq!(rest, json!({"loops": [admin.get(&oldest).await], "has_more": false}));
}

async fn a_rehearsal_replays_the_clock_and_names_bad_input(app: TestApp) {
    let admin = server(app).await;
    admin.app.move_to("03T00:30");
    let rehearse = async |keys, since| {
        let definition = merged(json!({"name": "n", "command": "true", "triggers": {"cron": "0 * * * *"}}), keys);
        admin.call("POST /v1/rehearsals", json!({"definition": definition, "since": since})).await.body
    };
    let report = rehearse(json!({"model": "unpriced"}), "2d").await;
    assert_eq!(pick(&report, "proposed.started proposed.worst_case_usd"), json!([48, null]));
    let cases = [
        (json!({}), "30", "since"),
        (json!({}), "400d", "since"),
        (json!({"triggers": {"every": "1s"}}), "30d", "since"),
        (json!({"secrets": "MISSING"}), "1d", "secrets"),
    ];
    for (keys, since, field) in cases {
        assert_eq!(rehearse(keys, since).await["field"], field, "{since}");
    }
}

async fn a_stop_answers_only_once_the_loops_runs_have_ended(app: TestApp) {
    let admin = server(app).await;
    let app = &admin.app;
    let path = admin.create_loop("n", json!({})).await;
    let running = admin.fire(&path).await;
    admin.fire(&path).await;
    let end_when_halted = async {
        wait_until_async("the run is halted", async || app.running().await, |runs| runs[0].1.is_some()).await;
        app.move_to("01T00:00:05");
        app.finish(running, Reason::Cancelled).await;
    };
    let line = format!("POST {path}/stop");
    let (receipt, ()) = tokio::join!(admin.ok(&line, json!({})), end_when_halted);
    assert_eq!(
        pick(&receipt, "confirmed queued_runs_cancelled requested_at stopped_at"),
        json!([true, 1, "2027-01-01T00:00:00Z", "2027-01-01T00:00:05Z"])
    );
}
