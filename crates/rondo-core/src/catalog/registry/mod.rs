//! What an org keeps for all of its projects: agents, the objects that some of them come from, and secrets.

mod agents;
mod limits;
mod objects;
mod secrets;

pub use self::{
    agents::{
        AgentFilter, AgentSource, GitSource, ObjectSource, PackageSource, RegisteredAgent, SourceKind, SourceLocation,
    },
    objects::{Content, NewObject, Object, ObjectFilter, ObjectState},
    secrets::{SecretKey, SecretRecord, SecretShares},
};
pub use super::object_format::ObjectFormat;
