//! The definition of a whole loop, and what a fire or a role makes of it.

mod ceilings;
mod matching;
mod place;
mod plan;
mod read;
mod roles;
mod trying;

use jiff::{Timestamp, tz::TimeZone};
use serde_json::Value;

pub(crate) use self::plan::Variation;
pub use self::{
    ceilings::Ceilings,
    place::Place,
    plan::{FireParameters, Plan, Purpose},
    roles::check_role,
};
use crate::{
    definition::{
        agent::{Agent, AgentConfig, Reviewer, Stages},
        connections::Listener,
        equipment::{Equipment, Network},
        settings::{Concurrency, Deliver, Limits, Metric, RepoRef},
        triggers::{Trigger, TriggerKind},
        variants::{AskedInput, InputTemplates, Overlays, Param},
    },
    events,
    outcome::Outcome,
    paths::Protection,
};

/// A loop's definition, with its defaults filled in. It is stored and shown as the keys that were written, without
/// those defaults.
#[derive(Clone, Debug)]
pub struct Definition {
    keys: Value,
    /// Why the stored keys cannot be understood, if they cannot. The other fields then hold what could be read, and
    /// nothing may run by them.
    pub fault: Option<String>,
    pub name: String,
    /// Free text that people see in place of the name.
    pub label: Option<String>,
    pub description: Option<String>,
    pub tags: Vec<String>,
    /// The name of the ready-made loop that this one began as.
    pub template: Option<String>,
    pub instructions: String,
    /// The loop's own agent keys, which its stages and candidates take where they have none.
    pub agent: AgentConfig,
    pub stages: Stages,
    pub reviewer: Option<Reviewer>,
    pub repos: Vec<RepoRef>,
    /// The folder in which commands start, from the top of the workspace.
    pub workdir: String,
    pub triggers: Vec<Trigger>,
    inputs: InputTemplates,
    params: Vec<Param>,
    overlays: Overlays,
    /// The accounts that placeholders in the loop's inputs and overlays name.
    accounts: Vec<String>,
    pub notify: Vec<Listener>,
    pub concurrency: Concurrency,
    /// Whether each run starts from the last good result.
    pub carry: bool,
    pub metric: Option<Metric>,
    /// The outcomes that complete the loop.
    pub until: Vec<Outcome>,
    /// The owner's shell lines that prepare the workspace in every run.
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
    /// Gives the keys as they were written.
    pub fn keys(&self) -> &Value {
        &self.keys
    }

    /// Gives what people call the loop: its label, or else its name.
    pub fn label(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.name)
    }

    /// Gives the agent or command of each stage and candidate.
    pub fn working_agents(&self) -> impl Iterator<Item = &AgentConfig> {
        self.stages.iter().flat_map(|stage| &stage.agents).map(|agent| &agent.config)
    }

    /// Gives the one agent that stands for the loop where only one can be named: that of its last agent stage, or the
    /// first of that stage's candidates.
    pub fn main_agent(&self) -> &AgentConfig {
        self.stages[self.stages.last_agent()].agents.first().map_or(&self.agent, |agent| &agent.config)
    }

    /// Gives the agents that do the work, and then the reviewer if there is one.
    pub fn agents(&self) -> impl Iterator<Item = &AgentConfig> {
        self.working_agents().chain(self.reviewer.iter().map(|reviewer| &reviewer.agent))
    }

    /// Gives the checks of each stage, and then the loop's own.
    pub fn all_checks(&self) -> impl Iterator<Item = &String> {
        self.stages.iter().flat_map(|stage| &stage.checks).chain(&self.checks)
    }

    /// Gives the repositories that the loop works in, and then those that its triggers watch.
    pub fn named_repos(&self) -> impl Iterator<Item = &String> {
        self.repos.iter().map(|it| &it.repo).chain(self.triggers.iter().flat_map(|trigger| &trigger.repo))
    }

    /// Gives a warning for each schedule that fires far more often than it seems to.
    pub fn schedule_warnings(&self) -> impl Iterator<Item = String> {
        self.triggers.iter().filter_map(|trigger| trigger.schedule()?.warning())
    }

    /// Tells whether a caller can start the loop without giving any input.
    pub fn runs_on_demand(&self) -> bool {
        let inputs = self.inputs.fill(&Value::Null);
        let has_value = |name: &str| inputs.get(name).is_some_and(|value| !value.is_empty());
        self.params.iter().all(|param| param.is_optional || has_value(&param.name))
    }

    /// Lists the inputs that a caller is to give, or may give in place of the loop's own values.
    pub fn asked_inputs(&self) -> Vec<AskedInput> {
        let defaults = self.inputs.fill(&Value::Null);
        let asked = |param: &Param| AskedInput {
            name: param.name.clone(),
            description: self.keys["params"][&param.name]["description"].as_str().unwrap_or_default().to_owned(),
            default: defaults.get(&param.name).cloned().unwrap_or_default(),
            is_optional: param.is_optional,
        };
        self.params.iter().map(asked).collect()
    }

    /// Gives the position of the trigger whose inputs a payload fills in the foreground: the first for calls, or else
    /// the first for events.
    pub fn trigger_for_sample(&self) -> Option<usize> {
        let first = |is_wanted: fn(&Trigger) -> bool| self.triggers.iter().position(|it| it.enabled && is_wanted(it));
        first(|trigger| matches!(trigger.kind, TriggerKind::Api))
            .or_else(|| first(|trigger| !trigger.patterns().is_empty()))
    }

    pub fn needs_a_forge(&self) -> bool {
        let mut patterns = self.triggers.iter().flat_map(Trigger::patterns);
        self.deliver.writes() || patterns.any(|pattern| events::is_from_a_forge(pattern))
    }

    /// Tells whether the loop names anything that is saved elsewhere, and so can change while a run goes on.
    pub fn names_equipment(&self) -> bool {
        let Equipment { environment, base_environment, secrets, skills, connectors, .. } = &self.equipment;
        let is_registered = |config: &AgentConfig| matches!(config.program, Some(Agent::Registered { .. }));
        environment.is_some()
            || base_environment.is_some()
            || secrets.len() + skills.len() + connectors.len() > 0
            || self.agents().chain([&self.agent]).any(is_registered)
    }

    /// Gives the zone in which the loop's days begin and its dates are shown: the first that a trigger names, or UTC.
    pub fn zone(&self) -> TimeZone {
        self.triggers.iter().find_map(|trigger| trigger.zone.clone()).unwrap_or(TimeZone::UTC)
    }

    /// Gives the first `count` slots of all triggers that are later than `from`.
    pub fn next_slots(&self, from: Timestamp, count: usize) -> Vec<Timestamp> {
        let schedules = self.triggers.iter().filter_map(Trigger::schedule);
        let mut slots: Vec<Timestamp> = schedules.flat_map(|schedule| schedule.slots(from).take(count)).collect();
        slots.sort();
        slots.dedup();
        slots.truncate(count);
        slots
    }
}
