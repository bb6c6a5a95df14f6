//! What a run was given, what enforced its limits and which hosts it was refused. The serialised names are public.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::string_enum;

string_enum! {
    /// The kernel feature that enforces a run's limits on memory and processes.
    pub enum Enforcement { Cgroups, Rlimits }
}

string_enum! {
    #[schemars(rename = "UsedKind")]
    pub enum ResourceKind { Agent, Reviewer, Tool, Skill, Toolchain, Service, Image }
}

/// An agent, reviewer, tool, skill, toolchain, service or image that a run was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Used")]
pub struct UsedResource {
    pub kind: ResourceKind,
    pub name: String,
    /// Where it came from, with its version, commit or digest.
    pub source: String,
}

/// A host that a run tried to reach and was not allowed to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RefusedHost {
    /// The host's name or address, with the port.
    pub host: String,
    pub count: u64,
}
