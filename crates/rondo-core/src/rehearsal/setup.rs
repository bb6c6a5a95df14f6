//! What a rehearsal is given before it begins.

use jiff::Timestamp;

use super::past::Past;
use crate::{budget::ProjectLimits, definition::Accounts, loops::Loop, models::usage::Amount};

/// A loop to rehearse, with its roles filled in, and what the rehearsal cannot look up about it.
pub struct RehearsedLoop {
    pub loop_: Loop,
    pub accounts: Accounts,
    /// Whether the loop's model has a price.
    pub is_priced: bool,
}

/// The period, the limits and the history that both definitions are rehearsed with.
pub struct RehearsalSetup {
    /// The start of the replay. It can be earlier than `from`, so that the limits stand at `from` as they really did.
    pub begin: Timestamp,
    /// The start of the period that the report covers.
    pub from: Timestamp,
    pub to: Timestamp,
    /// The number of runs that the loop had had by `begin`, and what they had spent.
    pub earlier: (u64, Amount),
    pub project: ProjectLimits,
    /// The number of runs that may go on at once.
    pub capacity: u64,
    /// The number of runs that the queue holds.
    pub queue: u64,
    pub past: Past,
    /// Tells whether anyone still waits for the report. It is asked at every fire, so that a rehearsal can be given up.
    pub is_wanted: Box<dyn Fn() -> bool + Send>,
}
