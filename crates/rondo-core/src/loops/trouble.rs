//! Why a person should look at a loop. Each trouble ends with its cause.

use std::fmt;

use jiff::Timestamp;

use super::{history::Refusal, state::Loop, status::LoopStatus};
use crate::{fire::FireReason, outcome::Outcome, run::backoff::Backoff};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble<'a> {
    StopUnconfirmed,
    PausedItself(&'a str),
    /// The stored definition cannot be understood.
    Unreadable(&'a str),
    Lacks(&'a str),
    BackingOff(&'a Backoff),
    Overdue,
    MissedSlots,
    Refused(&'a Refusal),
    LastRunAsked,
    LastRunFailed(&'a str),
}

impl Trouble<'_> {
    /// Whether it lies in the loop itself, and not in one run that could be dealt with alone.
    pub fn is_of_the_loop(self) -> bool {
        !matches!(self, Self::LastRunAsked | Self::LastRunFailed(_))
    }

    /// Whether it only tells of something that has happened, so that reading it may be all that there is to do.
    pub fn can_be_dismissed(self) -> bool {
        matches!(self, Self::MissedSlots | Self::Refused(_))
    }
}

impl fmt::Display for Trouble<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StopUnconfirmed => f.write_str("Its stop is not confirmed."),
            Self::PausedItself(why) => write!(f, "It paused itself: {why}"),
            Self::Unreadable(fault) => write!(f, "It cannot run: {fault}"),
            Self::Lacks(lack) => write!(f, "It has lost something that it needs: {lack}"),
            Self::BackingOff(backoff) => write!(f, "It is waiting: {}", backoff.ending().detail),
            Self::Overdue => f.write_str("It is overdue for a good run."),
            Self::MissedSlots => f.write_str("It has missed its slots, and has not run since."),
            Self::Refused(refusal) => write!(f, "A fire was refused: {}", refusal.detail),
            Self::LastRunAsked => f.write_str("Its last run needs an answer."),
            Self::LastRunFailed(detail) => write!(f, "Its last run failed: {detail}"),
        }
    }
}

impl Loop {
    /// Says why a person should look at the loop, if one should.
    pub fn trouble(&self) -> Option<Trouble<'_>> {
        let state = &self.state;
        let is_stopped = matches!(state.status, LoopStatus::Stopping | LoopStatus::Stopped);
        if is_stopped && state.receipt.as_ref().is_some_and(|receipt| !receipt.confirmed) {
            return Some(Trouble::StopUnconfirmed);
        }
        match state.status {
            _ if state.is_archived() => return None,
            LoopStatus::Paused => {
                return state.status_cause.and(state.status_reason.as_deref()).map(Trouble::PausedItself);
            }
            LoopStatus::Active => {}
            LoopStatus::Stopping
            | LoopStatus::Draining
            | LoopStatus::Stopped
            | LoopStatus::Drained
            | LoopStatus::Completed => return None,
        }
        let last_outcome = state.last_run.as_ref().map(|last| last.outcome);
        let troubles = [
            self.definition.fault.as_deref().map(Trouble::Unreadable),
            state.owner_is_inactive.then_some(Trouble::Lacks("an active owner")),
            state.lacks.as_deref().map(Trouble::Lacks),
            state.backoff.as_ref().map(Trouble::BackingOff),
            state.notices_sent.overdue.then_some(Trouble::Overdue),
            state.notices_sent.missed_slots.then_some(Trouble::MissedSlots),
            self.current_refusals().next().map(Trouble::Refused),
            (last_outcome == Some(Outcome::NeedsInput)).then_some(Trouble::LastRunAsked),
            state.last_error.as_deref().filter(|_| last_outcome == Some(Outcome::Failed)).map(Trouble::LastRunFailed),
        ];
        troubles.into_iter().flatten().next()
    }

    /// Ends the troubles that [`Trouble::can_be_dismissed`]. Each comes back if its cause does.
    pub fn dismiss_trouble(&mut self) {
        self.state.notices_sent.missed_slots = false;
        self.outdate_refusals(|_| true);
    }

    /// Ends the trouble of each refusal by a daily limit whose day is over.
    pub fn outdate_past_refusals(&mut self, now: Timestamp) {
        self.outdate_refusals(|refusal| refusal.until.is_some_and(|until| until <= now));
    }

    /// Ends the trouble of the refusals that a new run shows to be past. One about a trigger's own keys is not.
    pub(super) fn outdate_refusals_by_run(&mut self) {
        self.outdate_refusals(|refusal| {
            !matches!(refusal.reason, FireReason::MissingInput | FireReason::InvalidOverride)
        });
    }

    pub(super) fn outdate_refusals(&mut self, is_outdated: impl Fn(&Refusal) -> bool) {
        for refusal in self.state.triggers.values_mut().filter_map(|trigger| trigger.refusal.as_mut()) {
            refusal.is_outdated |= is_outdated(refusal);
        }
    }

    pub(super) fn current_refusals(&self) -> impl Iterator<Item = &Refusal> {
        self.state.triggers.values().filter_map(|trigger| trigger.refusal.as_ref()).filter(|it| !it.is_outdated)
    }
}
