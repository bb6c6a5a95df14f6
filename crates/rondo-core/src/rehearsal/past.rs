//! What really happened, as far as a rehearsal needs it.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    admission::Source,
    budget::Amount,
    events::{Facts, Subject},
    ids::{EventId, FireId},
    loops::Order,
    money::Usd,
    run::Reason,
    template::Inputs,
};

/// For a loop that has had no run.
const ASSUMED_LENGTH: Duration = Duration::from_mins(5);

pub enum Happening {
    Event(Heard),
    Call(Call),
    /// With who gave it.
    Order(Order, String),
}

pub struct Heard {
    pub id: EventId,
    pub name: String,
    pub payload: Value,
    pub facts: Facts,
    pub is_own_write: bool,
    pub chain: Option<String>,
}

/// A fire by the API, or the follow-up of a pull request.
pub struct Call {
    pub id: FireId,
    pub source: Source,
    pub trigger: Option<String>,
    pub payload: Value,
    pub inputs: Inputs,
    pub subject: Option<Subject>,
}

/// What a fire was for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Occasion {
    Slot(Timestamp),
    Event(EventId),
    Call(FireId),
}

#[derive(Clone, Copy, Debug)]
pub struct PastRun {
    pub length: Duration,
    pub spent: Amount,
    pub reason: Reason,
    /// When the pull request that it opened was merged or closed, which is never for an open one.
    pub offered_until: Option<Timestamp>,
}

pub struct Past {
    runs: HashMap<Occasion, PastRun>,
    pub(super) typical: PastRun,
}

impl Happening {
    pub(super) fn occasion(&self) -> Option<Occasion> {
        match self {
            Self::Event(event) => Some(Occasion::Event(event.id)),
            Self::Call(call) => Some(Occasion::Call(call.id)),
            Self::Order(..) => None,
        }
    }

    pub(super) fn name(&self) -> &str {
        match self {
            Self::Event(event) => &event.name,
            Self::Call(call) if call.source == Source::FollowUp => "follow-up",
            Self::Call(_) | Self::Order(..) => "call",
        }
    }
}

impl Past {
    /// A typical run has the median length and the mean spend.
    pub fn new(runs: HashMap<Occasion, PastRun>) -> Self {
        let mut lengths: Vec<Duration> = runs.values().map(|run| run.length).collect();
        lengths.sort();
        let all = runs.values().fold(Amount::default(), |sum, run| sum + run.spent);
        let count = runs.len().max(1) as u64;
        let typical = PastRun {
            length: lengths.get(lengths.len() / 2).copied().unwrap_or(ASSUMED_LENGTH),
            spent: Amount { tokens: all.tokens / count, usd: Usd(all.usd.0 / count) },
            reason: Reason::NoChecks,
            offered_until: None,
        };
        Self { runs, typical }
    }

    pub(super) fn run_for(&self, occasion: Occasion) -> Option<PastRun> {
        self.runs.get(&occasion).copied()
    }

    pub(super) fn count(&self) -> u64 {
        self.runs.len() as u64
    }
}
