//! Translates PostHog's triggers. A trigger that is made through this API has its id as its name. Any other gets an id
//! that is derived from its key.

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
    annotation::loop_annotation,
    github::{self, NamedRepository},
    shape::{Field, FieldError, Presence::*, Shape::*},
    time::show_time,
};
use crate::json::{derived_id, merge_patch, object, str_of, without_nulls};

pub(super) const FIELDS: [Field; 4] = [
    ("id", Nullable, Id),
    ("type", Required, Choice(&["schedule", "github", "api"])),
    ("enabled", Optional, Flag),
    ("config", Optional, Mapping),
];
/// The keys that stay whatever kind a trigger becomes.
const COMMON_KEYS: [&str; 5] = ["description", "enabled", "exclusive", "inputs", "with"];

/// One of a loop's triggers, with what PostHog's API shows of it.
struct ShownTrigger<'a> {
    id: Uuid,
    trigger: &'a Trigger,
    kind: &'static str,
    config: Value,
}

/// Validates a trigger and puts its config into the stored form. It gives the repository that the config names, if any.
pub(super) fn read(
    trigger: &mut Value,
    at: &str,
    directory: &Directory,
    now: Timestamp,
) -> Result<Option<NamedRepository>, FieldError> {
    let config = Value::from(object(&trigger["config"]));
    let mut repository = None;
    trigger["config"] = match str_of(&trigger["type"]) {
        "schedule" => read_schedule(&config, at, now)?,
        "github" => {
            let mut config = github::read(&config, at)?;
            repository = Some(github::read_repository(&mut config, "repository", at, directory)?);
            config
        }
        _ if config == json!({}) => config,
        _ => return Err(FieldError::invalid(format!("{at}__config"), "An api trigger takes no config.")),
    };
    Ok(repository)
}

fn read_schedule(config: &Value, at: &str, now: Timestamp) -> Result<Value, FieldError> {
    let invalid = |key: &str, detail: &str| FieldError::invalid(format!("{at}__{key}"), detail);
    if !is_unset(&config["run_at"]) {
        let written = str_of(&config["run_at"]).trim();
        let moment =
            units::moment(written, &TimeZone::UTC).map_err(|_| invalid("run_at", "Give a time in ISO 8601."))?;
        let has_offset = written.parse::<Timestamp>().is_ok() && !written.ends_with(['Z', 'z']);
        let stored = json!({"run_at": if has_offset { written.to_owned() } else { in_utc(moment) }});
        return if moment > now { Ok(stored) } else { Err(invalid("run_at", "It must lie in the future.")) };
    }
    let cron = str_of(&config["cron_expression"]).trim();
    let zone = &config["timezone"];
    let zone = if is_unset(zone) { "UTC" } else { str_of(zone).trim() };
    if cron.split_whitespace().count() != 5 {
        return Err(invalid("cron_expression", "Give five fields, or else `run_at`."));
    }
    let known = TimeZone::get(zone).map_err(|_| invalid("timezone", "Give an IANA name, like Europe/Berlin."))?;
    Schedule::cron(cron, known).map_err(|problem| invalid("cron_expression", &problem.to_string()))?;
    Ok(json!({"cron_expression": cron, "timezone": zone}))
}

/// Gives the loop's `triggers` after a request that lists all that it wants. Triggers that PostHog cannot show stay.
pub(super) fn replace(
    wanted: &[Value],
    loop_: Option<&Loop>,
    annotation: &mut Value,
    directory: &Directory,
) -> Vec<Value> {
    let earlier =
        loop_.into_iter().flat_map(|loop_| loop_.definition.triggers.iter().map(move |trigger| (loop_, trigger)));
    let mut shown: Vec<ShownTrigger<'_>> = Vec::new();
    let mut all = Vec::new();
    let mut configs = json!({});
    for (loop_, trigger) in earlier {
        match config_of(loop_, trigger, directory) {
            Some((kind, config)) => {
                shown.push(ShownTrigger { id: id_of(loop_.id, &trigger.key), trigger, kind, config })
            }
            None => all.push(named(trigger)),
        }
    }
    for sent in wanted {
        let kind = str_of(&sent["type"]);
        let config = &sent["config"];
        let known = shown.iter().position(|old| json!(old.id) == sent["id"]).map(|index| shown.remove(index));
        let mut written = match known {
            Some(old) if old.kind == kind && old.config == *config => named(old.trigger),
            Some(old) if old.kind == kind => {
                let mut written = named(old.trigger);
                json_patch::merge(
                    &mut written,
                    &merge_patch(&keys_of(kind, &old.config, directory), &keys_of(kind, config, directory)).into(),
                );
                if kind == "github" {
                    github::set_events(&mut written, config, directory);
                }
                written
            }
            known => {
                let mut written = keys_of(kind, config, directory);
                written["name"] =
                    known.as_ref().map_or(Uuid::now_v7().to_string(), |old| old.trigger.key.clone()).into();
                if let Some(old) = known {
                    COMMON_KEYS.iter().for_each(|key| written[key] = old.trigger.written[key].clone());
                }
                without_nulls(written)
            }
        };
        if let Some(enabled) = sent["enabled"].as_bool() {
            json_patch::merge(&mut written, &json!({"enabled": (!enabled).then_some(false)}));
        }
        if kind == "github" {
            configs[str_of(&written["name"])] = config.clone();
        }
        all.push(written);
    }
    annotation["triggers"] = configs;
    let before = loop_.map_or(&[][..], |loop_| &loop_.definition.triggers);
    all.sort_by_key(|written| before.iter().position(|old| written["name"] == old.key).unwrap_or(usize::MAX));
    if before.iter().map(named).eq(all.iter().cloned()) {
        return before.iter().map(|trigger| trigger.written.clone()).collect();
    }
    all
}

/// Shows the triggers that PostHog can express, oldest first.
pub(super) fn describe(loop_: &Loop, directory: &Directory) -> Vec<Value> {
    let describe = |trigger: &Trigger| {
        let (kind, config) = config_of(loop_, trigger, directory)?;
        let record = loop_.state.triggers.get(&trigger.key)?;
        let is_armed = loop_.state.status == LoopStatus::Active && loop_.state.cursors.is_armed(trigger);
        Some(json!({
            "id": id_of(loop_.id, &trigger.key),
            "loop_id": loop_.id,
            "type": kind,
            "enabled": trigger.enabled,
            "config": config,
            "schedule_sync_status": if is_armed { "synced" } else { "pending" },
            "last_fired_at": record.fired_at.map(show_time),
            "created_at": show_time(record.created_at),
            "updated_at": show_time(record.updated_at),
        }))
    };
    let mut all: Vec<Value> = loop_.definition.triggers.iter().filter_map(describe).collect();
    all.sort_by(|one, other| str_of(&one["created_at"]).cmp(str_of(&other["created_at"])));
    all
}

pub(super) fn id_of(loop_id: LoopId, key: &str) -> Uuid {
    key.parse().unwrap_or_else(|_| derived_id(&format!("{loop_id} {key}")))
}

/// Gives a trigger's type and config, if PostHog has such triggers.
fn config_of(loop_: &Loop, trigger: &Trigger, directory: &Directory) -> Option<(&'static str, Value)> {
    let written = &trigger.written;
    Some(match &trigger.kind {
        TriggerKind::Api => ("api", json!({})),
        TriggerKind::Scheduled { schedule: Schedule::Every(_), .. } => return None,
        TriggerKind::Scheduled { schedule: Schedule::Cron(_, zone), .. } => {
            let zone = written["timezone"].as_str().or(zone.iana_name()).unwrap_or("UTC");
            ("schedule", json!({"cron_expression": written["cron"], "timezone": zone}))
        }
        TriggerKind::Scheduled { schedule: Schedule::At(moment), .. } => {
            let exact = Some(str_of(&written["at"])).filter(|at| at.parse::<Timestamp>().is_ok() && !at.ends_with('Z'));
            ("schedule", json!({"run_at": exact.map_or(in_utc(*moment), str::to_owned)}))
        }
        TriggerKind::Events { patterns, .. } => {
            let repo = trigger.repo.as_ref().or(loop_.definition.repos.first().map(|first| &first.repo))?;
            let sent = &loop_annotation(loop_)["triggers"][&trigger.key];
            ("github", github::config_of(patterns, repo, written, sent, directory)?)
        }
    })
}

/// Translates a type and a config into the keys of a trigger.
fn keys_of(kind: &str, config: &Value, directory: &Directory) -> Value {
    match kind {
        "schedule" => without_nulls(
            json!({"at": config["run_at"], "cron": config["cron_expression"], "timezone": config["timezone"]}),
        ),
        "github" => github::keys_of(config, directory),
        _ => json!({"api": true}),
    }
}

/// Gives a trigger's keys with an explicit name, so that its id does not depend on which other triggers stay.
fn named(trigger: &Trigger) -> Value {
    let mut written = trigger.written.clone();
    written["name"] = trigger.key.as_str().into();
    written
}

fn in_utc(moment: Timestamp) -> String {
    moment.to_string().replace('Z', "+00:00")
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || value == ""
}
