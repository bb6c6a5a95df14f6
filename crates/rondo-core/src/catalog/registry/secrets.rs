//! The records of an org's secrets.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ids::SecretId;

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
