//! Repositories, and the config of a `github` trigger. An integration is a connection to a forge, by its number.

use rondo_core::{
    catalog::Directory,
    definition::{Forge, as_list, repo_key},
};
use serde_json::{Value, json};

use super::{
    Refusal,
    shape::{self, Field, Need::*, Shape::*},
};
use crate::json::{Object, items, object, word};

const EVENTS: [&str; 4] = ["issues", "issue_comment", "pull_request", "push"];
const OUTSIDERS: [&str; 5] = ["CONTRIBUTOR", "FIRST_TIME_CONTRIBUTOR", "FIRST_TIMER", "MANNEQUIN", "NONE"];
/// Each with its older name, and what it is in `when`.
const FILTERS: [(&str, &str, &str); 3] =
    [("actions", "action", "event.action"), ("branches", "branch", "branch"), ("labels", "label", "labels")];
const CONFIG: [Field; 4] = [
    ("github_integration_id", Required, Integer(0, i64::MAX)),
    ("repository", Required, Text(255)),
    ("events", Required, List(&Text(100), 100)),
    ("filters", Nullable, Mapping),
];

/// Stores the name in lower case. Gives its field and the repository's address.
pub(super) fn read_repository(
    fields: &mut Value,
    name: &str,
    at: &str,
    directory: &Directory,
) -> Result<(String, String), Refusal> {
    fields[name] = word(&fields[name]).to_lowercase().into();
    let unknown = || {
        Refusal::invalid(
            format!("{at}__github_integration_id"),
            "The project has no forge connection with this number.",
        )
    };
    let (forge, url) = address(fields, name, directory).ok_or_else(unknown)?;
    let at = format!("{at}__{name}");
    match forge.name_of(&url) {
        Some(served) if fields[name] == served => Ok((at, url)),
        _ => Err(Refusal::invalid(at, "Give a repository of the connection, as owner/repo.")),
    }
}

pub(super) fn address<'a>(fields: &Value, name: &str, directory: &'a Directory) -> Option<(&'a Forge, String)> {
    let (_, forge) = directory.forges.iter().find(|(number, _)| fields["github_integration_id"] == *number)?;
    Some((forge, repo_key(&format!("{}{}", forge.url, word(&fields[name])))))
}

pub(super) fn read(config: &Value, at: &str) -> Result<Value, Refusal> {
    let mut config = shape::read(&CONFIG, config, at, false)?;
    let invalid = |key: &str, detail: String| Refusal::invalid(format!("{at}__{key}"), detail);
    let mut filters = read_filters(&object(&config["filters"])).map_err(|detail| invalid("filters", detail))?;

    let named: Vec<&str> = items(&config["events"]).iter().map(word).collect();
    let events = distinct(named.iter().map(|name| name.split('.').next().unwrap_or(name).into()));
    let actions: Vec<&str> = named.iter().filter_map(|name| Some(name.split_once('.')?.1)).collect();
    if events.is_empty() || events.iter().any(|event| !EVENTS.contains(&word(event))) || actions.contains(&"") {
        return Err(invalid("events", format!("Give some of {}.", EVENTS.join(", "))));
    }
    if !actions.is_empty() {
        if events.len() > 1 || actions.len() < named.len() {
            return Err(invalid("events", "Use `event.action` only for all entries, and for one event.".into()));
        }
        filters["actions"] =
            distinct(as_list(&filters["actions"]).into_iter().chain(actions.into_iter().map(Value::from))).into();
    }
    config["events"] = events.into();
    config["filters"] = filters;
    Ok(config)
}

fn read_filters(given: &Object) -> Result<Value, String> {
    let mut filters = json!({});
    for (key, value) in given {
        match FILTERS.iter().find(|(name, older, _)| key == name || key == older) {
            Some((name, ..)) => {
                filters[name] = distinct(as_list(&filters[name]).into_iter().chain(texts(value, 100)?)).into()
            }
            None if key == "payload" && as_list(value).len() <= 16 => {
                filters[key] = as_list(value).iter().map(read_condition).collect::<Result<_, _>>()?;
            }
            None => return Err("Give only actions, branches, labels, and up to 16 conditions in payload.".into()),
        }
    }
    Ok(filters)
}

fn read_condition(condition: &Value) -> Result<Value, String> {
    let path = word(&condition["path"]).trim();
    let equals = texts(&condition["equals"], 20)?;
    if path.len() > 200
        || path.split('.').count() > 8
        || path.split('.').any(|key| ["", "*"].contains(&key))
        || equals.is_empty()
    {
        return Err("A condition has a `path` of up to 8 keys between dots, and `equals`.".into());
    }
    Ok(json!({"path": path, "equals": equals}))
}

fn texts(value: &Value, most: usize) -> Result<Vec<Value>, String> {
    let is_valid =
        |all: &Vec<Value>| all.len() <= most && all.iter().all(|one| (1..=200).contains(&word(one).chars().count()));
    Some(as_list(value)).filter(is_valid).ok_or(format!("Give a string or up to {most}, each of 1 to 200 characters."))
}

pub(super) fn keys_of(config: &Value, directory: &Directory) -> Value {
    let Some((forge, repo)) = address(config, "repository", directory) else { return json!({}) };
    let pattern = |event: &Value| format!("{}:{}{}", forge.kind, word(event), if event == "push" { "" } else { ".*" });
    let mut when = json!({
        "association": {"not": {"in": OUTSIDERS}},
        "event.ref": {"not": {"matches": "^refs/heads/(loop|rondo)/"}},
        "event.pull_request.head.ref": {"not": {"matches": "^(loop|rondo)/"}},
    });
    let filters = FILTERS.map(|(name, _, key)| (key.to_owned(), as_list(&config["filters"][name])));
    let conditions = items(&config["filters"]["payload"]).iter().map(|condition| {
        // Their values are all strings, and a payload also has numbers and booleans.
        let typed = items(&condition["equals"]).iter().filter_map(|text| word(text).parse::<Value>().ok());
        let typed = typed.filter(|value| value.is_number() || value.is_boolean());
        (
            format!("event.{}", word(&condition["path"])),
            as_list(&condition["equals"]).into_iter().chain(typed).collect(),
        )
    });
    for (key, mut values) in filters.into_iter().chain(conditions).filter(|(_, values)| !values.is_empty()) {
        values.retain(|value| when[&key]["in"].as_array().is_none_or(|earlier| earlier.contains(value)));
        when[&key]["in"] = values.into();
    }
    json!({"on": items(&config["events"]).iter().map(pattern).collect::<Value>(), "repo": repo, "when": when})
}

/// The config that was sent, while the trigger still does as that says. Otherwise as much as a config can say of it.
pub(super) fn config_of(
    (patterns, repo): (&[String], &str),
    written: &Value,
    sent: &Value,
    directory: &Directory,
) -> Option<Value> {
    let (number, forge, name) = directory.serving(repo)?;
    let made = keys_of(sent, directory);
    let is_kept = |(key, test): (&String, &Value)| written["when"][key] == *test;
    if made["on"] == written["on"] && made["repo"] == written["repo"] && object(&made["when"]).iter().all(is_kept) {
        return Some(sent.clone());
    }
    let split = |pattern: &String| {
        let rest = pattern.strip_prefix(&format!("{}:", forge.kind))?;
        let (event, action) = rest.split_once('.').unwrap_or((rest, "*"));
        EVENTS.contains(&event).then(|| (Value::from(event), Value::from(action)))
    };
    let (events, actions): (Vec<Value>, Vec<Value>) = patterns.iter().map(split).collect::<Option<_>>()?;
    let mut filters = json!({});
    for (name, _, key) in FILTERS {
        let test = &written["when"][key];
        let values = as_list(if test.is_object() { &test["in"] } else { test });
        let values =
            if name == "actions" && !actions.contains(&json!("*")) { distinct(actions.clone()) } else { values };
        json_patch::merge(&mut filters, &json!({name: crate::json::unless_empty(values)}));
    }
    Some(json!({"github_integration_id": number, "repository": name, "events": distinct(events), "filters": filters}))
}

fn distinct(values: impl IntoIterator<Item = Value>) -> Vec<Value> {
    values.into_iter().fold(Vec::new(), |mut seen, value| {
        seen.extend((!seen.contains(&value)).then_some(value));
        seen
    })
}

/// A trigger of Rondo's own may have its actions in `on`, where no difference between two configs shows them.
pub(super) fn set_events(written: &mut Value, config: &Value, directory: &Directory) {
    let wanted = keys_of(config, directory);
    let (_, _, action) = FILTERS[0];
    written["on"] = wanted["on"].clone();
    json_patch::merge(written, &json!({"when": {action: wanted["when"][action]}}));
}
