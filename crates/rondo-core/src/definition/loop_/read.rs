//! Turns a loop's keys into a [`Definition`], whether they are a user's input, are stored, or are stored keys to which
//! something has been added.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::Definition;
use crate::{
    definition::{
        agent::{AgentConfig, Reviewer, StageAgent, Stages},
        connections::Listener,
        equipment::{Equipment, Network},
        names::{loop_name, read_glob, worker_label},
        reader::{self, Field, Origin, Table, Understood},
        settings::{Concurrency, Deliver, Limits, Metric, read_repos, read_workdir},
        size::check_size,
        triggers::read_triggers,
        variants::{InputTemplates, Overlays, Param, accounts_named_in},
        written::WrittenKeys,
    },
    paths::Protection,
    problem::Problem,
    units::{KIB, show_size},
};

const LONGEST_INSTRUCTIONS: u64 = 512 * KIB;

impl Definition {
    /// Validates a user's keys, and lists every problem with them.
    pub fn from_json(keys: Value) -> Result<Self, Vec<Problem>> {
        check_size(&keys).map_err(|problem| vec![problem])?;
        let read = Self::load(Origin::Input, &keys)?;
        Ok(Self { keys, ..read.value })
    }

    /// Loads stored keys, and applies no rule for input. Only a value that cannot be understood is an error.
    pub fn from_stored(keys: Value) -> Result<Self, Vec<Problem>> {
        let read = Self::load(Origin::Stored, &keys)?;
        Ok(Self { keys, ..read.value })
    }

    /// Loads stored keys whatever they hold, so that a loop with a [`fault`](Self::fault) can still be listed, stopped,
    /// mended and archived.
    pub fn salvage(keys: Value) -> Self {
        let (read, errors) =
            reader::read_all(Origin::Stored, &keys, |root| Self::read(&root.table(WrittenKeys::NAMES)));
        let fault = errors.first().map(|problem| format!("its stored definition cannot be read: {problem}"));
        Self { keys, fault, ..read.value }
    }

    /// Reads `keys`, which are this definition's own with something added. What was added is input, so a broken rule
    /// is an error, unless `is_same` matches it to one that this definition's own keys already break.
    pub(super) fn amended(&self, keys: Value, is_same: fn(&Problem, &Problem) -> bool) -> Result<Self, Vec<Problem>> {
        let Understood { value, mut broken_rules } = Self::load_with_broken_rules(&keys)?;
        if !broken_rules.is_empty() {
            let excused = Self::load_with_broken_rules(&self.keys)?.broken_rules;
            broken_rules.retain(|problem| !excused.iter().any(|old| is_same(old, problem)));
        }
        if broken_rules.is_empty() { Ok(Self { keys, ..value }) } else { Err(broken_rules) }
    }

    fn load_with_broken_rules(keys: &Value) -> Result<Understood<Self>, Vec<Problem>> {
        let mut read = Self::load(Origin::Stored, keys)?;
        if let Err(too_large) = check_size(keys) {
            read.broken_rules.insert(0, too_large);
        }
        Ok(read)
    }

    /// Reads every field but `keys`, which the caller moves in.
    fn load(origin: Origin, keys: &Value) -> Result<Understood<Self>, Vec<Problem>> {
        reader::read_from(origin, keys, |root| Self::read(&root.table(WrittenKeys::NAMES)))
    }

    fn read(root: &Table<'_>) -> Self {
        let label = root.get("label").as_ref().and_then(read_free_text);
        let description = root.get("description").as_ref().and_then(read_free_text);
        let template = root.text("template");
        let tags = root.list("tags", read_free_text);
        let agent = AgentConfig::read_keys(root);
        let stages = Stages::read(root, &agent);
        let concurrency = Concurrency::read(root);
        let carry = root.flag("carry") == Some(true);
        if carry && concurrency.allows_overlap() {
            let remedy = "use no concurrency keys, and a mode other than `allow`";
            root.reject_input("carry", "runs that overlap would each drop the other's work", remedy);
        }
        let equipment = Equipment::read(root);
        let repos = read_repos(root);
        let with_placeholders = ["inputs", "overlays"].iter().filter_map(|key| root.get(key));
        let definition = Self {
            keys: Value::Null,
            fault: None,
            label,
            description,
            tags,
            template,
            params: root.entries("params", Param::read),
            overlays: Overlays::read(root),
            accounts: with_placeholders.flat_map(|field| accounts_named_in(field.value)).collect(),
            inputs: InputTemplates::read(root),
            notify: root.list("notify", Listener::read),
            carry,
            metric: Metric::read(root),
            name: root.require("name").and_then(|name| name.checked_text(loop_name)).unwrap_or_default(),
            instructions: read_instructions(root, &stages),
            agent,
            reviewer: Reviewer::read(root),
            workdir: read_workdir(root, &repos),
            repos,
            triggers: read_triggers(root),
            concurrency,
            until: root.list("until", Field::word),
            setup: root.list("setup", Field::text),
            only_if: root.list("only_if", Field::text),
            checks: root.list("checks", Field::text),
            evidence: root.flag("evidence") != Some(false),
            protect: Protection::new(root.list("protect", read_glob)),
            limits: Limits::read(root),
            network: Network::read(root),
            equipment,
            deliver: Deliver::read(root, &stages),
            stages,
            runs_on: root
                .get("runs_on")
                .and_then(|field| field.parse_or_keep(worker_label, |label| Some(label.to_lowercase()))),
        };
        definition.check_placeholders(root);
        definition
    }

    /// Checks that each `{{ inputs.NAME }}` names an input that the loop has.
    fn check_placeholders(&self, root: &Table<'_>) {
        let in_keys = self.concurrency.templates().map(|template| ("concurrency", template));
        let in_selectors = self.overlays.selectors.iter().map(|template| ("select_overlays", template));
        for (key, template) in in_keys.chain(in_selectors) {
            for name in template.inputs().filter(|name| !self.has_input(name)) {
                root.reject_input(key, format!("there is no input `{name}`"), "add it to `inputs` or `params`");
            }
        }
    }

    fn has_input(&self, name: &str) -> bool {
        self.inputs.has(name)
            || self.triggers.iter().any(|trigger| trigger.inputs.has(name))
            || self.params.iter().any(|param| param.name == name)
    }
}

/// Reads text that is only shown, and keeps the white space around it, so that a client gets back what it sent.
fn read_free_text(field: &Field<'_>) -> Option<String> {
    field.parse(|trimmed| Ok(field.value.as_str().unwrap_or(trimmed).to_owned()))
}

fn read_instructions(root: &Table<'_>, stages: &Stages) -> String {
    let instructions = match root.get("instructions") {
        Some(Field { value: Value::String(text), .. }) => text.trim().to_owned(),
        other => other.and_then(|field| field.text()).unwrap_or_default(),
    };
    let needs_a_task = |StageAgent { config, instructions, .. }: &StageAgent| {
        instructions.is_empty() && (config.builtin().is_some() || config.protocol.is_some())
    };
    let mut agents = stages.iter().filter(|stage| stage.instructions.is_empty()).flat_map(|stage| &stage.agents);
    if instructions.is_empty() && root.get("skill").is_none() && agents.any(needs_a_task) {
        root.reject_input("instructions", "the agent has no task", "write it; in a file, below the second `---`");
    }
    if instructions.len() as u64 > LONGEST_INSTRUCTIONS {
        let remedy = "keep long material in the repository, and point the agent to it";
        root.reject_input("instructions", format!("they are over {}", show_size(LONGEST_INSTRUCTIONS)), remedy);
    }
    instructions
}

impl Serialize for Definition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.keys.serialize(serializer)
    }
}

/// Loads a stored definition. A user's input must go through [`Definition::from_json`] instead.
impl<'de> Deserialize<'de> for Definition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::salvage(Value::deserialize(deserializer)?))
    }
}
