//! A loop's definition: the keys of a loop file, or the same keys as JSON.

mod accounts;
mod agent;
mod concurrency;
mod connection;
mod connector;
mod context;
mod deliver;
mod environment;
mod equipment;
mod file;
mod filter;
mod forge;
mod inputs;
mod limits;
mod metric;
mod network;
mod notify;
mod overrides;
mod package;
mod place;
mod plan;
pub mod reader;
mod repos;
mod roles;
mod senders;
mod skill;
#[cfg(test)]
mod tests;
mod triggers;

use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::Value;

pub use self::{
    accounts::{Accounts, missing_account},
    agent::{Effort, Protocol, Provider, Worker, is_word, role_name},
    concurrency::{Concurrency, Mode},
    connection::{Connection, Security, Smtp, source_key},
    connector::{Connector, Remote, web_address},
    context::ContextRef,
    deliver::{Deliver, Form, Leave},
    environment::{Environment, Setup, ToolRef},
    equipment::{EnvironmentRef, Equipment, Layout, ToolAccess, plain_name, slug, variable_name},
    file::{KeysFile, LARGEST_FILE, LoopFile, write_file, write_keys},
    forge::{Forge, ForgeKind, Linear, Login},
    inputs::check_inputs,
    limits::{Limits, Pool, RunLimits},
    metric::Metric,
    network::{HostRule, Network},
    notify::{Destination, Listener},
    overrides::{Overrides, as_list},
    package::{Agent, Builtin, Package, Source},
    place::{Place, worker_label},
    plan::{Cause, Plan},
    repos::{RepoRef, branch_name, repo_key, workdir},
    roles::{Reviewer, check_role},
    skill::SkillRef,
    triggers::{Trigger, TriggerKind},
};
pub(crate) use self::{file::front_matter, plan::Variation};
use self::{
    inputs::{Fillings, Param},
    overrides::Overlays,
    reader::{Field, Table},
};
use crate::{
    events,
    paths::{Globs, Protection},
    problem::Problem,
    run::Outcome,
    units::{KIB, show_size},
};

const LONGEST_INSTRUCTIONS: u64 = 512 * KIB;
#[rustfmt::skip]
const KEYS: [&str; 42] = [
    "name", "label", "description", "tags", "template", "instructions", "skill",
    "agent", "command", "protocol", "model", "effort", "role", "reviewer",
    "repos", "triggers", "inputs", "params", "overlays", "select_overlays", "concurrency",
    "setup", "only_if", "checks", "evidence", "protect", "carry", "metric", "until",
    "limits", "deliver", "network", "notify",
    "environment", "snapshot", "secrets", "skills", "connectors", "context", "rondo_tools", "layout", "runs_on",
];

/// A valid definition. It is stored and shown as the keys that were written, without defaults.
#[derive(Clone, Debug)]
pub struct Definition {
    keys: Value,
    pub name: String,
    pub instructions: String,
    pub worker: Worker,
    pub reviewer: Option<Reviewer>,
    pub repos: Vec<RepoRef>,
    pub triggers: Vec<Trigger>,
    inputs: Fillings,
    params: Vec<Param>,
    overlays: Overlays,
    accounts: Vec<String>,
    pub notify: Vec<Listener>,
    pub concurrency: Concurrency,
    pub carry: bool,
    pub metric: Option<Metric>,
    pub until: Vec<Outcome>,
    pub setup: Vec<String>,
    pub only_if: Vec<String>,
    pub checks: Vec<String>,
    /// Whether the checks are also run on other trees than the result.
    pub evidence: bool,
    pub protect: Protection,
    pub limits: Limits,
    pub network: Option<Network>,
    pub equipment: Equipment,
    pub deliver: Deliver,
    /// The label that a worker must have.
    pub runs_on: Option<String>,
}

impl Definition {
    /// Validates the keys, and lists every problem with them.
    pub fn from_json(keys: Value) -> Result<Self, Vec<Problem>> {
        file::check_bulk(&keys).map_err(|problem| vec![problem])?;
        Self::of_any_bulk(keys)
    }

    /// For what is stored, which roles and overlays may have added to.
    fn of_any_bulk(keys: Value) -> Result<Self, Vec<Problem>> {
        let definition = reader::read(&keys, |root| Self::read(&root.table(&KEYS)))?;
        Ok(Self { keys, ..definition })
    }

    fn read(root: &Table<'_>) -> Self {
        root.text("label");
        root.text("description");
        root.text("template");
        root.list("tags", Field::text);
        let worker = Worker::read(root);
        let concurrency = Concurrency::read(root);
        let carry = root.flag("carry") == Some(true);
        if carry && (concurrency.mode == Some(Mode::Allow) || !concurrency.keys.is_empty()) {
            root.reject(
                "carry",
                "runs that overlap would each drop the other's work",
                "use no concurrency keys, and a mode other than `allow`",
            );
        }
        let equipment = Equipment::read(root);
        let definition = Self {
            keys: Value::Null,
            params: inputs::read_params(root),
            overlays: Overlays::read(root),
            accounts: ["inputs", "overlays"]
                .iter()
                .filter_map(|key| root.get(key))
                .flat_map(|it| accounts::named(it.value))
                .collect(),
            inputs: inputs::read(root),
            notify: root.list("notify", Listener::read),
            carry,
            metric: Metric::read(root),
            name: root.require("name").and_then(|name| name.parse(loop_name)).unwrap_or_default(),
            instructions: read_instructions(root, &worker),
            worker,
            reviewer: Reviewer::read(root),
            repos: repos::read(root),
            triggers: triggers::read(root),
            concurrency,
            until: root.list("until", Field::word),
            setup: equipment
                .layout
                .map(Layout::setup_hook)
                .into_iter()
                .chain(root.list("setup", Field::text))
                .collect(),
            only_if: root.list("only_if", Field::text),
            checks: root.list("checks", Field::text),
            evidence: root.flag("evidence") != Some(false),
            protect: Protection::new(root.list("protect", |glob| glob.parse(Globs::validate))),
            limits: Limits::read(root),
            network: Network::read(root),
            equipment,
            deliver: Deliver::read(root),
            runs_on: root.parse("runs_on", worker_label),
        };
        let keys = definition.concurrency.keys.iter().map(|(template, _)| ("concurrency", template));
        for (key, template) in keys.chain(definition.overlays.selectors.iter().map(|it| ("select_overlays", it))) {
            for name in template.inputs().filter(|name| !definition.has_input(name)) {
                root.reject(key, format!("there is no input `{name}`"), "add it to `inputs` or `params`");
            }
        }
        definition
    }

    pub fn keys(&self) -> &Value {
        &self.keys
    }

    /// What people call it.
    pub fn label(&self) -> &str {
        self.keys["label"].as_str().unwrap_or(&self.name)
    }

    pub fn needs_a_forge(&self) -> bool {
        let mut patterns = self.triggers.iter().flat_map(Trigger::patterns);
        self.deliver.writes() || patterns.any(|pattern| events::forge_of(pattern).is_some())
    }

    /// Whether it names anything that can change while a run goes on.
    pub fn names_equipment(&self) -> bool {
        let Equipment { environment, snapshot, secrets, skills, connectors, .. } = &self.equipment;
        let is_registered = |worker: &Worker| matches!(worker.agent, Some(Agent::Registered { .. }));
        environment.is_some()
            || snapshot.is_some()
            || secrets.len() + skills.len() + connectors.len() > 0
            || self.workers().any(is_registered)
    }

    /// The zone in which the loop's days begin and its dates are told: the first that a trigger names, else UTC.
    pub fn zone(&self) -> TimeZone {
        self.triggers.iter().find_map(|trigger| trigger.zone.clone()).unwrap_or(TimeZone::UTC)
    }

    /// The first `count` slots of all triggers that are later than `from`.
    pub fn next_slots(&self, from: Timestamp, count: usize) -> Vec<Timestamp> {
        let schedules = self.triggers.iter().filter_map(Trigger::schedule);
        let mut slots: Vec<Timestamp> = schedules.flat_map(|schedule| schedule.slots(from).take(count)).collect();
        slots.sort();
        slots.dedup();
        slots.truncate(count);
        slots
    }
}

fn loop_name(name: &str) -> Result<String, Problem> {
    if name.chars().count() > 100 || name.contains(|c: char| c.is_control() || c == '/') {
        let remedy = "use up to 100 characters on one line, with no slash; `label` takes free text";
        return Err(Problem::new(format!("`{name}` cannot name a loop"), remedy));
    }
    Ok(name.to_owned())
}

fn read_instructions(root: &Table<'_>, worker: &Worker) -> String {
    let instructions = match root.get("instructions") {
        Some(Field { value: Value::String(text), .. }) => text.trim().to_owned(),
        other => other.and_then(|field| field.text()).unwrap_or_default(),
    };
    if instructions.is_empty()
        && root.get("skill").is_none()
        && (worker.driven().is_some() || worker.protocol.is_some())
    {
        root.reject("instructions", "the agent has no task", "write it; in a file, below the second `---`");
    }
    if instructions.len() as u64 > LONGEST_INSTRUCTIONS {
        let remedy = "keep long material in the repository, and point the agent to it";
        root.reject("instructions", format!("they are over {}", show_size(LONGEST_INSTRUCTIONS)), remedy);
    }
    instructions
}

impl Serialize for Definition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.keys.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Definition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::of_any_bulk(Value::deserialize(deserializer)?).map_err(|problems| D::Error::custom(&problems[0]))
    }
}
