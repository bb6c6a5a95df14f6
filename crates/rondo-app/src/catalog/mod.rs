//! Where people save what loops refer to by name: environments, connectors, connections, sources, roles, secrets,
//! agents, objects and skills.

pub mod agents;
mod connections;
pub mod dependents;
pub mod entries;
pub mod environments;
pub mod health;
mod idempotency;
pub mod objects;
pub mod readiness;
pub mod roles;
pub mod secrets;
pub mod skills;

pub use self::idempotency::WriteContext;
