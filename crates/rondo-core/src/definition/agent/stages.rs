//! The keys `stages` and `candidates`: who works on a run, and in which order.

use std::ops::Deref;

use serde_json::json;

use super::config::AgentConfig;
use crate::{
    definition::{
        names::plain_name,
        ranges::count_within,
        reader::{Field, Table},
        written::{CandidateKeys, StageKeys},
    },
    string_enum,
};

const MOST_STAGES: usize = 20;
const MOST_CANDIDATES: usize = 8;
/// The name of the one stage of a loop that has no `stages`.
const ONLY_STAGE: &str = "work";

string_enum! {
    /// What a stage is. Only an `agent` is given messages, and work that the loop's checks have turned down.
    pub enum StageKind { Agent, Command, Approval }
}

/// A loop's stages, in order. At least one of them is an agent.
#[derive(Clone, Debug)]
pub struct Stages(Vec<Stage>);

#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    pub name: String,
    pub kind: StageKind,
    pub instructions: String,
    /// The checks that the stage's work must pass before the next stage begins.
    pub checks: Vec<String>,
    /// An approval has none. Where there are several, they are candidates.
    pub agents: Vec<StageAgent>,
}

/// An agent or a command of a stage, with the keys that it takes from its stage and its loop filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct StageAgent {
    pub config: AgentConfig,
    /// What this agent is told, and its rivals are not.
    pub instructions: String,
    /// Its number among all of the loop's candidates, from 1, if it is one.
    pub candidate: Option<u64>,
}

/// The agent keys that a table has or takes from the tables around it.
struct Inherited {
    config: AgentConfig,
    /// Whether any of those tables says who works, even if what it says cannot be read.
    names_an_agent: bool,
}

impl Stages {
    /// `own` holds the loop's own agent keys.
    pub(crate) fn read(root: &Table<'_>, own: &AgentConfig) -> Self {
        let of_loop = Inherited { config: own.clone(), names_an_agent: AgentConfig::is_named_in(root) };
        let mut stages = root.get("stages").map(|field| read_list(root, &field, &of_loop)).unwrap_or_default();
        if stages.iter().all(|stage| stage.kind == StageKind::Approval) {
            let agents = match root.get("stages") {
                None => read_agents(root, &of_loop),
                // The stages have been refused, or are stored and cannot be read.
                Some(_) => vec![StageAgent::new(own.clone())],
            };
            let name = ONLY_STAGE.to_owned();
            stages.push(Stage {
                name,
                kind: StageKind::Agent,
                instructions: String::new(),
                checks: Vec::new(),
                agents,
            });
        }
        // Something must take messages and mend failed checks, so commands that are on their own count as agents.
        if stages.iter().all(|stage| stage.kind != StageKind::Agent) {
            stages.iter_mut().filter(|it| it.kind == StageKind::Command).for_each(|it| it.kind = StageKind::Agent);
        }
        let candidates = stages.iter_mut().filter(|stage| stage.has_candidates()).flat_map(|stage| &mut stage.agents);
        candidates.zip(1..).for_each(|(agent, number)| agent.candidate = Some(number));
        Self(stages)
    }

    /// Gives the position of the last stage that is no approval. The loop's checks judge what it leaves.
    pub fn last_working(&self) -> usize {
        self.working_up_to(self.len() - 1).unwrap_or_default()
    }

    /// Gives the position of the last agent stage, which mends what the loop's checks turn down.
    pub fn last_agent(&self) -> usize {
        self.agent_up_to(self.len() - 1).unwrap_or_default()
    }

    /// Gives the position of the nearest agent stage that is not after `position`.
    pub fn agent_up_to(&self, position: usize) -> Option<usize> {
        self.iter().take(position + 1).rposition(|stage| stage.kind == StageKind::Agent)
    }

    /// Gives the position of the nearest stage that is no approval, and is not after `position`.
    pub fn working_up_to(&self, position: usize) -> Option<usize> {
        self.iter().take(position + 1).rposition(|stage| stage.kind != StageKind::Approval)
    }

    pub fn ends_with_an_approval(&self) -> bool {
        self.last_working() + 1 < self.len()
    }

    pub fn has_an_approval(&self) -> bool {
        self.iter().any(|stage| stage.kind == StageKind::Approval)
    }
}

impl Deref for Stages {
    type Target = [Stage];

    fn deref(&self) -> &[Stage] {
        &self.0
    }
}

impl Stage {
    pub fn has_candidates(&self) -> bool {
        self.agents.len() > 1
    }

    pub fn candidate(&self, number: u64) -> Option<&StageAgent> {
        self.agents.iter().find(|agent| agent.candidate == Some(number))
    }

    /// Says who works in the stage, in words.
    pub fn in_words(&self) -> String {
        let mut agents: Vec<String> = self.agents.iter().map(|agent| agent.config.in_words()).collect();
        agents.dedup();
        match (self.agents.len(), &agents[..]) {
            (0, _) => "a person's approval".to_owned(),
            (1, [only]) => only.clone(),
            (count, [same]) => format!("the best of {count} tries by {same}"),
            _ => format!("the best of {}", agents.join(" and ")),
        }
    }

    fn read(field: &Field<'_>, of_loop: &Inherited) -> Self {
        let table = field.table(StageKeys::NAMES);
        let name = table.require("name").and_then(|name| name.checked_text(plain_name)).unwrap_or_default();
        let written = |key: &&&str| !["name", "approve"].contains(key) && table.get(key).is_some();
        if table.flag("approve") == Some(true) {
            for key in StageKeys::NAMES.iter().filter(written) {
                table.reject_input(key, "an approval runs nothing", "move it to a stage of its own, or remove it");
            }
            let kind = StageKind::Approval;
            return Self { name, kind, instructions: String::new(), checks: Vec::new(), agents: Vec::new() };
        }
        let own = of_loop.below(&table);
        let mut agents = if field.value.is_object() { read_agents(&table, &own) } else { Vec::new() };
        let has_only_a_command = StageKeys::NAMES.iter().filter(written).all(|key| ["command", "checks"].contains(key));
        let line = own.config.command.as_ref().filter(|_| has_only_a_command && table.get("command").is_some());
        let is_plain = line.is_some_and(|line| !line.contains("RONDO_PROMPT"));
        if is_plain {
            // The loop's package stays on the `PATH`, but its protocol and model are not for this command.
            let AgentConfig { program, command, .. } = own.config;
            agents = vec![StageAgent::new(AgentConfig { program, command, ..AgentConfig::default() })];
        }
        Self {
            name,
            kind: if is_plain { StageKind::Command } else { StageKind::Agent },
            instructions: table.text("instructions").unwrap_or_default(),
            checks: table.list("checks", Field::text),
            agents,
        }
    }
}

impl StageAgent {
    fn new(config: AgentConfig) -> Self {
        Self { config, instructions: String::new(), candidate: None }
    }
}

impl Inherited {
    /// Reads the agent keys of an inner table, and fills in those that it lacks.
    fn below(&self, table: &Table<'_>) -> Self {
        let own = AgentConfig::read_keys(table);
        let is_valid_alone = own.protocol.is_none() || own.builtin().is_none();
        let config = own.or(&self.config);
        if is_valid_alone && table.get("protocol").is_some() {
            config.check_protocol(table);
        }
        Self { config, names_an_agent: self.names_an_agent || AgentConfig::is_named_in(table) }
    }

    fn into_agent(self, table: &Table<'_>) -> StageAgent {
        if !self.names_an_agent {
            AgentConfig::reject_as_missing(table);
        }
        StageAgent::new(self.config)
    }
}

fn read_list(root: &Table<'_>, field: &Field<'_>, of_loop: &Inherited) -> Vec<Stage> {
    if root.get("candidates").is_some() {
        root.reject_input("candidates", "the loop has `stages`", "move it to the stage in which agents are to compete");
    }
    let items = field.list();
    if items.len() > MOST_STAGES {
        field.reject_input(format!("it has {} stages", items.len()), format!("give at most {MOST_STAGES}"));
    }
    let mut stages: Vec<Stage> = Vec::new();
    for item in &items {
        let stage = Stage::read(item, of_loop);
        if !stage.name.is_empty() && stages.iter().any(|earlier| earlier.name.eq_ignore_ascii_case(&stage.name)) {
            item.reject_input(format!("an earlier stage is named `{}` too", stage.name), "rename one");
        }
        if stage.kind == StageKind::Approval && stages.last().is_some_and(|last| last.kind == StageKind::Approval) {
            item.reject_input("the stage before it is an approval too", "remove one");
        }
        stages.push(stage);
    }
    let is_too_long_to_read = items.is_empty() && field.value.as_array().is_some_and(|all| !all.is_empty());
    if !is_too_long_to_read && stages.iter().all(|stage| stage.kind == StageKind::Approval) {
        field.reject_input("no stage does any work", "add a stage with an agent or a command");
    }
    stages
}

/// Reads the candidates of a loop or a stage, or else gives its one agent.
fn read_agents(table: &Table<'_>, own: &Inherited) -> Vec<StageAgent> {
    let own_agent = || Inherited { config: own.config.clone(), ..*own }.into_agent(table);
    let Some(field) = table.get("candidates") else { return vec![own_agent()] };
    if field.value.as_str().is_some_and(|text| text.trim().starts_with(char::is_alphabetic)) {
        field.reject("it is neither a number nor a list", "write a number of tries, or a list like [claude, codex]");
        return vec![StageAgent::new(own.config.clone())];
    }
    if !field.value.is_array() && !field.value.is_object() {
        let count = count_within(table, "candidates", 1..=MOST_CANDIDATES as u64).unwrap_or(1);
        return vec![own_agent(); count.clamp(1, MOST_CANDIDATES as u64) as usize];
    }
    let count = field.value.as_array().map_or(1, Vec::len);
    if !(1..=MOST_CANDIDATES).contains(&count) {
        field.reject_input(format!("it has {count} candidates"), format!("give from 1 to {MOST_CANDIDATES}"));
        return vec![StageAgent::new(own.config.clone())];
    }
    let read = |item: &Field<'_>| {
        // A lone word is short for `{agent: WORD}`.
        let keys = if item.value.is_string() { json!({"agent": item.value}) } else { item.value.clone() };
        let table = item.holding(&keys).table(CandidateKeys::NAMES);
        let names_an_agent = own.names_an_agent || !keys.is_object();
        let agent = Inherited { config: own.config.clone(), names_an_agent }.below(&table).into_agent(&table);
        StageAgent { instructions: table.text("instructions").unwrap_or_default(), ..agent }
    };
    field.list().iter().map(read).collect()
}
