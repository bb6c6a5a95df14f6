//! This module runs one poll, and advances the cursor that records how far polling has come.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::collector::{Collector, PolledEvent};
use crate::api::repository::Repository;

const OVERLAP: SignedDuration = SignedDuration::from_mins(2);
/// How far back a poll looks at most. Events are kept for longer than this, so none can be taken for new again.
const MAX_LOOKBACK: SignedDuration = SignedDuration::from_hours(28 * 24);

/// What one poll of a repository leaves for the next. The caller stores it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    /// The time before which nothing is reported.
    floor: Timestamp,
    /// The `since` of the request for changed issues. It moves only when an issue has changed, so that the request
    /// otherwise stays the same and can be answered with 304.
    issues_since: Option<Timestamp>,
    /// The head commit of each open pull request, by its number.
    heads: BTreeMap<u64, String>,
}

impl Repository {
    /// Gives the events since the cursor, oldest first, but none from before `began`. Only events that match
    /// `patterns` are looked for. After an error, the caller must discard the cursor and keep its stored one.
    pub async fn poll(
        &self,
        cursor: &mut Cursor,
        began: Timestamp,
        patterns: &BTreeSet<String>,
    ) -> Result<Vec<PolledEvent>> {
        let response = self.call(Method::GET, "", None).await?;
        // Forges give their times in whole seconds.
        let floor = cursor.floor.max(Timestamp::from_second(began.as_second())?).max(response.date - MAX_LOOKBACK);
        let mut collector = Collector::new(self, response.body, floor, patterns);
        let since = cursor.issues_since.unwrap_or(floor);
        cursor.issues_since = collector.issues(since).await?.map(|latest| since.max(latest - OVERLAP));
        collector.pushes().await?;
        cursor.heads = collector.heads_and_checks(&cursor.heads, response.date).await?;
        cursor.floor = response.date - OVERLAP;
        Ok(collector.into_events())
    }
}
