//! Where a run stands. The serialised names are public.

use crate::string_enum;

string_enum! {
    /// Where a run stands. It is `waiting` while it needs an approval.
    pub enum RunStatus { Queued, Running, Waiting, Finished }
}

impl RunStatus {
    pub const ALL: [Self; 4] = [Self::Queued, Self::Running, Self::Waiting, Self::Finished];

    /// Whether the run goes on by itself, with no need of a person.
    pub fn is_at_work(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }
}
