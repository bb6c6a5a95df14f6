//! Which agent does the work, and how it is started.

use super::package::{Agent, Builtin, Package};
use crate::definition::{
    names::{model_name, role_name},
    reader::Table,
    written::{Effort, Protocol},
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
    pub(crate) fn read(table: &Table<'_>) -> Self {
        if ["agent", "command", "role"].iter().all(|key| table.get(key).is_none()) {
            let remedy = "add `agent: claude`, `agent: codex` or a `command`";
            table.reject_input("agent", "nothing says who does the work", remedy);
        }
        let config = Self {
            protocol: table.word("protocol"),
            program: table.get("agent").and_then(|field| Agent::read(&field)),
            command: table.text("command"),
            model: table.checked_text("model", model_name),
            effort: table.word("effort"),
            role: table.checked_text("role", role_name),
        };
        if config.protocol.is_some() && config.builtin().is_some() {
            let remedy = "remove it, or add a `command`";
            table.reject_input("protocol", "a built-in agent is driven by its own protocol", remedy);
        }
        config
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
