//! What a project saves by name: environments, connectors, connections, sources, roles and skills.

use rondo_core::{catalog::skills::UploadedSkill, ids::ProjectId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::lists::whole_list;

/// The keys of an environment, a connector, a connection, a source or a role.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct EntryKeys(#[schemars(with = "Map<String, Value>")] pub Value);

/// An environment, a connector, a connection or a source, without its credentials.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct CatalogEntry {
    /// The keys that were saved.
    #[serde(flatten)]
    pub keys: Map<String, Value>,
    /// The address at which a source or a connection receives webhooks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook_url: Option<String>,
    /// The names of the headers, whose values are never shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header_names: Option<Vec<String>>,
    /// The names of an environment's secret variables, whose values are never shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_variable_names: Option<Vec<String>>,
    /// A connection's number, which counts up within the project and is never used again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<u64>,
    pub name: String,
}

/// A saved way to run an agent.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Role {
    /// The keys that were saved.
    #[serde(flatten)]
    pub keys: Map<String, Value>,
    pub name: String,
}

/// A page of the versions of uploaded skills, newest first.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct SkillList {
    pub skills: Vec<UploadedSkill>,
    /// Whether more items follow these.
    pub has_more: bool,
    /// The names of the skills that come with Rondo.
    pub built_in: Vec<String>,
}

whole_list! {
    /// All environments that the caller may see.
    EnvironmentList { environments: CatalogEntry }
}

whole_list! {
    /// All connectors that the caller may see.
    ConnectorList { connectors: CatalogEntry }
}

whole_list! {
    /// All connections that the caller may see.
    ConnectionList { connections: CatalogEntry }
}

whole_list! {
    /// All sources that the caller may see.
    SourceList { sources: CatalogEntry }
}

whole_list! {
    /// All of a project's roles.
    RoleList { roles: Role }
}

/// The other projects of the org whose loops may use a secret.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretSharing {
    pub shared_with: Vec<ProjectId>,
}
