//! Triggers. One that is made here has its id as its name, and any other an id that is derived from its key.

use jiff::{Timestamp, tz::TimeZone};
use rondo_core::{
    catalog::Directory,
    definition::{Trigger, TriggerKind},
    ids::LoopId,
    loops::{Loop, LoopStatus},
    schedule::Schedule,
    units,
};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    Refusal, github,
    loops::kept,
    shape::{Field, Need::*, Shape::*},
    time,
};
use crate::json::{derived_id, object, present, word};

pub(super) const FIELDS: [Field; 4] = [
    ("id", Nullable, Id),
    ("type", Required, Choice(&["schedule", "github", "api"])),
    ("enabled", Optional, Flag),
    ("config", Optional, Mapping),
];
/// The keys that stay whatever kind a trigger becomes.
const OF_ANY_KIND: [&str; 5] = ["description", "enabled", "exclusive", "inputs", "with"];

/// Puts the config into its stored form. Gives the field that names a repository, and its address.
pub(super) fn read(
    trigger: &mut Value,
    at: &str,
    directory: &Directory,
    now: Timestamp,
) -> Result<Option<(String, String)>, Refusal> {
    let config = Value::from(object(&trigger["config"]));
    let mut repository = None;
    trigger["config"] = match word(&trigger["type"]) {
        "schedule" => read_schedule(&config, at, now)?,
        "github" => {
            let mut config = github::read(&config, at)?;
            repository = Some(github::read_repository(&mut config, "repository", at, directory)?);
            config
        }
        _ if config == json!({}) => config,
        _ => return Err(Refusal::invalid(format!("{at}__config"), "An api trigger takes no config.")),
    };
    Ok(repository)
}

fn read_schedule(config: &Value, at: &str, now: Timestamp) -> Result<Value, Refusal> {
    let invalid = |key: &str, detail: &str| Refusal::invalid(format!("{at}__{key}"), detail);
    if !unset(&config["run_at"]) {
        let written = word(&config["run_at"]).trim();
        let moment =
            units::moment(written, &TimeZone::UTC).map_err(|_| invalid("run_at", "Give a time in ISO 8601."))?;
        let has_offset = written.parse::<Timestamp>().is_ok() && !written.ends_with(['Z', 'z']);
        let stored = json!({"run_at": if has_offset { written.to_owned() } else { in_utc(moment) }});
        return if moment > now { Ok(stored) } else { Err(invalid("run_at", "It must lie in the future.")) };
    }
    let cron = word(&config["cron_expression"]).trim();
    let zone = &config["timezone"];
    let zone = if unset(zone) { "UTC" } else { word(zone).trim() };
    if cron.split_whitespace().count() != 5 {
        return Err(invalid("cron_expression", "Give five fields, or else `run_at`."));
    }
    let known = TimeZone::get(zone).map_err(|_| invalid("timezone", "Give an IANA name, like Europe/Berlin."))?;
    Schedule::cron(cron, known).map_err(|problem| invalid("cron_expression", &problem.to_string()))?;
    Ok(json!({"cron_expression": cron, "timezone": zone}))
}

/// The loop's `triggers` after an edit that lists all that it wants. Those that were never shown stay.
pub(super) fn replace(wanted: &[Value], of: Option<&Loop>, kept: &mut Value, directory: &Directory) -> Vec<Value> {
    let earlier = of.into_iter().flat_map(|of| of.definition.triggers.iter().map(move |one| (of, one)));
    let mut shown = Vec::new();
    let mut all = Vec::new();
    let mut configs = json!({});
    for (of, trigger) in earlier {
        match config_of(of, trigger, directory) {
            Some(config) => shown.push((json!(id_of(of.id, &trigger.key)), trigger, config)),
            None => all.push(named(trigger)),
        }
    }
    for sent in wanted {
        let kind = word(&sent["type"]);
        let config = &sent["config"];
        let known = shown.iter().position(|(id, ..)| *id == sent["id"]).map(|place| shown.remove(place));
        let mut written = match known {
            Some((_, trigger, (old_kind, old))) if (old_kind, &old) == (kind, config) => named(trigger),
            Some((_, trigger, (old_kind, old))) if old_kind == kind => {
                let mut written = named(trigger);
                json_patch::merge(
                    &mut written,
                    &crate::json::difference(&keys_of(kind, &old, directory), &keys_of(kind, config, directory)).into(),
                );
                if kind == "github" {
                    github::set_events(&mut written, config, directory);
                }
                written
            }
            known => {
                let mut written = keys_of(kind, config, directory);
                written["name"] =
                    known.as_ref().map_or(Uuid::now_v7().to_string(), |(_, trigger, _)| trigger.key.clone()).into();
                known.iter().for_each(|(_, trigger, _)| {
                    OF_ANY_KIND.iter().for_each(|key| written[key] = trigger.written[key].clone())
                });
                present(written)
            }
        };
        if let Some(enabled) = sent["enabled"].as_bool() {
            json_patch::merge(&mut written, &json!({"enabled": (!enabled).then_some(false)}));
        }
        if kind == "github" {
            configs[word(&written["name"])] = config.clone();
        }
        all.push(written);
    }
    kept["triggers"] = configs;
    let before = of.map_or(&[][..], |of| &of.definition.triggers);
    all.sort_by_key(|written| before.iter().position(|old| written["name"] == old.key).unwrap_or(usize::MAX));
    if before.iter().map(named).eq(all.iter().cloned()) {
        return before.iter().map(|trigger| trigger.written.clone()).collect();
    }
    all
}

pub(super) fn describe(of: &Loop, directory: &Directory) -> Vec<Value> {
    let describe = |trigger: &Trigger| {
        let (kind, config) = config_of(of, trigger, directory)?;
        let record = of.state.triggers.get(&trigger.key)?;
        let is_armed = of.state.status == LoopStatus::Active && of.state.cursors.is_armed(trigger);
        Some(json!({
            "id": id_of(of.id, &trigger.key),
            "loop_id": of.id,
            "type": kind,
            "enabled": trigger.enabled,
            "config": config,
            "schedule_sync_status": if is_armed { "synced" } else { "pending" },
            "last_fired_at": record.fired_at.map(time),
            "created_at": time(record.created_at),
            "updated_at": time(record.updated_at),
        }))
    };
    let mut all: Vec<Value> = of.definition.triggers.iter().filter_map(describe).collect();
    all.sort_by(|one, other| word(&one["created_at"]).cmp(word(&other["created_at"])));
    all
}

pub(super) fn id_of(of: LoopId, key: &str) -> Uuid {
    key.parse().unwrap_or_else(|_| derived_id(&format!("{of} {key}")))
}

/// Its type and config, if PostHog has such triggers.
fn config_of(of: &Loop, trigger: &Trigger, directory: &Directory) -> Option<(&'static str, Value)> {
    let written = &trigger.written;
    Some(match &trigger.kind {
        TriggerKind::Api => ("api", json!({})),
        TriggerKind::Scheduled { schedule: Schedule::Every(_), .. } => return None,
        TriggerKind::Scheduled { schedule: Schedule::Cron(_, zone), .. } => {
            let zone = written["timezone"].as_str().or(zone.iana_name()).unwrap_or("UTC");
            ("schedule", json!({"cron_expression": written["cron"], "timezone": zone}))
        }
        TriggerKind::Scheduled { schedule: Schedule::At(moment), .. } => {
            let exact = Some(word(&written["at"])).filter(|at| at.parse::<Timestamp>().is_ok() && !at.ends_with('Z'));
            ("schedule", json!({"run_at": exact.map_or(in_utc(*moment), str::to_owned)}))
        }
        TriggerKind::Events { patterns, .. } => {
            let repo = trigger.repo.as_ref().or(of.definition.repos.first().map(|first| &first.repo))?;
            ("github", github::config_of((patterns, repo), written, &kept(of)["triggers"][&trigger.key], directory)?)
        }
    })
}

fn keys_of(kind: &str, config: &Value, directory: &Directory) -> Value {
    match kind {
        "schedule" => {
            present(json!({"at": config["run_at"], "cron": config["cron_expression"], "timezone": config["timezone"]}))
        }
        "github" => github::keys_of(config, directory),
        _ => json!({"api": true}),
    }
}

/// So that its key, and with that its id, does not depend on which others stay.
fn named(trigger: &Trigger) -> Value {
    let mut written = trigger.written.clone();
    written["name"] = trigger.key.as_str().into();
    written
}

fn in_utc(moment: Timestamp) -> String {
    moment.to_string().replace('Z', "+00:00")
}

fn unset(value: &Value) -> bool {
    value.is_null() || value == ""
}
