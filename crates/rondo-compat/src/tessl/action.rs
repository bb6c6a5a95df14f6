//! An action, as the keys of a loop, and the overrides of one as a `with`.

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

use super::{ANNOTATION, Home};
use crate::json::{Object, object, present, unless_empty, word};

/// Each with its key in a `with`. Of two with the same key the later wins.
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
pub(super) const ONLY_DECLARED: [&str; 3] = ["params", "overlays", "selectOverlays"];
/// What a field that is removed goes back to.
const DEFAULTS: [(&str, &str); 2] = [("agent", "claude"), ("time", "2h")];

/// The keys of a loop before its action is read.
pub(super) fn blank(name: &str, home: &Home<'_>) -> Value {
    // Tessl's agents write to the forge themselves, and other loops see their pull requests through.
    let deliver = json!({"as": "pull_request", "max_open": 25, "watch_ci": false, "fix_reviews": false, "allow": ["comment", "label", "issue"]});
    present(json!({
        "name": name,
        "agent": DEFAULTS[0].1,
        "layout": "tessl",
        "repos": home.repo.map(|repo| [repo]),
        "deliver": home.repo.is_some_and(|repo| repo.contains("://")).then_some(deliver),
        "concurrency": unlimited(),
        "limits": {"run": {"time": DEFAULTS[1].1}},
    }))
}

/// The concurrency of an action that declares none.
pub(super) fn unlimited() -> Value {
    json!({"mode": "allow"})
}

/// The overrides, and these.
pub(super) fn fields<'a>(field: &Field<'a>, also: &[&str]) -> Table<'a> {
    field.table(&[&OVERRIDES.map(|(theirs, _)| theirs)[..], &["inputs", "description"], also].concat())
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
            "description" | "tags" => keys[name] = unless_empty(value),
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
    for template in written.iter().filter_map(|text| word(text.get("key").unwrap_or(text)).parse::<Template>().ok()) {
        for name in template.inputs() {
            if keys["params"][name].is_null() && keys["inputs"][name].is_null() {
                keys["params"][name] = "required".into();
            }
        }
    }
    *keys = present(keys.take());
}

/// Which of the two fields named the snapshot.
pub(super) fn annotations(action: &Value) -> Object {
    let named =
        present(json!({"snapshotFamily": action["snapshotFamily"], "sandboxSnapshot": action["sandboxSnapshot"]}));
    object(&present(json!({ANNOTATION: unless_empty(named)})))
}

pub(super) fn overrides(field: &Field<'_>) -> Object {
    let entries = if field.value.is_object() { field.entries() } else { Vec::new() };
    let mut with = Object::new();
    for (theirs, ours) in OVERRIDES {
        let Some((_, field)) = entries.iter().find(|(name, _)| *name == theirs) else { continue };
        if field.value.is_null() || field.value.as_str().is_some_and(|text| text.trim().is_empty()) {
            with.entry(ours).or_insert(json!(DEFAULTS.iter().find(|(key, _)| *key == ours).map(|(_, usual)| usual)));
            continue;
        }
        let checked = |text: &str| {
            let value = translate(ours, text)?;
            Overrides::from_json(&json!({ours: value})).map(|_| value).map_err(|mut problems| problems.remove(0))
        };
        with.extend(field.parse(checked).map(|value| (ours.to_owned(), value.into())));
    }
    with
}

fn translate(key: &str, text: &str) -> Result<String, Problem> {
    Ok(match (key, text.to_lowercase().as_str()) {
        ("agent", "claude-code") => "claude".into(),
        ("agent", "tessl-agent") => "tessl".into(),
        ("environment" | "snapshot", _) if text.contains("{{") => {
            return Err(Problem::new("it cannot be a template", "give a name"));
        }
        ("environment" | "snapshot", _) => slug(text),
        ("skill", _) => {
            let ours = match text.strip_prefix("file:") {
                Some(path) if path.starts_with('/') => path.to_owned(),
                Some(path) => format!("./{path}"),
                None if skills::built_in(text).is_some() => text.to_owned(),
                None => format!("registry:{text}"),
            };
            let remedy = "write WORKSPACE/PLUGIN or file:FOLDER, with #SKILL if it has several";
            ours.parse::<SkillRef>().map_err(|_| Problem::new(format!("`{text}` is not a skill"), remedy))?.to_string()
        }
        _ => text.to_owned(),
    })
}

pub(super) fn concurrency(field: &Field<'_>, usual_mode: Option<&str>) -> Value {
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
    present(json!({"keys": field.value["keys"], "debounce": debounce, "mode": mode.or(usual_mode)}))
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
        let keys = json!({"optional": table.flag("optional"), "hidden": table.flag("actionOnly"), "description": table.text("description")});
        (name.to_owned(), present(keys))
    };
    field.entries().into_iter().map(param).collect()
}

/// A mapping by name, or a list in which each has a `when`.
fn overlays(field: &Field<'_>, home: &Home<'_>) -> Value {
    let overlay = |name: Option<&str>, field: &Field<'_>| {
        let table = fields(field, &["when"]);
        let inputs = with_accounts(&field.value["inputs"], home);
        let with = unless_empty(overrides(field));
        present(
            json!({"name": name, "description": table.text("description"), "when": field.value["when"], "with": with, "inputs": inputs}),
        )
    };
    match field.value.is_array() {
        true => field.list().iter().map(|one| overlay(None, one)).collect(),
        false => field.entries().iter().map(|(name, one)| overlay(Some(name), one)).collect(),
    }
}

/// `{{ github.NAME.userId }}` is `{{ accounts.github.NAME }}`.
pub(super) fn with_accounts(value: &Value, home: &Home<'_>) -> Value {
    static THEIRS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\{\{\s*(github|linear)\.(\w+)\.userId\s*\}\}").expect("the pattern is well formed")
    });
    let text = THEIRS.replace_all(&value.to_string(), "{{ accounts.$1.$2 }}").into_owned();
    text.replace("{{ accounts.github.", &format!("{{{{ accounts.{}.", home.forge)).parse().unwrap_or_default()
}

pub(super) fn without_accounts(value: &Value) -> Value {
    static OURS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\{\{\s*accounts\.(github|linear)\.(\w+)\s*\}\}").expect("the pattern is well formed")
    });
    OURS.replace_all(&value.to_string(), "{{ $1.$2.userId }}").parse().unwrap_or_default()
}
