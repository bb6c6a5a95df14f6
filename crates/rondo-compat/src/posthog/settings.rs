//! Translates a loop's writable fields, apart from its triggers, to and from Rondo's keys.

use rondo_core::{
    catalog::Directory,
    definition::{Effort, Form, Listener, Mode, ToolAccess, as_list, repo_key},
    identity::access::Denied,
    loops::Loop,
};
use serde_json::{Value, json};

use super::{annotation::loop_annotation, github, notifications};
use crate::json::{items, null_if_empty, object, str_of, without_nulls};

/// Pairs each of PostHog's fields with the loop key that it sets.
pub(super) const KEYS: [(&str, &str); 15] = [
    ("name", "label"),
    ("description", "description"),
    ("instructions", "instructions"),
    ("runtime_adapter", "agent"),
    ("model", "model"),
    ("reasoning_effort", "effort"),
    ("repositories", "repos"),
    ("sandbox_environment", "environment"),
    ("overlap_policy", "concurrency"),
    ("behaviors", "deliver"),
    ("connectors", "connectors"),
    ("notifications", "notify"),
    ("context_target", "context"),
    ("triggers", "triggers"),
    ("bundles", "skills"),
];
/// The most pull requests that a loop may have open. PostHog has no such limit, so it is high enough to hold up no
/// ordinary loop.
const MOST_OPEN: u64 = 25;

/// A loop's keys and annotation while a request is applied to them.
pub(super) struct Draft {
    pub(super) keys: Value,
    /// The annotation, with what no key can hold, such as the events of a channel that is switched off.
    pub(super) annotation: Value,
    /// The loop's listeners before the request.
    pub(super) listeners: Vec<Listener>,
}

/// Gives the fields of a new loop before its request is applied.
pub(super) fn defaults() -> Value {
    let off = json!({"enabled": false, "events": [], "params": {}});
    json!({
        "repositories": [],
        "overlap_policy": "skip",
        "behaviors": {"create_prs": false, "watch_ci": false, "fix_review_comments": false, "max_fix_iterations": 3},
        "connectors": {"mcp_installation_ids": [], "posthog_mcp_scopes": "read_only"},
        "notifications": {"push": off, "email": off, "slack": off},
    })
}

/// Shows the loop's writable fields.
pub(super) fn describe(loop_: &Loop, directory: &Directory) -> Value {
    let definition = &loop_.definition;
    let annotation = loop_annotation(loop_);
    let keys = definition.keys();
    let agent = definition.main_agent();
    let equipment = &definition.equipment;
    let deliver = &definition.deliver;
    let repository = |repo: &str| {
        directory.serving(repo).map(|(id, _, name)| json!({"github_integration_id": id, "full_name": name}))
    };
    let behaviors = if deliver.form == Form::PullRequest {
        json!({
            "create_prs": true,
            "watch_ci": deliver.watch_ci,
            "fix_review_comments": deliver.fix_reviews,
            "max_fix_iterations": deliver.rounds,
        })
    } else {
        let mut stored = merged(&defaults()["behaviors"], &object(&annotation["behaviors"]).into());
        stored["create_prs"] = (stored["create_prs"] == true && definition.repos.is_empty()).into();
        stored
    };
    let context = equipment.context.as_ref().map(|context| {
        let outputs = json!({
            "post_to_feed": context.feed,
            "update_context": context.update,
            "canvas_id": context.canvas,
        });
        let folder_id = (annotation["has_folder_id"] == true).then_some(&context.name);
        let label = keys["context"]["label"].as_str();
        without_nulls(json!({
            "channel_id": context.name,
            "folder_id": folder_id,
            "name": label.unwrap_or(&context.name),
            "outputs": outputs,
        }))
    });
    let other_agent =
        || agent.role.clone().or(agent.program.as_ref().map(ToString::to_string)).unwrap_or("command".into());
    json!({
        "name": definition.label(),
        "description": str_of(&keys["description"]),
        "instructions": definition.instructions,
        "runtime_adapter": agent.builtin().map_or_else(other_agent, |builtin| builtin.to_string()),
        "model": agent.model.as_deref().unwrap_or_default(),
        "reasoning_effort": agent.effort.map(|effort| if effort == Effort::Minimal { Effort::Low } else { effort }),
        "repositories": definition.repos.iter().filter_map(|entry| repository(&entry.repo)).collect::<Value>(),
        "sandbox_environment": directory.environment_named(&keys["environment"]).map(|entry| entry.id),
        "overlap_policy": match definition.concurrency.mode {
            Some(Mode::Replace) => "cancel_previous",
            Some(Mode::Allow | Mode::Queue) => "allow",
            Some(Mode::Skip | Mode::SkipIfWaiting | Mode::Join) | None => "skip",
        },
        "behaviors": behaviors,
        "connectors": {
            "mcp_installation_ids": equipment.connectors,
            "posthog_mcp_scopes": if equipment.rondo_tools == ToolAccess::Full { "full" } else { "read_only" },
        },
        "notifications": notifications::describe(definition, &annotation["notifications"]),
        "context_target": context,
    })
}

impl Draft {
    /// Translates each of the fields that were sent, if it differs from the current one.
    pub(super) fn apply(
        &mut self,
        sent: &Value,
        current: &Value,
        directory: &Directory,
        owner: &str,
    ) -> Result<(), Denied> {
        let wanted = merged(current, sent);
        // An environment that has been deleted is shown as null too.
        let changed = |field: &str| {
            wanted[field] != current[field]
                || (field == "sandbox_environment" && sent.get(field).is_some_and(Value::is_null))
        };
        for (field, key) in KEYS.into_iter().filter(|(field, _)| changed(field)) {
            let value = &wanted[field];
            let keys = &mut self.keys;
            match field {
                "runtime_adapter" => {
                    json_patch::merge(keys, &json!({"agent": value, "command": null, "protocol": null}))
                }
                "repositories" => keys[key] = repos(items(value), &as_list(&keys[key]), directory),
                "sandbox_environment" => {
                    keys[key] = json!(
                        directory.environments.iter().find(|entry| json!(entry.id) == *value).map(|entry| &entry.name)
                    );
                }
                "overlap_policy" => keys[key]["mode"] = str_of(value).replace("cancel_previous", "replace").into(),
                "connectors" => {
                    keys[key] = null_if_empty(value["mcp_installation_ids"].clone());
                    keys["rondo_tools"] = value["posthog_mcp_scopes"].clone();
                }
                "notifications" => {
                    keys[key] =
                        notifications::notify(value, &current[field], as_list(&keys[key]), &self.listeners, owner)?;
                    self.annotation[field] = value.clone();
                }
                "context_target" => {
                    keys[key] = context(value)?;
                    self.annotation["has_folder_id"] = value["folder_id"].is_string().into();
                }
                "behaviors" | "triggers" => {}
                _ => keys[key] = null_if_empty(value.clone()),
            }
        }
        if changed("behaviors") || changed("repositories") {
            if !self.keys["deliver"]["max_open"].is_null() {
                self.annotation["max_open"] = self.keys["deliver"]["max_open"].clone();
            }
            self.keys["deliver"] =
                deliver(&wanted["behaviors"], &self.keys, self.annotation["max_open"].as_u64().unwrap_or(MOST_OPEN));
            self.annotation["behaviors"] = wanted["behaviors"].clone();
        }
        Ok(())
    }
}

/// Merges `sent` into `current`. Unlike in a merge patch, a null is kept as a value.
fn merged(current: &Value, sent: &Value) -> Value {
    let Some(fields) = sent.as_object().filter(|_| current.is_object()) else { return sent.clone() };
    let mut both = current.clone();
    fields.iter().for_each(|(name, value)| both[name] = merged(&current[name], value));
    both
}

/// Gives the loop's `repos`. A repository that stays keeps its base. One that no connection serves was never shown, so
/// it stays too.
fn repos(wanted: &[Value], earlier: &[Value], directory: &Directory) -> Value {
    let address = |entry: &Value| repo_key(str_of(entry.get("repo").unwrap_or(entry)));
    let entry = |repository: &Value| {
        let (_, url) = github::address(repository, "full_name", directory)?;
        Some(earlier.iter().find(|entry| address(entry) == url).cloned().unwrap_or(url.into()))
    };
    let unseen = earlier.iter().filter(|entry| directory.serving(&address(entry)).is_none()).cloned();
    null_if_empty(wanted.iter().filter_map(entry).chain(unseen).collect::<Value>())
}

/// Gives the loop's `deliver`. It asks for pull requests only once the loop has a repository.
fn deliver(behaviors: &Value, keys: &Value, open_pull_limit: u64) -> Value {
    let earlier = if keys["deliver"].is_object() { keys["deliver"].clone() } else { json!({"as": keys["deliver"]}) };
    if behaviors["create_prs"] == true && !as_list(&keys["repos"]).is_empty() {
        let was_opening = str_of(&earlier["as"]).to_lowercase().starts_with("pull");
        let set = json!({
            "as": "pull_request",
            "watch_ci": behaviors["watch_ci"],
            "fix_reviews": behaviors["fix_review_comments"],
            "rounds": behaviors["max_fix_iterations"],
            "max_open": (!was_opening).then_some(open_pull_limit),
        });
        return merged(&earlier, &without_nulls(set));
    }
    let branch = str_of(&earlier["as"]).eq_ignore_ascii_case("branch").then_some("branch");
    null_if_empty(without_nulls(json!({"as": branch, "allow": earlier["allow"]})))
}

fn context(target: &Value) -> Result<Value, Denied> {
    if target.is_null() {
        return Ok(Value::Null);
    }
    if target["channel_id"].is_null() || target["name"].is_null() {
        return Err(Denied::invalid("context", "it is incomplete", "give `channel_id` and `name`"));
    }
    let outputs = &target["outputs"];
    Ok(without_nulls(json!({
        "name": target["channel_id"],
        "label": target["name"],
        "feed": outputs["post_to_feed"] == true,
        "update": outputs["update_context"] == true,
        "canvas": outputs["canvas_id"],
    })))
}
