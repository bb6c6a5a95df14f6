//! An event as the API shows it. The serialised names are public.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ids::EventId;

/// An event that the server has received.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct StoredEvent {
    pub id: EventId,
    pub name: String,
    pub sent_by: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// The body of the event. Lists of events leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Value>,
}
