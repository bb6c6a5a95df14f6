//! Limits on tokens and dollars, and what has been used against them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{models::usage::Amount, money::Usd, string_enum, units::show_count};

string_enum! {
    /// What a cap covers: one run, a loop's day, a loop's whole life, a project's day, or an org's day on the
    /// operator's keys.
    pub enum Scope { Run, Day, Total, Project, Allowance }
}

/// A limit on tokens and dollars.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cap {
    pub scope: Scope,
    pub tokens: Option<u64>,
    pub usd: Option<Usd>,
    /// Whether the owner wrote the dollar limit. A written limit refuses a model with no price, and a default lets it
    /// pass.
    pub usd_is_written: bool,
}

/// What all of a project's loops may use together. A project has no limit unless one is set.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectLimits {
    pub day: ProjectDay,
}

/// The most that a project's loops may use together in one day, by UTC. A limit that is null does not apply.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProjectDay {
    pub runs: Option<u64>,
    pub usd: Option<Usd>,
    pub tokens: Option<u64>,
}

/// A cap, and what has been used and reserved against it.
#[derive(Clone, Copy, Debug)]
pub struct Account {
    pub cap: Cap,
    /// The charges of the calls that have ended.
    pub used: Amount,
    /// The worst case of the open calls.
    pub reserved: Amount,
    pub open_calls: u64,
    /// Whether the cap is only one candidate's share of its scope's.
    pub is_a_share: bool,
}

impl Scope {
    /// Names the key under which the scope's limits are set, for messages.
    pub fn key(self) -> String {
        match self {
            Self::Project => "the project's limits.day".into(),
            Self::Allowance => "the org's allowance".into(),
            Self::Run | Self::Day | Self::Total => format!("limits.{self}"),
        }
    }
}

impl ProjectLimits {
    pub fn cap(&self) -> Cap {
        Cap {
            scope: Scope::Project,
            tokens: self.day.tokens,
            usd: self.day.usd,
            usd_is_written: self.day.usd.is_some(),
        }
    }
}

impl Account {
    /// Describes the limit that would be passed if `more` were used, if there is one.
    pub fn passed_by(&self, more: Amount) -> Option<String> {
        let Self { cap: Cap { scope, usd, tokens, .. }, used, reserved, .. } = self;
        let total = *used + *reserved + more;
        let key = || format!("{}{}", if self.is_a_share { "the candidate's share of " } else { "" }, scope.key());
        if let Some(limit) = tokens.filter(|limit| total.tokens > *limit) {
            return Some(format!("{}.tokens is {}, with {} used", key(), show_count(limit), show_count(used.tokens)));
        }
        let limit = usd.filter(|limit| more.usd > Usd(0) && total.usd > *limit)?;
        Some(format!("{}.usd is {limit}, with {} used", key(), used.usd))
    }
}
