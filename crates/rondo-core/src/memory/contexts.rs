//! A context is a document and a feed that a project's loops and people share. The serialised names are public.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ids::{EntryId, RunId};

/// In front of a name, this chooses the project's context over a personal one of the same name.
pub const TEAM_PREFIX: &str = "team:";

/// A version of a context's document, or a post in its feed.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ContextEntry {
    pub id: EntryId,
    /// The name of the context.
    pub name: String,
    /// The number of the document's version. A post has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    pub text: String,
    pub author: String,
    pub run_id: Option<RunId>,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
}

/// A context, with the latest version of its document.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ContextSummary {
    pub name: String,
    pub version: u64,
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
}

/// One of the two lists that a context keeps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ContextPart {
    Versions,
    Feed,
}
