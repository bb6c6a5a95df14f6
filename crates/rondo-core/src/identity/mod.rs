//! An org's projects, people and keys, as the API shows them. The serialised names are public.

pub mod access;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    budget::{Allowance, ProjectLimits},
    identity::access::{KeyScope, UserRole, UserStatus},
    ids::{ActorId, AuditId, ProjectId},
    money::Usd,
};

/// A tenant of a server, with its own people, keys and projects.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Org {
    pub name: String,
    /// What the org may use of the operator's model keys. It does not bind the operator's own org.
    pub allowance: Allowance,
    pub is_suspended: bool,
}

/// An org, and what it has used of its allowance today.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct OrgUsage {
    #[serde(flatten)]
    pub org: Org,
    pub usd_today: Usd,
    pub tokens_today: u64,
}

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
    /// The first characters of the secret, by which its holder can tell it from others. Keys from release 0.1.0 have none.
    pub prefix: Option<String>,
    #[schemars(with = "Option<String>")]
    pub created_at: Option<Timestamp>,
    /// When the key was last used, to within an hour.
    #[schemars(with = "Option<String>")]
    pub last_used_at: Option<Timestamp>,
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
