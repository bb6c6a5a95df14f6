//! The inbox, and the test of a connection.

use rondo_core::{ids::NoticeId, notices::ListedNotice};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::lists::paged_list;

/// The filter of a list of notices.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct NoticeQuery {
    /// Whether to list only the notices that have not been read.
    #[serde(default)]
    pub unread: bool,
}

/// The notice that was marked as read.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline, extend("additionalProperties" = true))]
pub struct ReadNotice {
    pub id: NoticeId,
}

/// The result of testing a connection.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Tested")]
pub struct ConnectionTest {
    pub works: bool,
    /// Why the connection does not work.
    pub error: Option<String>,
}

paged_list! {
    /// A page of notices, newest first.
    NoticeList { notices: ListedNotice }
}
