//! The `reviewer` key: a second agent, which judges the result and cannot change it.

use super::config::AgentConfig;
use crate::definition::{reader::Table, written::ReviewerKeys};

#[derive(Clone, Debug)]
pub struct Reviewer {
    pub agent: AgentConfig,
    pub instructions: String,
    /// Whether the result counts only if the reviewer accepts it.
    pub required: bool,
}

impl Reviewer {
    pub(crate) fn read(root: &Table<'_>) -> Option<Self> {
        let table = root.get("reviewer")?.table(ReviewerKeys::NAMES);
        let instructions = table.text("instructions").unwrap_or_default();
        let required = table.flag("required") == Some(true);
        Some(Self { agent: AgentConfig::read(&table), instructions, required })
    }
}
