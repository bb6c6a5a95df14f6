//! The form's fields, each of which reads and writes some of a loop's keys.
//!
//! Invariant: a field that is left alone changes nothing, and a field that is edited changes only what it shows.

use rondo_core::{
    definition::{Definition, as_list},
    problem::Problem,
};
use serde_json::{Value, json};

use crate::web::shared::key_fields::{self, Format, get, set};

/// In the list of agents, a role has this before its name.
pub(super) const ROLE_PREFIX: &str = "role:";

#[derive(Clone, Copy)]
pub(super) enum Field {
    /// The value at this dotted path.
    Key(&'static str, Format),
    /// The address of each repository.
    Repos,
    /// The branch of the first repository.
    Base,
    /// An agent, or a role in its place.
    Agent,
    Deliver,
}

/// Every field but those of the schedules, with its name in the form.
pub(super) const ALL: [(&str, Field); 15] = [
    ("label", Field::Key("label", Format::Text)),
    ("name", Field::Key("name", Format::Text)),
    ("instructions", Field::Key("instructions", Format::Text)),
    ("repos", Field::Repos),
    ("base", Field::Base),
    ("agent", Field::Agent),
    ("model", Field::Key("model", Format::Text)),
    ("command", Field::Key("command", Format::Text)),
    ("environment", Field::Key("environment", Format::TextOrTable)),
    ("setup", Field::Key("setup", Format::Commands)),
    ("checks", Field::Key("checks", Format::Commands)),
    ("deliver", Field::Deliver),
    ("run_usd", Field::Key("limits.run.usd", Format::Number)),
    ("day_usd", Field::Key("limits.day.usd", Format::Number)),
    ("run_time", Field::Key("limits.run.time", Format::Text)),
];

impl Field {
    pub(super) fn show(self, keys: &Value) -> String {
        let text = |value: &Value| Format::Text.show(value);
        match self {
            Self::Key(path, format) => format.show(get(keys, path)),
            Self::Repos => as_list(&keys["repos"]).iter().map(|it| text(address_of(it))).collect::<Vec<_>>().join("\n"),
            Self::Base => as_list(&keys["repos"]).first().map(|first| text(&first["base"])).unwrap_or_default(),
            Self::Agent if keys["agent"].is_null() && !keys["role"].is_null() => {
                format!("{ROLE_PREFIX}{}", text(&keys["role"]))
            }
            Self::Agent => text(&keys["agent"]),
            Self::Deliver => {
                let form = text(if keys["deliver"].is_object() { &keys["deliver"]["as"] } else { &keys["deliver"] });
                if form.is_empty() { "patch".into() } else { form }
            }
        }
    }

    pub(super) fn write(self, keys: &mut Value, typed: &str) -> Result<(), Problem> {
        let given = Format::Text.read(typed)?;
        match self {
            Self::Key(path, format) => key_fields::set(keys, path, format.read(typed)?),
            Self::Repos => write_repos(keys, typed),
            Self::Base => write_base(keys, given)?,
            Self::Agent => {
                if self.show(keys).starts_with(ROLE_PREFIX) {
                    set(keys, "role", None);
                }
                let role = typed.strip_prefix(ROLE_PREFIX);
                role.into_iter().for_each(|role| set(keys, "role", Some(role.into())));
                set(keys, "agent", given.filter(|_| role.is_none()));
            }
            Self::Deliver => write_delivery(keys, typed),
        }
        Ok(())
    }

    /// Whether the problem is about a key that this field shows.
    pub(super) fn owns(self, problem: &Problem) -> bool {
        let key = problem.key.as_deref().unwrap_or_default();
        let is_below =
            |path: &str| key.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        // A missing connection is mended by another repository, or outside the form.
        let lacks_a_forge = (is_below("deliver") || is_below("triggers")) && problem.message.contains("repositor");
        match self {
            Self::Key(path, _) => is_below(path),
            Self::Repos => (is_below("repos") && key != "repos[0].base") || lacks_a_forge,
            Self::Base => key == "repos[0].base",
            Self::Agent => is_below("agent") || is_below("role"),
            Self::Deliver => is_below("deliver") && !lacks_a_forge,
        }
    }
}

fn address_of(repo: &Value) -> &Value {
    if repo.is_object() { &repo["repo"] } else { repo }
}

/// A repository keeps its other keys, also when its address is corrected.
fn write_repos(keys: &mut Value, typed: &str) {
    let old = as_list(&keys["repos"]);
    let addresses: Vec<&str> = typed.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let is_gone = |repo: &&Value| addresses.iter().all(|address| address_of(repo) != address);
    let entry = |(index, address): (usize, &&str)| match old
        .iter()
        .find(|repo| address_of(repo) == address)
        .or(old.get(index).filter(is_gone))
    {
        Some(Value::Object(known)) => {
            let mut known = known.clone();
            known.insert("repo".into(), json!(address));
            known.into()
        }
        _ => json!(address),
    };
    set_list(keys, "repos", addresses.iter().enumerate().map(entry).collect());
}

fn write_base(keys: &mut Value, base: Option<Value>) -> Result<(), Problem> {
    let mut repos = as_list(&keys["repos"]);
    match repos.first_mut() {
        Some(first) if first.is_object() => set(first, "base", base),
        Some(first) => base.into_iter().for_each(|base| *first = json!({"repo": first.clone(), "base": base})),
        None if base.is_some() => {
            return Err(Problem::new("there is no repository to have it", "give one, or leave this empty"));
        }
        None => {}
    }
    set_list(keys, "repos", repos);
    Ok(())
}

/// The keys that only suit another form of delivery go with that form.
fn write_delivery(keys: &mut Value, form: &str) {
    if !keys["deliver"].is_object() {
        return set(keys, "deliver", Some(form.into()));
    }
    set(keys, "deliver.as", Some(form.into()));
    let alone = json!({"name": "n", "command": "true", "deliver": keys["deliver"]});
    let unsuited = Definition::from_json(alone).err().into_iter().flatten().filter_map(|problem| problem.key);
    unsuited.filter(|key| key.starts_with("deliver.") && key != "deliver.as").for_each(|key| set(keys, &key, None));
}

/// A list of one that was written without its brackets stays so.
pub(super) fn set_list(keys: &mut Value, key: &str, mut items: Vec<Value>) {
    let was_alone = !keys[key].is_array() && !keys[key].is_null();
    set(keys, key, if items.is_empty() || (was_alone && items.len() == 1) { items.pop() } else { Some(items.into()) });
}
