//! Reads `tessl.json`. Each action is a loop, and so is each trigger or schedule that has an action of its own.

use rondo_core::{
    adapters::Declaration,
    definition::{
        Definition, KeysFile, as_list,
        reader::{self, Field, Table},
        slug,
    },
    events::ForgeKind,
    problem::{Problem, suggest},
};
use serde_json::Value;

use super::{action, project::Home, triggers};
use crate::json::{Object, object, str_of, without_nulls};

pub const MANIFEST: &str = "tessl.json";
const SECTIONS: [&str; 3] = ["actions", "triggers", "schedules"];

/// One loop of a manifest.
pub struct Entry {
    pub definition: Definition,
    /// The section of the manifest that declares the loop.
    pub section: &'static str,
    pub annotations: Object,
}

/// The keys of a loop while the manifest is read, before they are validated.
struct Draft {
    section: &'static str,
    keys: Value,
    annotations: Object,
    /// The path of the loop's action in the manifest.
    action_at: String,
    /// The path of each of the loop's triggers in the manifest.
    triggers_at: Vec<String>,
}

/// Reads the loops of a manifest. Each problem names the field and the line at fault.
pub fn read_manifest(bytes: &[u8], home: &Home<'_>) -> Result<Vec<Entry>, Vec<Problem>> {
    let file = KeysFile::parse_json(bytes)?;
    let mut entries = Vec::new();
    let mut problems = Vec::new();
    for mut draft in reader::read(&file.keys, |root| read(root, home)).map_err(|problems| file.locate(problems))? {
        triggers::set_default_modes(&mut draft.keys);
        match Definition::from_json(draft.keys) {
            Ok(definition) => {
                entries.push(Entry { definition, section: draft.section, annotations: draft.annotations })
            }
            Err(found) => problems.extend(
                found.into_iter().map(|problem| triggers::relocate(problem, &draft.action_at, &draft.triggers_at)),
            ),
        }
    }
    if problems.is_empty() { Ok(entries) } else { Err(file.locate(problems)) }
}

/// Reads a manifest for the repository sync.
pub(crate) fn declarations(bytes: &[u8], repo: &str, forge: ForgeKind) -> Result<Vec<Declaration>, Vec<Problem>> {
    let declaration = |Entry { definition, section, annotations }| Declaration {
        text: None,
        definition,
        section: Some(section.into()),
        annotations,
    };
    Ok(read_manifest(bytes, &Home { repo: Some(repo), forge })?.into_iter().map(declaration).collect())
}

fn read(root: &Field<'_>, home: &Home<'_>) -> Vec<Draft> {
    let top = root.entries();
    let mut drafts = Vec::<Draft>::new();
    // Other keys belong to Tessl's other tools and are ignored. A key that is close to a section's name is refused,
    // because a misspelt section would archive all of its loops.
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
                _ => add_trigger(&mut drafts, name, section, &field, home),
            }
        }
    }
    for draft in drafts.iter_mut().filter(|draft| draft.keys["environment"].is_null()) {
        draft.keys["environment"] = environment.clone().into();
        draft.keys = without_nulls(draft.keys.take());
    }
    drafts
}

/// Adds a trigger or a schedule to the loop of the action that it uses, or to a new loop if its action is inline.
fn add_trigger(drafts: &mut Vec<Draft>, name: &str, section: &'static str, field: &Field<'_>, home: &Home<'_>) {
    let is_schedule = section == "schedules";
    let kind = section.trim_end_matches('s');
    let is_flat = is_schedule && field.value["action"].is_null() && !field.value["skill"].is_null();
    let table = match (is_flat, is_schedule) {
        (true, _) => action::fields(field, &[&triggers::SCHEDULE_FIELDS[..], &["tags", "concurrency"]].concat()),
        (false, true) => field.table(&[&triggers::SCHEDULE_FIELDS[..], &["action"]].concat()),
        (false, false) => field.table(&[&triggers::EVENT_FIELDS[..], &["action"]].concat()),
    };
    let Some(action) = (if is_flat { Some(field.clone()) } else { table.require("action") }) else { return };
    let overrides = Some(&action).filter(|action| !action.value["use"].is_null());
    let index = if action.value.is_object() && overrides.is_none() {
        let is_taken = drafts.iter().any(|other| other.keys["name"] == name);
        drafts.push(Draft::inline(
            &if is_taken { format!("{name}-{kind}") } else { name.to_owned() },
            section,
            &action,
            home,
        ));
        Some(drafts.len() - 1)
    } else {
        find_action(drafts, &table, action.value.get("use").unwrap_or(action.value))
    };
    let Some(draft) = index.map(|index| &mut drafts[index]) else { return };
    let mut all = as_list(&draft.keys["triggers"]);
    let name = if all.iter().any(|other| other["name"] == name) { format!("{name}-{kind}") } else { name.to_owned() };
    all.push(if is_schedule { triggers::on_schedule } else { triggers::on_events }(&name, &table, overrides, home));
    draft.keys["triggers"] = all.into();
    draft.triggers_at.push(field.path.clone());
}

/// Finds the index of the draft of the action with this name, or rejects the trigger that uses it.
fn find_action(drafts: &[Draft], trigger: &Table<'_>, name: &Value) -> Option<usize> {
    let names: Vec<&str> = drafts
        .iter()
        .take_while(|draft| draft.section == "actions")
        .filter_map(|draft| draft.keys["name"].as_str())
        .collect();
    let index = names.iter().position(|known| name == known);
    if index.is_none() {
        let remedy = if names.is_empty() {
            "add it to `actions`".into()
        } else {
            suggest(name.as_str().unwrap_or_default(), &names)
        };
        trigger.reject("action", format!("there is no action {name}"), remedy);
    }
    index
}

impl Draft {
    fn new(name: &str, section: &'static str, action: &Field<'_>, home: &Home<'_>) -> Self {
        let mut keys = action::blank(name, home);
        action::apply(action, &mut keys, home);
        if action.value.is_object() && str_of(&action.value["skill"]).trim().is_empty() {
            action.reject("it has no `skill`", "add one");
        }
        let annotations = action::annotations(action.value);
        Self { section, keys, annotations, action_at: action.path.clone(), triggers_at: Vec::new() }
    }

    /// Makes the draft of an inline action. In a flat schedule, the action is what is left without the schedule's own
    /// fields.
    fn inline(name: &str, section: &'static str, action: &Field<'_>, home: &Home<'_>) -> Self {
        let mut own = object(action.value);
        own.retain(|key, _| {
            action.path.ends_with(".action") || !triggers::SCHEDULE_FIELDS[..3].contains(&key.as_str())
        });
        if let Some(key) = action::ONLY_DECLARED.iter().find(|key| own.contains_key(**key)) {
            action.reject(format!("an inline action cannot have `{key}`"), "declare it in `actions`");
        }
        Self::new(name, section, &action.holding(&own.into()), home)
    }
}
