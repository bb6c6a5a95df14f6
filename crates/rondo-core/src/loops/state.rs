//! A loop and its stored state. The methods that change the state are in the neighbouring files, by subject.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    history::{Declared, LastRun, Move, TriggerRecord},
    notices::{NoticeHistory, PendingNotice},
    receipt::Receipt,
    slots::Cursors,
    status::{LoopStatus, StatusCause},
};
use crate::{
    definition::Definition,
    identity::access::{Ownership, Visibility},
    ids::{ActorId, Home, LoopId, RunId},
    run::{Base, backoff::Backoff},
};

/// A loop: what it is to do, and the state that it is in.
#[derive(Clone, Debug)]
pub struct Loop {
    pub id: LoopId,
    pub home: Home,
    pub definition: Definition,
    /// The number of the definition's revision, which starts at 1.
    pub revision: u64,
    pub created_at: Timestamp,
    pub state: State,
    /// The notices that the change in hand has caused. They are stored together with it.
    pub pending_notices: Vec<PendingNotice>,
}

/// All that changes about a loop apart from its definition. It is stored as JSON, so its serialised names must stay.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub status: LoopStatus,
    /// The name of whoever set the status.
    pub status_by: Option<String>,
    /// Why the status was set, in words.
    pub status_reason: Option<String>,
    /// Why the status was set, if Rondo set it by itself.
    pub status_cause: Option<StatusCause>,
    pub status_at: Option<Timestamp>,
    pub archived_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    /// The name that the loop was made with, if it has been renamed.
    pub first_name: Option<String>,
    /// The file that holds the loop, if it is synced from one of the project's repositories.
    pub declared: Option<Declared>,
    /// The repository that held the loop until the project stopped syncing, and that may take it back.
    pub left_repository: Option<String>,
    pub pending_move: Option<Move>,
    pub owner_is_inactive: bool,
    /// What the loop needs and its project has lost, such as a connection or a secret.
    pub lacks: Option<String>,
    pub last_run: Option<LastRun>,
    /// The detail of the latest failure. A run that ends well clears it.
    pub last_error: Option<String>,
    /// What each trigger has done, by the trigger's key.
    pub triggers: BTreeMap<String, TriggerRecord>,
    pub ownership: Ownership,
    pub finished_runs: u64,
    pub failures_in_a_row: u64,
    /// The receipt of the latest stop.
    pub receipt: Option<Receipt>,
    /// The provider or forge for which a run of the loop last had to back off.
    #[serde(rename = "awaits")]
    pub backoff: Option<Backoff>,
    /// How far each schedule has got.
    pub cursors: Cursors,
    /// The notices that the owner has had already.
    #[serde(rename = "told")]
    pub notices_sent: NoticeHistory,
    /// The commit from which the next run starts, for a loop with `carry`.
    pub kept: Option<Base>,
    /// The run whose result is `kept`.
    pub kept_by: Option<RunId>,
    /// The data that each compatible API keeps for itself, under that API's name.
    pub annotations: Map<String, Value>,
    /// Whether draining ends in `completed`.
    pub(super) completing: bool,
    /// Whether `total.time` has passed, so that no run may go on.
    pub out_of_time: bool,
    /// The number of sandboxes that have outlived SIGKILL since the loop was last resumed.
    pub(super) survivors: u64,
}

impl State {
    /// Stands in for a stored state that cannot be read, and keeps its text. The loop is paused, because it may have
    /// been stopped.
    pub fn in_place_of(text: String, owner: Option<ActorId>, private_to: Option<ActorId>, is_archived: bool) -> Self {
        let visibility = if private_to.is_some() { Visibility::Personal } else { Visibility::Team };
        Self {
            status: LoopStatus::Paused,
            status_reason: Some("its stored state could not be read".into()),
            archived_at: is_archived.then_some(Timestamp::UNIX_EPOCH),
            ownership: Ownership { visibility, owner, ..Ownership::default() },
            annotations: Map::from_iter([("unreadable_state".to_owned(), text.into())]),
            ..Self::default()
        }
    }

    pub fn is_archived(&self) -> bool {
        self.archived_at.is_some()
    }

    /// Gives the next scheduled time, unless the loop has ended or is archived.
    pub fn next_slot(&self) -> Option<Timestamp> {
        self.cursors.next().filter(|_| self.status.is_live() && !self.is_archived())
    }
}

impl Loop {
    pub fn new(id: LoopId, home: Home, definition: Definition, now: Timestamp) -> Self {
        Self {
            id,
            home,
            definition,
            revision: 1,
            created_at: now,
            state: State::default(),
            pending_notices: Vec::new(),
        }
    }

    /// Gives the time at which the scheduler must next look at the loop.
    pub fn wake_at(&self) -> Option<Timestamp> {
        let state = &self.state;
        let deadline = self.definition.limits.deadline(self.created_at).filter(|_| !state.out_of_time);
        match state.status {
            _ if self.definition.fault.is_some() && state.status.is_live() => None,
            LoopStatus::Paused if state.is_archived() => None,
            LoopStatus::Active | LoopStatus::Paused => {
                let ends_of_refusals = self.current_refusals().filter_map(|refusal| refusal.until);
                state.cursors.next().into_iter().chain(deadline).chain(self.overdue_at()).chain(ends_of_refusals).min()
            }
            LoopStatus::Draining => deadline,
            LoopStatus::Stopped => state.receipt.as_ref().filter(|receipt| receipt.recheck.is_none())?.recheck_due,
            LoopStatus::Stopping | LoopStatus::Drained | LoopStatus::Completed => None,
        }
    }
}
