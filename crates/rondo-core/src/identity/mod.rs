//! An org's projects, people and keys, as the API shows them. The serialised names are public.

pub mod access;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    budget::ProjectLimits,
    identity::access::{KeyScope, UserRole, UserStatus},
    ids::{ActorId, AuditId, ProjectId},
};

/// A group of loops that share limits, connections and contexts.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Project {
    pub id: ProjectId,
    pub limits: ProjectLimits,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct User {
    pub id: ActorId,
    /// A number that counts up within the org.
    pub number: u64,
    pub name: String,
    pub role: UserRole,
    pub status: UserStatus,
}

/// A key for the API, without its secret.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ApiKey {
    pub id: ActorId,
    pub name: String,
    pub project_id: ProjectId,
    /// The user whose key this is. It is null for a service key.
    pub user_id: Option<ActorId>,
    pub scopes: Vec<KeyScope>,
    #[schemars(with = "Option<String>")]
    pub revoked_at: Option<Timestamp>,
}

/// A record of who did what, and to what.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    pub id: AuditId,
    pub actor: String,
    pub action: String,
    pub subject: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
}
