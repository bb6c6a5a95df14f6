//! Sends a notice through a connection. Whatever an agent wrote stays plain text in each channel.

use rondo_core::{
    definition::{Connection, Destination},
    identity::access::{Caller, Denied, KeyScope},
    notices::{Notice, Topic},
};
use rondo_store::delivery::outbox::DueMessage;
use serde_json::json;
use uuid::Uuid;

use super::{
    email,
    unsent::{Unsent, for_now},
    web::Web,
};
use crate::{
    App, Result,
    resources::{
        connections::{self, Saved},
        forges::{self, ForgeClient},
    },
};

pub(crate) async fn send(
    app: &App,
    DueMessage { id, home, destination: to, notice, .. }: &DueMessage,
) -> Result<(), Unsent> {
    let found = connections::for_destination(app, home.project(), to).await.map_err(for_now)?;
    let Saved { connection, is_operators, .. } = found.map_err(for_now)?;
    let web = Web { allowed: &app.allowed, is_operators, now: app.now() };
    let page = notice.run_id.map_or(format!("loops/{}", notice.loop_id), |run| format!("runs/{run}"));
    let origin = app.settings.public_url.as_ref().or(app.settings.local_url.as_ref());
    let link = origin.map(|origin| format!("{origin}/{page}"));
    let body = body(notice, link.as_deref());
    match (&connection, to) {
        (Connection::Slack { url, token }, Destination::Slack(channel)) => {
            // With these three characters escaped, no text is a mention or a link.
            let text =
                format!("{}\n{}", notice.title, body).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            let post = json!({"channel": channel, "text": text, "mrkdwn": false, "parse": "none", "link_names": false,
                "unfurl_links": false, "unfurl_media": false});
            web.slack(url, token, "chat.postMessage", &post).await
        }
        (Connection::Ntfy { url, token }, Destination::Ntfy(topic)) => {
            let priority = if notice.topic.needs_a_person() { 4 } else { 3 };
            let push = json!({"topic": topic, "title": notice.title, "message": body, "priority": priority});
            web.ntfy(url, token.as_deref(), &push).await
        }
        (Connection::Webhook { url, key }, Destination::Webhook(_)) => {
            let mut event =
                json!({"type": format!("loop.{}", notice.topic), "timestamp": notice.created_at, "data": notice});
            event["data"]["url"] = link.into();
            web.webhook(url, key, &id.to_string(), &event).await
        }
        (Connection::Email(smtp), Destination::Email(address)) => {
            let letter = email::Letter { id: id.to_string(), to: address, subject: &notice.title, body };
            email::send(smtp, is_operators || app.allowed.has_host(&smtp.host, smtp.port), letter).await
        }
        _ => Err(Unsent::ForGood(format!("the connection cannot send to {to}"))),
    }
}

/// Finds out whether a connection's service answers and takes its credentials, and gives what is wrong if anything is.
/// Only a webhook is sent something that a person would see.
pub async fn test_connection(app: &App, caller: &Caller, name: &str) -> Result<Option<String>> {
    caller.needs(KeyScope::Admin)?;
    let saved = connections::named(app, caller.project, name).await?.ok_or(Denied::NotFound("connection"))?;
    let Saved { name, connection, is_operators } = saved;
    let web = Web { allowed: &app.allowed, is_operators, now: app.now() };
    let tested = match connection {
        Connection::Forge(connection) => {
            ForgeClient::new(app, &Saved { name, connection, is_operators }, "").api.test().await.map_err(for_now)
        }
        Connection::Linear(connection) => {
            forges::tracker_for(app, Saved { name, connection, is_operators }).test().await.map_err(for_now)
        }
        Connection::Slack { url, token } => web.slack(&url, &token, "auth.test", &json!({})).await,
        Connection::Ntfy { url, token } => web.ntfy_account(&url, token.as_deref()).await,
        Connection::Webhook { url, key } => {
            let event = json!({"type": "connection.test", "timestamp": web.now, "data": {}});
            web.webhook(&url, &key, &Uuid::now_v7().to_string(), &event).await
        }
        Connection::Email(smtp) => {
            email::test(&smtp, is_operators || app.allowed.has_host(&smtp.host, smtp.port)).await
        }
    };
    Ok(tested.err().map(|(Unsent::ForNow { cause, .. } | Unsent::ForGood(cause))| cause))
}

/// Gives a notice's text, with the commands that lead on from it and the link to its page.
fn body(notice: &Notice, link: Option<&str>) -> String {
    let commands = match (notice.run_id, notice.topic) {
        (Some(run), Topic::NeedsInput) => format!("To answer: rondo reply {run} \"…\""),
        (Some(run), Topic::NeedsApproval) => format!("To see it and decide: rondo approve {run} --show"),
        (Some(run), _) => format!("rondo logs {run}"),
        (None, _) => format!("rondo show {}", notice.loop_id),
    };
    format!("{}\n\n{}{commands}", notice.text, link.map(|link| format!("{link}\n")).unwrap_or_default())
}
