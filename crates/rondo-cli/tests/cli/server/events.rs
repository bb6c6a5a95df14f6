//! Events that are posted or sent by webhook, from sources and from Linear.

use std::process::Command;

use axum::{Json, response::IntoResponse};
use serde_json::{Value, json};

use crate::support::{
    Project,
    connector::call,
    github::now,
    model::Model,
    packages::{self, succeed},
    server::Server,
    sign,
};

const SECRET: &str = "whsec_bWFkZS11cC1zaWduaW5nLXNlY3JldA==";

#[test]
fn joined_events_all_reach_the_run_and_a_miss_names_its_condition() {
    let server = Server::new();
    let loop_path = server.create(json!({
        "command": "grep -o 'mark-[0-9]' $RONDO_PROMPT | xargs; echo \"$RONDO_INPUT_job\"",
        "triggers": {"name": "red", "on": "custom:build.*", "when": {"event.branch": "main"}, "inputs": {"job": "job {{ event.job }}"}},
        "concurrency": {"debounce": "1h"},
    }));
    for (number, branch) in ["main", "main", "other", "main"].into_iter().enumerate() {
        let payload = json!({"branch": branch, "job": "`id`", "note": format!("mark-{number}")}).to_string();
        server.rondo(&["events", "send", "custom:build.failed", "--payload", &payload]);
    }
    assert_eq!(
        server.until_fires(&loop_path, 4),
        ["queued debounce", "joined debounce", "skipped filtered", "joined debounce"]
    );
    let miss = &server.rondo(&["why", "loop-0"])[1];
    assert_eq!([&miss["trigger"], &miss["detail"]], ["red", r#"event.branch is "other", and `when` wants "main""#]);
    server.ok(&format!("POST {loop_path}/drain"), json!({}));
    assert_eq!(server.until_runs(&loop_path, 1)[0]["summary"], "mark-0 mark-1 mark-3\njob `id`");
}

#[test]
fn a_source_is_proved_by_its_secret_and_its_webhook_starts_no_stopped_loop() {
    let mut server = Server::start(Project::new(), &["--public-url", "https://rondo.example.com/"]);
    let saved = server.ok("PUT /v1/sources/alerts", json!({"secret": SECRET}));
    assert_eq!(saved, json!({"name": "alerts", "webhook_url": "https://rondo.example.com/hooks/1/sources/alerts"}));
    let loop_path = server.create(json!({"command": "true", "triggers": {"on": "source:alerts.*"}}));
    let script = "console.log(new (require('standardwebhooks').Webhook)(process.argv[1]).sign('one', new Date(process.argv[2] * 1000), '{}'))";
    let send = |server: &Server, path: &str, seconds: i64, body: &'static str| {
        let mut node = Command::new("node");
        let signature = succeed(
            node.args(["-e", script, SECRET, &seconds.to_string()])
                .current_dir(packages::npm("standardwebhooks@1.4.2")),
        );
        let request = server
            .request(&format!("POST /hooks/{path}"))
            .header("webhook-id", "one")
            .header("webhook-timestamp", seconds);
        server.answer(request.header("webhook-signature", signature.trim()).body(body)).0
    };
    let second = now().as_second();
    for (path, seconds, body) in [
        ("1/sources/alerts", second, "{ }"),
        ("1/sources/alerts", second - 600, "{}"),
        ("1/sources/other", second, "{}"),
        ("2/sources/alerts", second, "{}"),
    ] {
        assert_eq!(send(&server, path, seconds, body), 401, "{path}");
    }
    assert_eq!(server.get("/v1/events")["events"], json!([]));
    assert_eq!([(); 2].map(|()| send(&server, "1/sources/alerts", second, "{}")), [202; 2]);
    server.until_runs(&loop_path, 1);

    server.ok(&format!("POST {loop_path}/stop"), json!({}));
    server.restart();
    assert_eq!(
        server.call(SECRET, "POST /hooks/1/sources/alerts/disk.full", json!({})).1["name"],
        "source:alerts.disk.full"
    );
    assert_eq!(server.until_fires(&loop_path, 2), ["started admitted", "refused ended"]);
}

#[test]
fn only_the_operators_connection_may_be_at_a_private_address() {
    let server = Server::new();
    let private = Model::new(|_| Json(json!({"ok": true})).into_response());
    let other = server.as_new_org("other");
    let connections = [
        json!({"type": "gitea", "url": private.url, "token": "made-up"}),
        json!({"type": "linear", "url": private.url, "token": "made-up"}),
        json!({"type": "webhook", "url": private.url, "secret": SECRET}),
        json!({"type": "email", "host": "127.0.0.1", "port": private.port(), "from": "rondo@example.com"}),
    ];
    for keys in connections {
        other.ok("PUT /v1/connections/near", keys);
        assert!(
            other.ok("POST /v1/connections/near/test", json!({}))["error"]
                .as_str()
                .unwrap()
                .contains("private address")
        );
    }
    assert_eq!(private.calls().len(), 0);
}

#[test]
fn a_label_in_linear_starts_a_run_whose_comment_does_not_start_another() {
    let answer = json!({"data": {"viewer": {"id": "me"}, "commentCreate": {"comment": {"url": "https://linear.example.com/c"}}}});
    let server = Server::new();
    let linear = Model::new(move |_| Json(answer.clone()).into_response());
    server.ok(
        "PUT /v1/connections/linear",
        json!({"type": "linear", "url": linear.url, "token": "lin_api_made_up", "secret": SECRET}),
    );
    assert_eq!(server.rondo(&["connections", "test", "linear"])["works"], true);
    let triggers =
        json!([{"on": "linear:Issue.update", "when": {"labelAdded": "agent"}}, {"on": "linear:Comment.create"}]);
    let command = call("rondo", "comment", json!({"body": "On it"}));
    let loop_path = server.create(json!({"command": command, "triggers": triggers, "deliver": {"allow": "comment"}}));
    let send = |secret: &str, age: i64, mut payload: Value| {
        payload["webhookTimestamp"] = ((now().as_second() - age) * 1000).into();
        let request = server
            .request("POST /hooks/1/connections/linear")
            .header("linear-signature", sign(secret, &payload.to_string()));
        server.answer(request.body(payload.to_string())).0
    };

    let issue =
        json!({"id": "i1", "identifier": "ENG-7", "title": "Mend it", "labels": [{"id": "l1", "name": "agent"}]});
    let labeled = json!({"type": "Issue", "action": "update", "data": issue, "updatedFrom": {"labelIds": []}});
    assert_eq!(
        [("another-made-up-secret", 0), (SECRET, 600), (SECRET, 0)].map(|(secret, age)| send(
            secret,
            age,
            labeled.clone()
        )),
        [401, 401, 200]
    );
    assert_eq!(server.until_runs(&loop_path, 1)[0]["deliveries"][0]["url"], "https://linear.example.com/c");
    let request = linear.calls().pop().unwrap();
    let input = &request.body["variables"]["input"];
    assert_eq!(
        (request.headers["authorization"].to_str().unwrap(), &input["issueId"], &input["body"]),
        ("lin_api_made_up", &json!("i1"), &json!("On it"))
    );

    for data in
        [json!({"id": input["id"], "issue": issue}), json!({"id": "c2", "issue": issue, "externalUserId": "e1"})]
    {
        send(SECRET, 0, json!({"type": "Comment", "action": "create", "data": data}));
    }
    assert_eq!(server.until_fires(&loop_path, 3), ["started admitted", "skipped own_write", "refused untrusted"]);
}

#[test]
fn half_an_emoji_does_not_lose_a_webhook() {
    let server = Server::new();
    server.ok("PUT /v1/sources/alerts", json!({"secret": SECRET}));
    let (status, event) = server.send(SECRET, "POST /hooks/1/sources/alerts", r#"{"text": "cut \ud83d"}"#.into());
    assert_eq!(status, 202, "{event}");
    assert_eq!(server.get(&format!("/v1/events/{}", event["id"].as_str().unwrap()))["payload"]["text"], "cut \u{fffd}");
}
