//! Tells from its configuration how an agent reports what it does.

use rondo_core::definition::{AgentConfig, Builtin, Protocol};

/// The format in which an agent reports what it does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum OutputFormat {
    Text,
    Claude,
    Codex,
    Acp,
}

impl OutputFormat {
    pub(super) fn of(config: &AgentConfig) -> Self {
        match (config.builtin(), config.protocol) {
            (Some(Builtin::Claude), _) => Self::Claude,
            (Some(Builtin::Codex), _) => Self::Codex,
            (None, Some(Protocol::Acp)) => Self::Acp,
            (None, None) => Self::Text,
        }
    }
}
