//! Events that are posted with a key or arrive by webhook.

use std::collections::BTreeMap;

use rondo_core::events::StoredEvent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An event to post.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NewEvent")]
pub struct EventBody {
    /// The event's name, such as `custom:build.failed`.
    pub name: String,
    #[serde(default)]
    pub payload: Value,
}

/// A page of events, newest first.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct EventList {
    pub events: Vec<StoredEvent>,
    /// Whether more items follow these.
    pub has_more: bool,
    /// The number of events that were refused, by their sender.
    pub refused: BTreeMap<String, u64>,
}
