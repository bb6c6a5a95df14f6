//! `tessl.json`. Each action is a loop, and so is each trigger or schedule that has an action of its own.

use rondo_core::{
    definition::{
        Definition, KeysFile,
        reader::{self, Field, Table},
        slug,
    },
    problem::{Problem, suggest},
};
use serde_json::Value;

use super::{Home, action, triggers};
use crate::json::{Object, object, present};

const SECTIONS: [&str; 3] = ["actions", "triggers", "schedules"];

pub struct Entry {
    pub definition: Definition,
    pub section: &'static str,
    pub annotations: Object,
}

struct Draft {
    section: &'static str,
    keys: Value,
    annotations: Object,
    /// The paths of its action and of each of its triggers.
    action_at: String,
    triggers_at: Vec<String>,
}

/// Problems come with the field and the line at fault.
pub fn read_manifest(bytes: &[u8], home: &Home<'_>) -> Result<Vec<Entry>, Vec<Problem>> {
    let file = KeysFile::parse_json(bytes)?;
    let mut entries = Vec::new();
    let mut problems = Vec::new();
    for mut draft in reader::read(&file.keys, |root| read(root, home)).map_err(|problems| file.locate(problems))? {
        triggers::settle_modes(&mut draft.keys);
        match Definition::from_json(draft.keys) {
            Ok(definition) => {
                entries.push(Entry { definition, section: draft.section, annotations: draft.annotations })
            }
            Err(found) => problems
                .extend(found.into_iter().map(|one| triggers::relocate(one, &draft.action_at, &draft.triggers_at))),
        }
    }
    if problems.is_empty() { Ok(entries) } else { Err(file.locate(problems)) }
}

fn read(root: &Field<'_>, home: &Home<'_>) -> Vec<Draft> {
    let top = root.entries();
    let mut drafts = Vec::<Draft>::new();
    // Other keys are for Tessl's other tools. A misspelt section would archive all its loops.
    for (key, field) in top.iter().filter(|(key, _)| !SECTIONS.contains(key) && *key != "environment") {
        let near = suggest(key, &[&SECTIONS[..], &["environment"]].concat());
        if near.ends_with('?') && field.value.is_object() != near.contains("environment") {
            field.reject("unknown key", near);
        }
    }
    let part =
        |name: &str| top.iter().find(|(key, field)| *key == name && !field.value.is_null()).map(|(_, field)| field);
    let environment = part("environment").and_then(|field| {
        field.parse(|name| {
            (!name.contains("{{"))
                .then(|| slug(name))
                .ok_or_else(|| Problem::new("it cannot be a template", "give a name"))
        })
    });
    for section in SECTIONS {
        for (name, field) in part(section).map(Field::entries).unwrap_or_default() {
            match section {
                "actions" => drafts.push(Draft::new(name, section, &field, home)),
                _ => add_trigger(&mut drafts, (name, section), &field, home),
            }
        }
    }
    for draft in drafts.iter_mut().filter(|draft| draft.keys["environment"].is_null()) {
        draft.keys["environment"] = environment.clone().into();
        draft.keys = present(draft.keys.take());
    }
    drafts
}

fn add_trigger(drafts: &mut Vec<Draft>, (name, section): (&str, &'static str), field: &Field<'_>, home: &Home<'_>) {
    let is_schedule = section == "schedules";
    let kind = section.trim_end_matches('s');
    let is_flat = is_schedule && field.value["action"].is_null() && !field.value["skill"].is_null();
    let table = match (is_flat, is_schedule) {
        (true, _) => action::fields(field, &[&triggers::OF_SCHEDULES[..], &["tags", "concurrency"]].concat()),
        (false, true) => field.table(&[&triggers::OF_SCHEDULES[..], &["action"]].concat()),
        (false, false) => field.table(&[&triggers::OF_EVENTS[..], &["action"]].concat()),
    };
    let Some(action) = (if is_flat { Some(field.clone()) } else { table.require("action") }) else { return };
    let overrides = Some(&action).filter(|action| !action.value["use"].is_null());
    let place = if action.value.is_object() && overrides.is_none() {
        let is_taken = drafts.iter().any(|other| other.keys["name"] == name);
        drafts.push(Draft::inline(
            &if is_taken { format!("{name}-{kind}") } else { name.to_owned() },
            section,
            &action,
            home,
        ));
        Some(drafts.len() - 1)
    } else {
        declared(drafts, &table, action.value.get("use").unwrap_or(action.value))
    };
    let Some(draft) = place.map(|place| &mut drafts[place]) else { return };
    let mut all = rondo_core::definition::as_list(&draft.keys["triggers"]);
    let name = if all.iter().any(|other| other["name"] == name) { format!("{name}-{kind}") } else { name.to_owned() };
    all.push(if is_schedule { triggers::on_schedule } else { triggers::on_events }(&name, &table, overrides, home));
    draft.keys["triggers"] = all.into();
    draft.triggers_at.push(field.path.clone());
}

fn declared(drafts: &[Draft], trigger: &Table<'_>, name: &Value) -> Option<usize> {
    let names: Vec<&str> =
        drafts.iter().take_while(|it| it.section == "actions").filter_map(|it| it.keys["name"].as_str()).collect();
    let place = names.iter().position(|known| name == known);
    if place.is_none() {
        let remedy = if names.is_empty() {
            "add it to `actions`".into()
        } else {
            suggest(name.as_str().unwrap_or_default(), &names)
        };
        trigger.reject("action", format!("there is no action {name}"), remedy);
    }
    place
}

impl Draft {
    fn new(name: &str, section: &'static str, action: &Field<'_>, home: &Home<'_>) -> Self {
        let mut keys = action::blank(name, home);
        action::apply(action, &mut keys, home);
        if action.value.is_object() && crate::json::word(&action.value["skill"]).trim().is_empty() {
            action.reject("it has no `skill`", "add one");
        }
        let annotations = action::annotations(action.value);
        Self { section, keys, annotations, action_at: action.path.clone(), triggers_at: Vec::new() }
    }

    /// Of a flat schedule, the action is what is left without the schedule's own fields.
    fn inline(name: &str, section: &'static str, action: &Field<'_>, home: &Home<'_>) -> Self {
        let mut own = object(action.value);
        own.retain(|key, _| action.path.ends_with(".action") || !triggers::OF_SCHEDULES[..3].contains(&key.as_str()));
        if let Some(key) = action::ONLY_DECLARED.iter().find(|key| own.contains_key(**key)) {
            action.reject(format!("an inline action cannot have `{key}`"), "declare it in `actions`");
        }
        Self::new(name, section, &action.holding(&own.into()), home)
    }
}
