//! Each kind of id has a type of its own, so that ids cannot be mixed up.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is no id; copy a whole one from a list, such as the one that `ls` or `runs` prints")]
pub struct NotAnId;

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
        pub struct $name(Uuid);

        impl From<Uuid> for $name {
            fn from(uuid: Uuid) -> Self {
                Self(uuid)
            }
        }

        impl FromStr for $name {
            type Err = NotAnId;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self).map_err(|_| NotAnId)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids!(
    LoopId, FireId, RunId, CallId, ActorId, AuditId, RevisionId, SkillId, FindingId, EntryId, EventId, NoticeId,
    MessageId, OutboxId, PullId, ProposalId
);

/// Declares ids that are written with a prefix, by which Runloop's clients tell them from names.
macro_rules! prefixed_ids {
    ($($name:ident $prefix:literal),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        pub struct $name(Uuid);

        impl From<Uuid> for $name {
            fn from(uuid: Uuid) -> Self {
                Self(uuid)
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.strip_prefix($prefix).unwrap_or_default().parse().map(Self)
            }
        }

        impl TryFrom<String> for $name {
            type Error = uuid::Error;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.to_string()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}{}", $prefix, self.0.simple())
            }
        }
    )*};
}

prefixed_ids!(AgentId "agt_", ObjectId "obj_", SecretId "sec_");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ProjectId(pub u32);

/// Where a loop lives: in a project of a server, or apart from all projects because `rondo run` ran it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// `rondo run` ran the loop. No server schedules or shows it.
    Foreground,
    Served(ProjectId),
}

impl ProjectId {
    /// The project that a server makes when it first starts.
    pub const FIRST: Self = Self(1);
}

impl fmt::Display for ProjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Home {
    pub fn is_served(self) -> bool {
        self != Self::Foreground
    }

    /// Gives the project whose secrets, connections and contexts the loop's runs use.
    pub fn project(self) -> ProjectId {
        match self {
            Self::Foreground => ProjectId::FIRST,
            Self::Served(project) => project,
        }
    }
}
