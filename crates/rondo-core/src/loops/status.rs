//! The statuses that a loop can have, and the commands that change them.

use crate::string_enum;

string_enum! {
    /// The status of a loop. Only an `active` loop takes fires. `stopping` and `draining` last until no run is
    /// unfinished; the loop is then `stopped`, `drained` or `completed`.
    #[derive(Default)]
    pub enum LoopStatus {
        #[default]
        Active,
        Paused,
        Stopping,
        Draining,
        Stopped,
        Drained,
        Completed,
    }
}

string_enum! {
    /// A command that changes a loop's status.
    pub enum LoopCommand { Pause, Resume, Drain, Stop, Archive }
}

string_enum! {
    /// Why Rondo has set a status by itself.
    pub enum StatusCause { RepeatedFailures, OutOfBudget, OwnerDeactivated, OwnerRemoved, ConnectionRemoved, Retired }
}

/// The numbers of a loop's unfinished runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unfinished {
    pub running: u64,
    pub queued: u64,
    /// The number of queued runs that have begun, and that wait for a provider or a forge.
    pub backing_off: u64,
    /// The number of runs that wait for approval.
    pub waiting: u64,
    /// The number of candidates of the running runs that have not ended.
    pub candidates: u64,
    /// The number of slots that candidates hold, beyond the one of each running run.
    pub extra_slots: u64,
}

impl Unfinished {
    pub fn is_empty(self) -> bool {
        self.running + self.queued + self.waiting == 0
    }
}

impl LoopStatus {
    /// Whether the loop's schedules go on. Those of a paused loop do, so that each slot leaves a record.
    pub fn is_live(self) -> bool {
        match self {
            Self::Active | Self::Paused => true,
            Self::Stopping | Self::Draining | Self::Stopped | Self::Drained | Self::Completed => false,
        }
    }
}
