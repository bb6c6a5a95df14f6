//! Holds the state and the names of Rondo's own tools.

use std::{
    path::PathBuf,
    sync::{Arc, atomic::AtomicU64},
};

use rondo_app::App;
use rondo_core::string_enum;
use rondo_forge::Repository;
use rondo_store::runs::StoredRun;

use crate::logs::Journal;

pub(crate) const NAME: &str = "rondo";

/// Rondo's own MCP server, as one agent or reviewer sees it.
pub(crate) struct OwnTools {
    pub(crate) app: App,
    pub(crate) run: Arc<StoredRun>,
    /// The number of the candidate that calls, if one does.
    pub(crate) candidate: Option<u64>,
    /// The file that holds a candidate's writes to the context and the findings.
    pub(crate) held_writes: PathBuf,
    pub(crate) journal: Arc<Journal>,
    /// Whether the caller is the reviewer, which only judges and may change nothing.
    pub(crate) is_reviewer: bool,
    /// The file that stands in for `result.json`, which only the sandbox may write.
    pub(crate) report: PathBuf,
    /// The run's repositories that are on a forge.
    pub(crate) repositories: Vec<Repository>,
    pub(crate) writes: AtomicU64,
}

string_enum! {
    pub(super) enum Name {
        ReportResult, AskForAttention, ListFindings, RecordFinding, ObserveFinding, ReadContext, UpdateContext,
        UpdateCanvas, PostToFeed, ReadForge, Comment, AddLabels, OpenIssue,
    }
}
