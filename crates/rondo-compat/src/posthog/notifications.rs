//! Translates PostHog's three notification channels. Each is the loop's first listener of its kind, and push is the
//! inbox.

use rondo_core::{
    definition::{Definition, Destination, Listener},
    identity::access::Denied,
    notices::Topic::{self, *},
};
use serde_json::{Value, json};

use crate::json::{items, null_if_empty, object, str_of};

pub(super) const EVENTS: [&str; 6] =
    ["run_completed", "run_failed", "pr_created", "pr_merged", "pr_closed", "needs_attention"];
/// The topics that each of `EVENTS` stands for. A listener counts as hearing an event if it hears its first topic.
const TOPICS: [&[Topic]; 6] = [
    &[Verified, Unverified, NothingToDo],
    &[Failed, Stopped],
    &[PullRequestOpened],
    &[PullRequestMerged],
    &[PullRequestClosed],
    &[Attention, NeedsInput, NeedsApproval, Paused, OverBudget, KeyRejected, Overdue],
];
const CHANNELS: [&str; 3] = ["push", "email", "slack"];

/// Shows the three channels. `stored` has them as they were last sent, with what no listener can hold.
pub(super) fn describe(definition: &Definition, stored: &Value) -> Value {
    let channel = |name: &'static str| {
        let mut params = Value::from(object(&stored[name]["params"]));
        let stored = &stored[name];
        let Some(listener) = definition.notify.iter().find(|listener| channel_of(&listener.to) == name) else {
            let is_idle = stored["enabled"] == true && items(&stored["events"]).is_empty();
            return (name, json!({"enabled": is_idle, "events": items(&stored["events"]), "params": params}));
        };
        let heard = EVENTS.iter().zip(TOPICS).filter(|(_, topics)| listener.hears(topics[0]));
        let mut events: Vec<&str> = heard.map(|(event, _)| *event).collect();
        events.sort_by_key(|event| items(&stored["events"]).iter().position(|sent| sent == event));
        match &listener.to {
            Destination::Slack(channel) if slack_channel(&params) != channel => {
                params["channel"] = channel.as_str().into()
            }
            Destination::Email(address) if stored.is_null() || params["email"].is_string() => {
                params["email"] = address.as_str().into()
            }
            _ => {}
        }
        (name, json!({"enabled": true, "events": events, "params": params}))
    };
    CHANNELS.into_iter().map(channel).collect()
}

/// Gives the loop's `notify` after a change from the `current` channels to the `wanted` ones. `listeners` has the
/// entries of `notify` as they are written, and `before` has them parsed. Email goes to `owner` unless an address is
/// known.
pub(super) fn notify(
    wanted: &Value,
    current: &Value,
    mut listeners: Vec<Value>,
    before: &[Listener],
    owner: &str,
) -> Result<Value, Denied> {
    for name in CHANNELS.into_iter().filter(|name| wanted[name] != current[name]) {
        let destination =
            |listener: &Value| str_of(listener.get("to").unwrap_or(listener)).trim().parse::<Destination>().ok();
        let index =
            listeners.iter().position(|listener| destination(listener).is_some_and(|to| channel_of(&to) == name));
        let earlier = index.map(|index| listeners.remove(index));
        let Value::Object(channel) = &wanted[name] else { continue };
        let listener = before.iter().find(|listener| channel_of(&listener.to) == name);
        let has = |settings: &Value, event: &str| items(&settings["events"]).contains(&json!(event));
        if channel["enabled"] != true || items(&channel["events"]).is_empty() {
            continue;
        }
        // An event that stays as it was keeps just the topics that it had.
        let heard = |topic: &Topic| listener.is_some_and(|listener| listener.hears(*topic));
        let mut topics = Vec::new();
        for (event, event_topics) in EVENTS.into_iter().zip(TOPICS) {
            let is_wanted = has(&wanted[name], event);
            let stays = listener.is_some() && is_wanted == has(&current[name], event);
            topics.extend(event_topics.iter().copied().filter(|topic| if stays { heard(topic) } else { is_wanted }));
        }
        topics.extend(Some(Completed).filter(heard));
        let to = match (name, channel["params"]["email"].as_str()) {
            ("push", _) => "inbox".to_owned(),
            ("slack", _) => format!("slack:{}", slack_channel(&channel["params"])),
            (_, Some(address)) => format!("email:{address}"),
            (_, None) => earlier.as_ref().and_then(destination).map_or(format!("email:{owner}"), String::from),
        };
        let unaddressed = |_| {
            let param = if name == "slack" { "channel" } else { "email" };
            Denied::invalid(
                "notify",
                format!("it is not known where {name} should go"),
                format!("give `{name}.params.{param}`"),
            )
        };
        listeners.insert(
            index.unwrap_or(listeners.len()),
            json!({"to": to.parse::<Destination>().map_err(unaddressed)?, "on": topics}),
        );
    }
    Ok(null_if_empty(listeners))
}

/// Names the channel that a destination belongs to. The name is empty if PostHog has no such channel.
fn channel_of(destination: &Destination) -> &'static str {
    match destination {
        Destination::Inbox => "push",
        Destination::Email(_) => "email",
        Destination::Slack(_) => "slack",
        Destination::Ntfy(_) | Destination::Webhook(_) => "",
    }
}

/// Gives the Slack channel of the parameters. PostHog's own picker writes it as `ID|#name`.
fn slack_channel(params: &Value) -> &str {
    str_of(&params["channel"]).split('|').next().unwrap_or_default().trim()
}
