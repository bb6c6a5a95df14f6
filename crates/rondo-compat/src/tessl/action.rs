//! Translates a Tessl action into the keys of a loop, and the overrides of an action into a `with`.

use std::{sync::LazyLock, time::Duration};

use regex::Regex;
use rondo_core::{
    catalog::skills,
    definition::{
        Overrides, SkillRef, as_list,
        reader::{Field, Table},
        slug,
    },
    problem::Problem,
    text::template::Template,
    units,
};
use serde_json::{Value, json};

use super::{annotation::ANNOTATION, project::Home};
use crate::json::{Object, null_if_empty, object, str_of, without_nulls};

/// Pairs each field that can be overridden with its key in a `with`. If two fields have the same key, the later one
/// wins.
pub(super) const OVERRIDES: [(&str, &str); 11] = [
    ("skill", "skill"),
    ("agent", "agent"),
    ("model", "model"),
    ("effort", "effort"),
    ("environment", "environment"),
    ("instructions", "instructions"),
    ("timeout", "time"),
    ("baseBranch", "base"),
    ("workdir", "workdir"),
    ("snapshotFamily", "snapshot"),
    ("sandboxSnapshot", "snapshot"),
];
/// The fields that an action may have in `actions`, but not inline in a trigger.
pub(super) const ONLY_DECLARED: [&str; 3] = ["params", "overlays", "selectOverlays"];
/// The values that keys of a `with` go back to when their fields are removed.
const DEFAULTS: [(&str, &str); 2] = [("agent", "claude"), ("time", "2h")];

/// Gives the keys of a loop before its action is read.
pub(super) fn blank(name: &str, home: &Home<'_>) -> Value {
    // Tessl's agents write to the forge themselves, and other loops see their pull requests through.
    let deliver = json!({
        "as": "pull_request",
        "max_open": 25,
        "watch_ci": false,
        "fix_reviews": false,
        "allow": ["comment", "label", "issue"],
    });
    without_nulls(json!({
        "name": name,
        "agent": DEFAULTS[0].1,
        "layout": "tessl",
        "repos": home.repo.map(|repo| [repo]),
        "deliver": home.repo.is_some_and(|repo| repo.contains("://")).then_some(deliver),
        "concurrency": unlimited(),
        "limits": {"run": {"time": DEFAULTS[1].1}},
    }))
}

/// Gives the concurrency of an action that declares none.
pub(super) fn unlimited() -> Value {
    json!({"mode": "allow"})
}

/// Reads a mapping that may have the overrides, `inputs`, `description` and the fields in `also`.
pub(super) fn fields<'a>(field: &Field<'a>, also: &[&str]) -> Table<'a> {
    field.table(&[&OVERRIDES.map(|(tessl_name, _)| tessl_name)[..], &["inputs", "description"], also].concat())
}

/// Sets the fields that the action has, and removes those that are null.
pub(super) fn apply(action: &Field<'_>, keys: &mut Value, home: &Home<'_>) {
    let table = fields(action, &[&["type", "tags", "concurrency"], &ONLY_DECLARED[..]].concat());
    if table.text("type").is_some_and(|kind| kind != "skill") {
        table.reject("type", "an action runs a skill", "write `skill`, or remove it");
    }
    if let Err(problem) = Overrides::from_json(&overrides(action).into()).unwrap_or_default().apply(keys) {
        action.reject(problem.message, "give the project one, or remove `baseBranch` and `workdir`");
    }
    for (name, value) in object(action.value) {
        match name.as_str() {
            "description" | "tags" => keys[name] = null_if_empty(value),
            "inputs" => json_patch::merge(keys, &json!({"inputs": with_accounts(&value, home)})),
            "concurrency" => {
                keys[&name] = table.get(&name).map_or(unlimited(), |field| concurrency(&field, Some("join")))
            }
            "params" => keys[&name] = table.get(&name).map(|field| params(&field)).unwrap_or_default(),
            "overlays" => keys[&name] = table.get(&name).map(|field| overlays(&field, home)).unwrap_or_default(),
            "selectOverlays" => keys["select_overlays"] = value,
            _ => {}
        }
    }
    // An input that nothing declares is required once a template reads it.
    let written = [as_list(&keys["concurrency"]["keys"]), as_list(&keys["select_overlays"])].concat();
    for template in written.iter().filter_map(|text| str_of(text.get("key").unwrap_or(text)).parse::<Template>().ok()) {
        for name in template.inputs() {
            if keys["params"][name].is_null() && keys["inputs"][name].is_null() {
                keys["params"][name] = "required".into();
            }
        }
    }
    *keys = without_nulls(keys.take());
}

/// Gives the annotation that records which of the two snapshot fields the action used.
pub(super) fn annotations(action: &Value) -> Object {
    let named = without_nulls(
        json!({"snapshotFamily": action["snapshotFamily"], "sandboxSnapshot": action["sandboxSnapshot"]}),
    );
    object(&without_nulls(json!({ANNOTATION: null_if_empty(named)})))
}

/// Translates the override fields of a mapping into the keys of a `with`.
pub(super) fn overrides(field: &Field<'_>) -> Object {
    let entries = if field.value.is_object() { field.entries() } else { Vec::new() };
    let mut with = Object::new();
    for (tessl_name, rondo_name) in OVERRIDES {
        let Some((_, field)) = entries.iter().find(|(name, _)| *name == tessl_name) else { continue };
        if field.value.is_null() || field.value.as_str().is_some_and(|text| text.trim().is_empty()) {
            with.entry(rondo_name)
                .or_insert(json!(DEFAULTS.iter().find(|(key, _)| *key == rondo_name).map(|(_, default)| default)));
            continue;
        }
        let checked = |text: &str| {
            let value = translate(rondo_name, text)?;
            Overrides::from_json(&json!({rondo_name: value})).map(|_| value).map_err(|mut problems| problems.remove(0))
        };
        with.extend(field.parse(checked).map(|value| (rondo_name.to_owned(), value.into())));
    }
    with
}

/// Translates the value of one override. `key` is its key in a `with`.
fn translate(key: &str, text: &str) -> Result<String, Problem> {
    Ok(match (key, text.to_lowercase().as_str()) {
        ("agent", "claude-code") => "claude".into(),
        ("agent", "tessl-agent") => "tessl".into(),
        ("environment" | "snapshot", _) if text.contains("{{") => {
            return Err(Problem::new("it cannot be a template", "give a name"));
        }
        ("environment" | "snapshot", _) => slug(text),
        ("skill", _) => {
            let reference = match text.strip_prefix("file:") {
                Some(path) if path.starts_with('/') => path.to_owned(),
                Some(path) => format!("./{path}"),
                None if skills::built_in(text).is_some() => text.to_owned(),
                None => format!("registry:{text}"),
            };
            let remedy = "write WORKSPACE/PLUGIN or file:FOLDER, with #SKILL if it has several";
            reference
                .parse::<SkillRef>()
                .map_err(|_| Problem::new(format!("`{text}` is not a skill"), remedy))?
                .to_string()
        }
        _ => text.to_owned(),
    })
}

/// Translates a `concurrency` field. `default_mode` counts if the field gives no mode.
pub(super) fn concurrency(field: &Field<'_>, default_mode: Option<&str>) -> Value {
    let table = field.table(&["keys", "debounce", "mode"]);
    let mode = table.parse("mode", |mode| match mode.to_lowercase().as_str() {
        "join" => Ok("join"),
        "queue" => Ok("queue"),
        "skip" => Ok("skip_if_waiting"),
        _ => Err(Problem::new(format!("`{mode}` is not a mode"), "use join, queue or skip")),
    });
    let debounce = table.parse("debounce", |text| match units::duration(text)? {
        pause if (Duration::from_secs(1)..=Duration::from_mins(15)).contains(&pause) => Ok(text.to_owned()),
        _ => Err(Problem::new(format!("`{text}` is out of range"), "give from 1s to 15m")),
    });
    without_nulls(json!({"keys": field.value["keys"], "debounce": debounce, "mode": mode.or(default_mode)}))
}

fn params(field: &Field<'_>) -> Value {
    let is_text = |kind: &str| {
        (kind == "string").then_some(()).ok_or_else(|| Problem::new("an input is text", "write \"string\""))
    };
    let param = |(name, field): (&str, Field<'_>)| {
        if !field.value.is_object() {
            field.parse(is_text);
            return (name.to_owned(), json!("required"));
        }
        let table = field.table(&["type", "optional", "actionOnly", "description"]);
        table.parse("type", is_text);
        let keys = json!({
            "optional": table.flag("optional"),
            "hidden": table.flag("actionOnly"),
            "description": table.text("description"),
        });
        (name.to_owned(), without_nulls(keys))
    };
    field.entries().into_iter().map(param).collect()
}

/// Translates `overlays`, which is either a mapping by name or a list in which each overlay has a `when`.
fn overlays(field: &Field<'_>, home: &Home<'_>) -> Value {
    let overlay = |name: Option<&str>, field: &Field<'_>| {
        let table = fields(field, &["when"]);
        let inputs = with_accounts(&field.value["inputs"], home);
        let with = null_if_empty(overrides(field));
        without_nulls(json!({
            "name": name,
            "description": table.text("description"),
            "when": field.value["when"],
            "with": with,
            "inputs": inputs,
        }))
    };
    match field.value.is_array() {
        true => field.list().iter().map(|entry| overlay(None, entry)).collect(),
        false => field.entries().iter().map(|(name, entry)| overlay(Some(name), entry)).collect(),
    }
}

/// Rewrites Tessl's `{{ github.NAME.userId }}` as Rondo's `{{ accounts.github.NAME }}`, for the home's kind of forge.
pub(super) fn with_accounts(value: &Value, home: &Home<'_>) -> Value {
    static TESSL_ACCOUNT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\{\{\s*(github|linear)\.(\w+)\.userId\s*\}\}").expect("the pattern is well formed")
    });
    let text = TESSL_ACCOUNT.replace_all(&value.to_string(), "{{ accounts.$1.$2 }}").into_owned();
    text.replace("{{ accounts.github.", &format!("{{{{ accounts.{}.", home.forge)).parse().unwrap_or_default()
}

/// Rewrites Rondo's references to accounts as Tessl's.
pub(super) fn without_accounts(value: &Value) -> Value {
    static RONDO_ACCOUNT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\{\{\s*accounts\.(github|linear)\.(\w+)\s*\}\}").expect("the pattern is well formed")
    });
    RONDO_ACCOUNT.replace_all(&value.to_string(), "{{ $1.$2.userId }}").parse().unwrap_or_default()
}
