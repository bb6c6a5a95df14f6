//! The bodies that make and change a loop. Tessl has published neither, so they follow the resource's attributes.

use rondo_core::{
    catalog::{Directory, templates},
    definition::{
        Definition, Trigger,
        reader::{self, Field, Table},
    },
    identity::access::Denied,
    loops::{Loop, edit::Edit},
    problem::Problem,
};
use serde_json::{Value, json};

use super::{Home, action, triggers, view};
use crate::json::{Object, difference, object, present, unless_empty, word};

const WRITABLE: [&str; 6] = ["key", "label", "description", "action", "triggers", "instructions"];
/// Those of a trigger that Tessl has no word for.
const ONLY_OURS: [&str; 3] = ["senders", "repo", "catch_up"];

/// What the project lacks is no fault, as in `tessl.json`.
pub fn create(body: &Value, directory: &Directory, home: &Home<'_>) -> Result<Edit, Denied> {
    let read = |root: &Field<'_>| {
        let table = root.table(&[&WRITABLE[..], &["projectId", "repoUrl", "readyMadeLoop"]].concat());
        table.text("repoUrl");
        let template = table.parse("readyMadeLoop", |name| templates::keys(name, home.forge));
        let name = if table.get("readyMadeLoop").is_some() { table.get("key") } else { table.require("key") };
        let mut keys = template.unwrap_or_else(|| action::blank("", home));
        json_patch::merge(
            &mut keys,
            &present(json!({"name": name.and_then(|name| name.text()), "repos": home.repo.map(|repo| [repo])})),
        );
        apply(&table, root, &mut keys, (&Value::Null, &[]), directory, home);
        keys
    };
    let keys = checked(reader::read(body, read))?;
    Ok(Edit {
        keys: object(&keys),
        is_lenient: true,
        annotations: action::annotations(&body["action"]),
        ..Edit::default()
    })
}

pub fn update(body: &Value, of: &Loop, directory: &Directory, home: &Home<'_>) -> Result<Edit, Denied> {
    let before = of.definition.keys();
    let shown = view::action(of, directory);
    let read = |root: &Field<'_>| {
        let table = root.table(&WRITABLE);
        let mut keys = before.clone();
        if table.text("key").is_some_and(|key| key != view::key(of)) {
            table.reject("key", "it never changes", "leave it out");
        }
        apply(&table, root, &mut keys, (&shown, &of.definition.triggers), directory, home);
        keys
    };
    let keys = difference(before, &checked(reader::read(body, read))?);
    let annotations = action::annotations(&body["action"]);
    Ok(Edit { keys, is_partial: true, is_lenient: true, annotations, ..Edit::default() })
}

/// For a problem with the keys that a body has led to.
pub fn in_their_words(problem: Problem) -> Problem {
    match problem.key.as_deref().unwrap_or_default() {
        "name" => problem.at_key("key"),
        "repos" | "deliver" => problem.at_key("repoUrl"),
        "label" | "description" | "triggers" => problem,
        _ => triggers::relocate(
            problem,
            "action",
            &(0..100).map(|index| format!("triggers[{index}]")).collect::<Vec<_>>(),
        ),
    }
}

fn checked(read: Result<Value, Vec<Problem>>) -> Result<Value, Denied> {
    let keys = read.map_err(Denied::Invalid)?;
    let refusal = |problems: Vec<Problem>| Denied::Invalid(problems.into_iter().map(in_their_words).collect());
    Definition::from_json(keys.clone()).map(|_| keys).map_err(refusal)
}

fn apply(
    table: &Table<'_>,
    root: &Field<'_>,
    keys: &mut Value,
    (shown, earlier): (&Value, &[Trigger]),
    directory: &Directory,
    home: &Home<'_>,
) {
    let concurrency = keys["concurrency"].clone();
    if let Some(field) = table.get("action") {
        let mut changed: Object =
            field.entries().into_iter().map(|(name, field)| (name.to_owned(), field.value.clone())).collect();
        // An environment that is missing is shown as null too, so null removes it unless the action is only sent back.
        let is_sent_back = changed.contains_key("resolvedSkill");
        let is_change = |name: &str, value: &Value| {
            shown[name] != *value || (name == "environment" && value.is_null() && !is_sent_back)
        };
        changed.retain(|name, value| !["name", "resolvedSkill"].contains(&name.as_str()) && is_change(name, value));
        // It is answered as an id and a name.
        if let Some(environment) = changed.get_mut("environment").filter(|environment| environment.is_object()) {
            let by_id = directory.environments.iter().find(|known| json!(known.id) == environment["id"]);
            *environment = by_id.map_or(environment["name"].take(), |known| json!(known.name));
            if environment.is_null() {
                field.reject("its `environment` is not one of the project's", "give the id or the name of one");
            }
        }
        action::apply(&field.holding(&changed.into()), keys, home);
    }
    for key in ["label", "description", "instructions"] {
        root.value.get(key).into_iter().for_each(|value| keys[key] = unless_empty(value.clone()));
    }
    let has_triggers = root.value.get("triggers").is_some();
    if has_triggers {
        let wanted = table.get("triggers").map(|field| field.list()).unwrap_or_default();
        let unseen = earlier.iter().filter(|trigger| !trigger.enabled).map(|trigger| trigger.written.clone());
        keys["triggers"] = wanted.iter().map(|field| trigger(field, earlier, home)).chain(unseen).collect();
    }
    if keys["concurrency"] != concurrency || (has_triggers && concurrency == action::unlimited()) {
        triggers::settle_modes(keys);
    }
    *keys = present(keys.take());
}

fn trigger(field: &Field<'_>, earlier: &[Trigger], home: &Home<'_>) -> Value {
    let known = earlier.iter().find(|known| known.enabled && field.value["name"] == known.key);
    let mut sent = object(&present(field.value.clone()));
    sent.retain(|name, _| !["action", "lastRefusal", "lastRunAt"].contains(&name.as_str()));
    sent.entry("overrides").or_insert(json!({}));
    if let Some(known) = known.filter(|known| object(&view::trigger(known)) == sent) {
        return known.written.clone();
    }
    let is_schedule =
        word(&field.value["kind"]) == "cron" || (field.value["kind"].is_null() && field.value["on"].is_null());
    let own = if is_schedule { &triggers::OF_SCHEDULES[..] } else { &triggers::OF_EVENTS[..] };
    let table = field.table(&[own, &["kind", "name", "overrides", "action", "lastRefusal", "lastRunAt"]].concat());
    if table.text("kind").is_some_and(|kind| kind != "cron" && kind != "event") {
        table.reject("kind", "it is not known", "use cron or event");
    }
    let name = table.require("name").and_then(|name| name.text()).unwrap_or_default();
    let overrides = table.get("overrides");
    let mut written =
        if is_schedule { triggers::on_schedule } else { triggers::on_events }(&name, &table, overrides.as_ref(), home);
    if let Some(known) = known.filter(|known| known.written[if is_schedule { "cron" } else { "on" }] != Value::Null) {
        ONLY_OURS.iter().chain(&["exclusive"]).for_each(|key| written[key] = known.written[key].clone());
    }
    present(written)
}
