//! Translates Tessl's triggers and schedules into Rondo's triggers.

use rondo_core::{
    definition::reader::{Field, Table},
    events,
    problem::Problem,
    schedule::phrase,
};
use serde_json::{Value, json};

use super::{action, project::Home};
use crate::json::{null_if_empty, object, without_nulls};

/// The fields of a trigger on events. `quiet` has no effect: it asks for no acknowledgement on the issue, and Rondo
/// never leaves one.
pub(super) const EVENT_FIELDS: [&str; 5] = ["on", "when", "concurrency", "description", "quiet"];
/// The fields of a schedule.
pub(super) const SCHEDULE_FIELDS: [&str; 4] = ["cron", "schedule", "timezone", "description"];

/// Translates a trigger on events. `overrides` is the mapping in which the trigger changes the action that it uses.
pub(super) fn on_events(name: &str, table: &Table<'_>, overrides: Option<&Field<'_>>, home: &Home<'_>) -> Value {
    let pattern = |text: &str| match text.split_once(':') {
        Some(("tessl", rest)) => events::pattern(&format!("rondo:{rest}")),
        Some(("github", rest)) => events::pattern(&format!("{}:{rest}", home.forge)),
        _ => events::pattern(text),
    };
    let on = table.require("on").map(|on| on.list()).unwrap_or_default();
    let on: Vec<String> = on.iter().filter_map(|event| event.parse(pattern)).collect();
    if on.iter().any(|other| other.split('.').next() != on[0].split('.').next()) {
        table.reject("on", "its events are of several kinds", "give each kind a trigger of its own");
    }
    table.flag("quiet");
    let when = table.get("when").map(|when| action::with_accounts(when.value, home));
    let mut written = add_common_keys(json!({"name": name, "on": on, "when": when}), table, overrides, home);
    if let Some(own) = table.get("concurrency") {
        written["with"]["concurrency"] = action::concurrency(&own, None);
    }
    written
}

/// Translates a schedule, which has either a cron line or a phrase.
pub(super) fn on_schedule(name: &str, table: &Table<'_>, overrides: Option<&Field<'_>>, home: &Home<'_>) -> Value {
    let cron = match (table.get("cron"), table.get("schedule")) {
        (Some(cron), None) => cron.text(),
        (None, Some(words)) => words.parse(phrase::as_cron),
        _ => {
            table.reject("cron", "a schedule has either this or `schedule`", "give one of the two");
            None
        }
    };
    add_common_keys(
        json!({"name": name, "cron": cron, "timezone": table.text("timezone"), "exclusive": true}),
        table,
        overrides,
        home,
    )
}

/// Adds the keys that both kinds of trigger have.
fn add_common_keys(mut written: Value, table: &Table<'_>, overrides: Option<&Field<'_>>, home: &Home<'_>) -> Value {
    written["description"] = table.get("description").map(|text| null_if_empty(text.value.clone())).into();
    if let Some(field) = overrides {
        let table = action::fields(field, &["use", "tags", "concurrency"]);
        let mut with = action::overrides(field);
        with.extend(table.get("concurrency").map(|own| ("concurrency".into(), action::concurrency(&own, None))));
        written["with"] = null_if_empty(with);
        written["inputs"] = action::with_accounts(&field.value["inputs"], home);
    }
    without_nulls(written)
}

/// Gives the triggers Tessl's default concurrency mode. If an action sets no limit, its manual runs have none, but its
/// events still join by their issue or their keys. Once it sets one, that default is removed again.
pub(super) fn set_default_modes(keys: &mut Value) {
    let is_unlimited = keys["concurrency"] == action::unlimited();
    for trigger in keys
        .get_mut("triggers")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .filter(|trigger| trigger.is_object())
    {
        let own = &trigger["with"]["concurrency"];
        if is_unlimited && own["mode"].is_null() && !(own.is_null() && trigger["on"].is_null()) {
            trigger["with"]["concurrency"]["mode"] = "join".into();
        } else if !is_unlimited && is_default_concurrency(own) {
            json_patch::merge(trigger, &json!({"with": {"concurrency": null}}));
            trigger["with"] = null_if_empty(object(&trigger["with"]));
            *trigger = without_nulls(trigger.take());
        }
    }
}

/// Whether a trigger's concurrency is only what `set_default_modes` gives it.
pub(super) fn is_default_concurrency(concurrency: &Value) -> bool {
    *concurrency == json!({"mode": "join"})
}

/// Moves a problem from one of Rondo's keys to the field that it came from. `action` is the path of the action, and
/// `triggers` has the path of each trigger.
pub(super) fn relocate(problem: Problem, action: &str, triggers: &[String]) -> Problem {
    #[rustfmt::skip]
    const RENAMED: [(&str, &str); 7] = [
        ("limits.run.time", "timeout"), ("select_overlays", "selectOverlays"), ("skills", "skill"),
        ("snapshot", "sandboxSnapshot"), ("repos[0].base", "baseBranch"), ("repos[0].", ""), ("with.", ""),
    ];
    let key = problem.key.as_deref().unwrap_or_default();
    let in_trigger = key.strip_prefix("triggers[").and_then(|rest| rest.split_once(']'));
    let (path, rest) =
        match in_trigger.and_then(|(index, rest)| Some((triggers.get(index.parse::<usize>().ok()?)?, rest))) {
            Some((path, rest)) => (path.as_str(), rest.trim_start_matches('.')),
            None => (action, key),
        };
    let rest = RENAMED.iter().fold(rest.to_owned(), |rest, (rondo_name, tessl_name)| {
        rest.strip_prefix(rondo_name).map_or(rest.clone(), |end| format!("{tessl_name}{end}"))
    });
    let key = format!("{path}.{rest}").trim_matches('.').to_owned();
    problem.at_key(key)
}
