//! Which agent does the work, and how it is started.

use super::package::{Agent, Builtin, Package};
use crate::{
    definition::{
        names::{model_name, role_name},
        reader::Table,
        written::{Effort, Protocol},
    },
    text,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentConfig {
    /// The agent that is installed to do the work. A `command` may need none.
    pub program: Option<Agent>,
    pub command: Option<String>,
    pub protocol: Option<Protocol>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub role: Option<String>,
}

impl AgentConfig {
    /// Reads the agent keys of a table that must say who works.
    pub(crate) fn read(table: &Table<'_>) -> Self {
        if !Self::is_named_in(table) {
            Self::reject_as_missing(table);
        }
        Self::read_keys(table)
    }

    pub(crate) fn read_keys(table: &Table<'_>) -> Self {
        let config = Self {
            protocol: table.word("protocol"),
            program: table.get("agent").and_then(|field| Agent::read(&field)),
            command: table.text("command"),
            model: table.checked_text("model", model_name),
            effort: table.word("effort"),
            role: table.checked_text("role", role_name),
        };
        config.check_protocol(table);
        config
    }

    pub(super) fn is_named_in(table: &Table<'_>) -> bool {
        ["agent", "command", "role"].iter().any(|key| table.get(key).is_some())
    }

    pub(super) fn reject_as_missing(table: &Table<'_>) {
        let remedy = "add `agent: claude`, `agent: codex` or a `command`";
        table.reject_input("agent", "nothing says who does the work", remedy);
    }

    pub(super) fn check_protocol(&self, table: &Table<'_>) {
        if self.protocol.is_some() && self.builtin().is_some() {
            let remedy = "remove it, or add a `command`";
            table.reject_input("protocol", "a built-in agent is driven by its own protocol", remedy);
        }
    }

    /// Fills in the missing keys from those of the loop or the stage. One agent's command, protocol and model would
    /// not suit another agent, so that takes only the effort.
    pub(super) fn or(self, outer: &Self) -> Self {
        let is_another_agent = match (&self.program, &outer.program) {
            (None, _) => false,
            (Some(_), None) => outer.command.is_some(),
            (Some(Agent::Package(own)), Some(Agent::Package(other))) => own.name != other.name,
            (Some(own), Some(other)) => own != other,
        };
        let effort = self.effort.or(outer.effort);
        if is_another_agent {
            return Self { effort, ..self };
        }
        let has_own_agent = self.program.is_some() || self.command.is_some();
        Self {
            role: self.role.or(outer.role.clone().filter(|_| !has_own_agent)),
            program: self.program.or(outer.program.clone()),
            command: self.command.or(outer.command.clone()),
            protocol: self.protocol.or(outer.protocol),
            model: self.model.or(outer.model.clone()),
            effort,
        }
    }

    /// Gives the name by which people know the agent: its command if it has one, and else what is installed.
    pub fn name(&self) -> String {
        let command = self.command.as_ref().map(|line| text::one_line(line, 80));
        // The version that comes with Rondo is left out, so that the name stays the same across upgrades.
        let usual = self.builtin().filter(|builtin| self.program == Some(Agent::Package(builtin.package())));
        let program = usual.map(|builtin| builtin.to_string()).or(self.program.as_ref().map(Agent::to_string));
        command.or(program).or(self.role.clone()).unwrap_or_default()
    }

    /// Gives the agent's name, with its model if it has one.
    pub fn in_words(&self) -> String {
        let name = if self.command.is_some() { format!("`{}`", self.name()) } else { self.name() };
        name + &self.model().map(|model| format!(" ({model})")).unwrap_or_default()
    }

    /// Gives the built-in agent that Rondo drives itself. If there is a `command`, that line drives the agent instead.
    pub fn builtin(&self) -> Option<Builtin> {
        match &self.program {
            Some(Agent::Package(Package { builtin, .. })) if self.command.is_none() => *builtin,
            _ => None,
        }
    }

    /// Gives the model that was written, or else a built-in agent's default.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref().or(self.builtin().map(Builtin::default_model))
    }
}

impl Effort {
    /// Gives the nearest level that the agent knows.
    pub fn for_agent(self, agent: Builtin) -> Self {
        match (self, agent) {
            (Self::Minimal, Builtin::Claude) => Self::Low,
            (Self::Ultracode, Builtin::Codex) => Self::Max,
            (known, _) => known,
        }
    }
}
