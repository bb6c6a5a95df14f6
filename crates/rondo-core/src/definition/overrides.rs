//! `with` and `overlays`: keys that differ for some of a loop's runs.

use serde_json::{Map, Value, json};

use super::{
    Agent, Concurrency, Definition, Effort, SkillRef,
    agent::model_name,
    branch_name,
    filter::Filter,
    inputs::{self, Fillings},
    limits::some_time,
    plain_name,
    reader::{self, Field, Table},
    repos::inner_folder,
};
use crate::{
    problem::Problem,
    template::{Inputs, Template},
};

#[rustfmt::skip]
const KEYS: [&str; 11] = [
    "agent", "model", "effort", "instructions", "skill", "environment", "snapshot", "time", "base", "workdir", "concurrency",
];

/// A value replaces the loop's, and null removes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Overrides(Map<String, Value>);

/// It applies when its conditions hold, or else when a selector gives its name.
#[derive(Clone, Debug)]
pub(super) struct Overlay {
    name: Option<String>,
    when: Option<Filter>,
    pub(super) with: Overrides,
    pub(super) inputs: Fillings,
}

#[derive(Clone, Debug)]
pub(super) struct Overlays {
    pub(super) all: Vec<Overlay>,
    pub(super) selectors: Vec<Template>,
}

impl Overrides {
    pub fn from_json(keys: &Value) -> Result<Self, Vec<Problem>> {
        reader::read(&json!({"with": keys}), |root| Self::read(&root.table(&["with"])))
    }

    pub(super) fn read(parent: &Table<'_>) -> Self {
        let table = parent.table("with", &KEYS);
        table.parse("agent", str::parse::<Agent>);
        table.parse("model", model_name);
        table.word::<Effort>("effort");
        table.text("instructions");
        table.parse("skill", str::parse::<SkillRef>);
        table.parse("environment", plain_name);
        table.parse("snapshot", plain_name);
        table.parse("time", some_time);
        table.parse("base", branch_name);
        table.parse("workdir", inner_folder);
        Concurrency::read(&table);
        Self(parent.get("with").and_then(|with| with.value.as_object().cloned()).unwrap_or_default())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `base` and `workdir` are the first repository's. Concurrency keys are added to the loop's.
    pub fn apply(&self, keys: &mut Value) -> Result<(), Problem> {
        for (key, value) in &self.0 {
            match key.as_str() {
                "time" => json_patch::merge(keys, &json!({"limits": {"run": {"time": value}}})),
                "base" | "workdir" => {
                    let mut repos = as_list(&keys["repos"]);
                    match repos.first_mut() {
                        Some(first) if first.is_object() => first[key] = value.clone(),
                        Some(first) => *first = json!({"repo": first, key: value}),
                        None if value.is_null() => {}
                        None => return Err(Problem::new("the loop has no repository", "add `repos`").at_key(key)),
                    }
                    keys["repos"] = repos.into();
                }
                "concurrency" if value.is_object() => {
                    let both = [as_list(&keys[key]["keys"]), as_list(&value["keys"])].concat();
                    json_patch::merge(keys, &json!({key: value}));
                    keys[key]["keys"] = both.into();
                }
                _ => keys[key] = value.clone(),
            }
        }
        Ok(())
    }
}

impl Overlays {
    pub(super) fn read(root: &Table<'_>) -> Self {
        let overlay = |field: &Field<'_>| {
            let table = field.table(&["name", "description", "when", "with", "inputs"]);
            table.text("description");
            let name = table.text("name");
            let when = table.get("when").map(|when| Filter::over_inputs(&when));
            if name.is_none() && when.is_none() {
                field.reject("nothing chooses it", "give it a `when`, or a `name` for `select_overlays`");
            }
            Some(Overlay { name, when, with: Overrides::read(&table), inputs: inputs::read(&table) })
        };
        let all = root.list("overlays", overlay);
        let selector = |text: &str| match text.parse::<Template>()? {
            _ if !text.contains("{{") && all.iter().all(|overlay| overlay.name.as_deref() != Some(text)) => {
                Err(Problem::new(format!("there is no overlay `{text}`"), "add it to `overlays`"))
            }
            template => Ok(template),
        };
        Self { selectors: root.list("select_overlays", |field| field.parse(selector)), all }
    }

    /// In the order in which they apply.
    pub(super) fn chosen(&self, inputs: &Inputs) -> Vec<&Overlay> {
        let as_payload = json!(inputs);
        let holds = |overlay: &&Overlay| overlay.when.as_ref().is_some_and(|when| when.miss(&as_payload).is_none());
        let selected = self.selectors.iter().filter_map(|selector| {
            let name = Some(selector.fill(&Value::Null, inputs, str::to_owned));
            self.all.iter().find(|overlay| overlay.name == name)
        });
        self.all.iter().filter(holds).chain(selected).collect()
    }
}

impl Definition {
    /// Itself, and what each overlay and each trigger makes of it.
    pub fn variants(&self) -> Vec<Self> {
        let all = self
            .overlays
            .all
            .iter()
            .map(|overlay| &overlay.with)
            .chain(self.triggers.iter().map(|trigger| &trigger.with));
        let changed =
            all.filter(|with| !with.is_empty()).filter_map(|with| self.clone().overridden([with].into_iter()).ok());
        [self.clone()].into_iter().chain(changed).collect()
    }

    /// The later of two wins.
    pub(super) fn overridden<'a>(self, all: impl Iterator<Item = &'a Overrides>) -> Result<Self, Problem> {
        let all: Vec<&Overrides> = all.filter(|overrides| !overrides.is_empty()).collect();
        if all.is_empty() {
            return Ok(self);
        }
        let mut keys = self.keys;
        all.iter().try_for_each(|overrides| overrides.apply(&mut keys))?;
        Self::from_json(keys).map_err(|mut problems| problems.remove(0))
    }
}

/// The items of a key that takes a list, or a lone value.
pub fn as_list(value: &Value) -> Vec<Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.clone(),
        lone => vec![lone.clone()],
    }
}
