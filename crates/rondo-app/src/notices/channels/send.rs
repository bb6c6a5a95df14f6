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
    ntfy::Ntfy,
    slack::Slack,
    targets,
    unsent::{Unsent, for_now},
    web::Web,
};
use crate::{
    App, Result,
    resources::{
        connections::{self, Saved},
        linear, rights,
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
            let text = format!("{}\n{body}", notice.title);
            Slack { web: &web, url, token }.post(channel, &text).await
        }
        (Connection::Ntfy { url, token }, Destination::Ntfy(topic)) => {
            let priority = if notice.topic.needs_a_person() { 4 } else { 3 };
            let push = json!({"topic": topic, "title": notice.title, "message": body, "priority": priority});
            Ntfy { web: &web, url, token: token.as_deref() }.publish(&push).await
        }
        (Connection::Webhook { url, key }, Destination::Webhook(_)) => {
            let mut event =
                json!({"type": format!("loop.{}", notice.topic), "timestamp": notice.created_at, "data": notice});
            event["data"]["url"] = link.into();
            web.webhook(url, key, &id.to_string(), &event).await
        }
        (Connection::Email(smtp), Destination::Email(address)) => {
            let letter = email::Letter { id: id.to_string(), to: address, subject: &notice.title, body };
            email::send(app, smtp, is_operators, letter).await
        }
        _ => Err(Unsent::ForGood(format!("the connection cannot send to {to}"))),
    }
}

/// Finds out whether a connection's service answers and takes its credentials, and gives what is wrong if anything is.
/// Only a webhook is sent something that a person would see.
pub(crate) async fn test_connection(app: &App, caller: &Caller, name: &str) -> Result<Option<String>> {
    caller.needs(KeyScope::Admin)?;
    let saved = connections::named(app, caller.project, name).await?.ok_or(Denied::NotFound("connection"))?;
    let Saved { name, connection, is_operators } = saved;
    let web = Web { allowed: &app.allowed, is_operators, now: app.now() };
    let tested = match connection {
        Connection::Forge(connection) => {
            rights::test_connection(app, caller, &Saved { name, connection, is_operators }).await.map_err(for_now)
        }
        Connection::Linear(connection) => {
            let saved = Saved { name, connection, is_operators };
            linear::tracker_for(app, caller.project, saved).test().await.map_err(for_now)
        }
        Connection::Slack { url, token } => {
            let channels = targets::of_connection(app, caller, &name).await?;
            Slack { web: &web, url: &url, token: &token }.test(&channels).await
        }
        Connection::Ntfy { url, token } => {
            let topics = targets::of_connection(app, caller, &name).await?;
            Ntfy { web: &web, url: &url, token: token.as_deref() }.test(&topics).await
        }
        Connection::Webhook { url, key } => {
            let event = json!({"type": "connection.test", "timestamp": web.now, "data": {}});
            web.webhook(&url, &key, &Uuid::now_v7().to_string(), &event).await
        }
        Connection::Email(smtp) => email::test(app, &smtp, is_operators).await,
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
