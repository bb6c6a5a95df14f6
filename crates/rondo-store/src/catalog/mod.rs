//! What loops refer to by name: environments, connectors, connections, sources, roles, secrets, agents and skills.

pub mod agents;
pub mod entries;
pub mod objects;
pub mod replays;
pub mod roles;
pub mod secrets;
pub mod skills;
