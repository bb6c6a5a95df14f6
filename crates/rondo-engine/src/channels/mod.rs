//! Sends a notice through a connection. Whatever an agent wrote stays plain text in each.

mod email;
mod web;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    definition::{Connection, Destination},
    notices::Notice,
    text,
};
use rondo_gateway::Gateway;
use rondo_store::{Due, Saved, Unsent};
use serde_json::json;

use self::web::Web;
use crate::Engine;

pub(crate) async fn send(
    gateway: &Gateway,
    Saved { connection, is_operators, .. }: &Saved,
    message: &Due,
    now: Timestamp,
) -> Result<(), Unsent> {
    let Due { id, to, notice, .. } = message;
    let web = Web { gateway, is_operators: *is_operators, now };
    match (connection, to) {
        (Connection::Slack { url, token }, Destination::Slack(channel)) => {
            // With these three escaped, no text is a mention or a link.
            let text = format!("{}\n{}", notice.title, body(notice))
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;");
            let post = json!({"channel": channel, "text": text, "mrkdwn": false, "parse": "none", "link_names": false,
                              "unfurl_links": false, "unfurl_media": false});
            web.slack(url, token, "chat.postMessage", &post).await
        }
        (Connection::Ntfy { url, token }, Destination::Ntfy(topic)) => {
            let priority = if notice.topic.needs_a_person() { 4 } else { 3 };
            let push = json!({"topic": topic, "title": notice.title, "message": body(notice), "priority": priority});
            web.ntfy(url, token.as_deref(), &push).await
        }
        (Connection::Webhook { url, key }, Destination::Webhook(_)) => {
            let event =
                json!({"type": format!("loop.{}", notice.topic), "timestamp": notice.created_at, "data": notice});
            web.webhook(url, key, &id.to_string(), &event).await
        }
        (Connection::Email(smtp), Destination::Email(address)) => {
            let letter = email::Letter { id: id.to_string(), to: address, subject: &notice.title, body: body(notice) };
            email::send(smtp, *is_operators || gateway.opens(&smtp.host, smtp.port), letter).await
        }
        _ => Err(Unsent::ForGood(format!("the connection cannot send to {to}"))),
    }
}

/// Shows that the service answers and takes the credentials. Only a webhook is sent anything that someone would see.
pub(crate) async fn test(
    engine: &Engine,
    Saved { name, connection, is_operators }: Saved,
    now: Timestamp,
) -> Result<(), Unsent> {
    let web = Web { gateway: &engine.gateway, is_operators, now };
    let gateway = &engine.gateway;
    match &connection {
        Connection::Forge(forge) => engine
            .reach_by(&Saved { name, connection: forge.clone(), is_operators }, "")
            .api
            .test()
            .await
            .map_err(for_now),
        Connection::Linear(linear) => {
            engine.tracker_by(Saved { name, connection: linear.clone(), is_operators }).test().await.map_err(for_now)
        }
        Connection::Slack { url, token } => web.slack(url, token, "auth.test", &json!({})).await,
        Connection::Ntfy { url, token } => web.ntfy_account(url, token.as_deref()).await,
        Connection::Webhook { url, key } => {
            let event = json!({"type": "connection.test", "timestamp": now, "data": {}});
            web.webhook(url, key, &uuid::Uuid::now_v7().to_string(), &event).await
        }
        Connection::Email(smtp) => email::test(smtp, is_operators || gateway.opens(&smtp.host, smtp.port)).await,
    }
}

fn body(notice: &Notice) -> String {
    match notice.run_id {
        Some(run) => format!("{}\n\nrondo logs {run}", notice.text),
        None => format!("{}\n\nrondo show {}", notice.text, notice.loop_id),
    }
}

fn for_now(error: impl Into<anyhow::Error>) -> Unsent {
    Unsent::ForNow { cause: text::one_line(&format!("{:#}", error.into()), 500), wait: SignedDuration::ZERO }
}
