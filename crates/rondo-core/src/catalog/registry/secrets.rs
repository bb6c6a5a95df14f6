//! The records of a project's secrets.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ids::{ProjectId, SecretId};

/// What is shown of a secret, which never includes its value.
#[derive(Debug, Serialize, Deserialize)]
pub struct SecretRecord {
    pub id: SecretId,
    pub name: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// The name or the id of a secret. A name may look like an id, so the caller says which it has.
#[derive(Debug)]
pub enum SecretKey {
    Name(String),
    Id(SecretId),
}

/// The projects whose loops may use a secret.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SecretShares {
    pub name: String,
    /// The project where the secret was saved.
    pub project_id: ProjectId,
    pub shared_with: Vec<ProjectId>,
}
