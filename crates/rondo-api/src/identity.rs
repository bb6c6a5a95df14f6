//! Orgs, projects, users, keys, sign-in links and the audit log.

use std::borrow::Cow;

use jiff::Timestamp;
use rondo_core::{
    budget::{Allowance, ProjectLimits},
    identity::{
        ApiKey, AuditEntry, OrgUsage, Project, User,
        access::{KeyScope, UserRole, UserStatus},
    },
    ids::{ActorId, ProjectId},
};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::lists::{paged_list, whole_list};

/// An org to make.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewOrg {
    pub name: String,
}

/// A change to an org. What is left out stays as it is.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OrgEdit {
    pub allowance: Option<Allowance>,
    /// A suspended org's keys open nothing, its runs are ended, and its fires are refused.
    pub is_suspended: Option<bool>,
}

/// A new org.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(inline, extend("additionalProperties" = true))]
pub struct CreatedOrg {
    pub name: String,
    /// The secret of the org's first key, which is shown only once.
    pub admin_key: String,
}

/// The settings of a project.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProjectKeys {
    #[serde(default)]
    pub limits: ProjectLimits,
}

/// A user to add.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    pub name: String,
    /// The user's role. The default is `member`.
    pub role: Option<UserRole>,
}

/// A change to a user.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UserEdit {
    pub status: UserStatus,
}

/// The role that a user is to have.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RoleChoice {
    pub role: UserRole,
}

/// A key to make.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    pub name: String,
    /// The key's project. The default is the project of the key that asks.
    pub project_id: Option<ProjectId>,
    /// The user whom the key acts for. A key without a user is a service's.
    pub user_id: Option<ActorId>,
    pub scopes: Vec<KeyScope>,
}

/// A new key, with its secret.
#[derive(Serialize, Deserialize)]
pub struct CreatedKey {
    #[serde(flatten)]
    pub record: ApiKey,
    /// The secret, which is shown only once.
    pub key: String,
}

/// Refers to the schema of a key, as released documents do, and adds the secret beside the reference.
impl JsonSchema for CreatedKey {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "CreatedKey".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = generator.subschema_for::<ApiKey>();
        let secret = json!({"type": "string", "description": "The secret, which is shown only once."});
        schema.insert("description".into(), "A new key, with its secret.".into());
        schema.insert("properties".into(), json!({"key": secret}));
        schema.insert("required".into(), json!(["key"]));
        schema
    }
}

/// A link that signs in to the web app once.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SignInLink {
    pub url: String,
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

whole_list! {
    /// All orgs of a server.
    OrgList { orgs: OrgUsage }
}

whole_list! {
    /// All of an org's projects.
    ProjectList { projects: Project }
}

paged_list! {
    /// A page of users, newest first.
    UserList { users: User }
}

paged_list! {
    /// A page of keys, newest first.
    KeyList { keys: ApiKey }
}

paged_list! {
    /// A page of the audit log, newest first.
    AuditList { entries: AuditEntry }
}
