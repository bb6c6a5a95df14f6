//! Notices, through each channel.

use std::{
    net::TcpListener,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{Json, http::StatusCode, response::IntoResponse};
use serde_json::json;

use crate::support::{
    mail::Mail,
    model::Model,
    packages::{self, succeed},
    patience,
    server::Server,
};

const SECRET: &str = "whsec_bWFkZS11cC1zaWduaW5nLXNlY3JldA==";
const HOSTILE: &str =
    r"printf '<!channel> <https://example.com|click> *bold* <b>\r\nBcc: other@example.com\n.\n\033[31m'";

#[test]
fn an_agents_text_stays_text_in_every_channel() {
    let server = Server::new();
    let mail = Mail::start();
    let services = Model::new(|_| Json(json!({"ok": true})).into_response());
    for (name, keys) in [
        ("slack", json!({"type": "slack", "url": services.url, "token": "xoxb-made-up"})),
        ("push", json!({"type": "ntfy", "url": format!("{}/ntfy", services.url)})),
        ("hook", json!({"type": "webhook", "url": format!("{}/hook/hidden", services.url), "secret": SECRET})),
        ("mail", mail.connection()),
    ] {
        server.rondo(&[
            "connections",
            "save",
            name,
            server.project.write("keys.yaml", keys.to_string()).to_str().unwrap(),
        ]);
    }
    let listed = server.get("/v1/connections").to_string();
    assert!(["xoxb", "whsec", "hidden", "made-up-password"].iter().all(|secret| !listed.contains(secret)), "{listed}");

    let notify = json!(["slack:#ci", "ntfy:loops", "webhook:hook", "email:owner@example.com", {"to": "ntfy:never", "on": "failed"}]);
    let run = server.run(json!({"command": HOSTILE, "notify": notify}));
    let all_sent = |notice: &serde_json::Value| notice["messages"].to_string().matches("\"sent\"").count() == 4;
    let notice = server.patience.wait_until(
        "every message is sent",
        || server.get("/v1/notices")["notices"][0].take(),
        all_sent,
    );
    let last_to = |path: &str| services.calls().into_iter().rfind(|request| request.path == path).unwrap();

    let slack = last_to("/chat.postMessage");
    assert!(slack.body["text"].as_str().unwrap().contains("&lt;!channel&gt; &lt;https://example.com|click&gt;"));
    assert_eq!(
        (slack.key(), &slack.body["channel"], &slack.body["mrkdwn"]),
        ("xoxb-made-up", &json!("#ci"), &json!(false))
    );
    assert_eq!((&last_to("/ntfy/").body["topic"], notice["messages"].as_array().unwrap().len()), (&json!("loops"), 4));
    let letter = mail.message("loop-0 has an unverified result");
    assert!(
        letter["Bcc"] == json!([])
            && letter["HTML"] == ""
            && letter["Text"].as_str().unwrap().contains(run["id"].as_str().unwrap())
    );

    let hook = last_to("/hook/hidden");
    let headers: serde_json::Value =
        hook.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect();
    let script = "const [, secret, body, headers] = process.argv; \
                  console.log(new (require('standardwebhooks').Webhook)(secret).verify(body, JSON.parse(headers)).type)";
    let mut node = Command::new("node");
    node.args(["-e", script, SECRET, &hook.body.to_string(), &headers.to_string()])
        .current_dir(packages::npm("standardwebhooks@1.4.2"));
    assert_eq!(succeed(&mut node), "loop.unverified\n");
}

#[test]
fn a_message_outlives_an_outage_and_a_kill_and_one_that_is_refused_reaches_the_inbox() {
    let is_up = Arc::new(AtomicBool::new(false));
    let seen = is_up.clone();
    let services = Model::new(move |request| match request.path.as_str() {
        "/chat.postMessage" => Json(json!({"ok": false, "error": "channel_not_found"})).into_response(),
        _ if seen.load(Ordering::Relaxed) => StatusCode::NO_CONTENT.into_response(),
        _ => StatusCode::BAD_GATEWAY.into_response(),
    });
    let mut server = Server::new();
    server.ok("PUT /v1/connections/hook", json!({"type": "webhook", "url": services.url, "secret": SECRET}));
    server.ok("PUT /v1/connections/slack", json!({"type": "slack", "url": services.url, "token": "xoxb-made-up"}));
    let notify = json!(["webhook:hook", "slack:#gone"]);
    assert_eq!(server.run(json!({"command": "true", "checks": "true", "notify": notify}))["outcome"], "nothing_to_do");
    server.run(json!({"command": "true", "notify": notify}));

    let until_states = |server: &Server, expected: [&str; 2]| {
        let messages = || server.get("/v1/notices")["notices"][0]["messages"].take();
        patience::BACKOFF.wait_until(
            &format!("the messages have been tried and are {expected:?}"),
            messages,
            |messages| (0..2).all(|index| messages[index]["state"] == expected[index] && messages[index]["tries"] != 0),
        );
    };
    until_states(&server, ["pending", "failed"]);
    server.kill();
    is_up.store(true, Ordering::Relaxed);
    server.restart();
    until_states(&server, ["sent", "failed"]);
    let mut ids: Vec<_> =
        services.calls().iter().filter_map(|request| request.headers.get("webhook-id").cloned()).collect();
    ids.dedup();
    assert_eq!((ids.len(), server.rondo(&["inbox", "--read"]).as_array().unwrap().len()), (1, 1));
    assert_eq!(server.rondo(&["inbox"]), json!([]));
}

#[test]
fn destinations_that_hang_hold_up_no_other() {
    let server = Server::new();
    // A listener that never accepts leaves each request unanswered.
    let hung = TcpListener::bind("127.0.0.1:0").unwrap();
    let healthy = Model::new(|_| StatusCode::OK.into_response());
    let urls = vec![format!("http://{}", hung.local_addr().unwrap()); 19].into_iter().chain([healthy.url.clone()]);
    let mut notify = Vec::new();
    for (index, url) in urls.enumerate() {
        server
            .ok(&format!("PUT /v1/connections/hook-{index}"), json!({"type": "webhook", "url": url, "secret": SECRET}));
        notify.push(format!("webhook:hook-{index}"));
    }
    server.run(json!({"command": "echo Done.", "notify": notify}));
    let messages = || server.get("/v1/notices")["notices"][0]["messages"].take();
    let messages =
        server.patience.wait_until("one message is sent", messages, |all| all.to_string().contains("\"sent\""));
    assert!(messages.as_array().unwrap().iter().all(|message| message["error"].is_null()), "{messages}");
}
