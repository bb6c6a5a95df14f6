//! What a run's model calls have cost. The serialised names are public.

use std::{iter::Sum, ops::AddAssign};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::money::Usd;

/// What model calls have used, in dollars and in tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    /// The cost in US dollars. It is null once a model with no price has been called.
    pub usd: Option<Usd>,
    /// The part of `usd` that no provider reported, or that rests on a stand-in for a price.
    pub estimated_usd: Usd,
    pub tokens: u64,
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    pub calls: u64,
    /// Whether any of the dollars or tokens are an estimate.
    pub estimated: bool,
}

impl Spend {
    /// Gives the dollars in words, with the part that is an estimate.
    pub fn cost(&self) -> String {
        match self.usd {
            None => "cost unknown".to_owned(),
            Some(usd) if self.estimated_usd == Usd(0) => usd.to_string(),
            Some(usd) => format!("{usd} ({} of it estimated)", self.estimated_usd),
        }
    }
}

impl Sum for Spend {
    fn sum<All: Iterator<Item = Self>>(all: All) -> Self {
        all.fold(Self { usd: Some(Usd(0)), ..Self::default() }, |sum, more| Self {
            usd: sum.usd.zip(more.usd).map(|(sum, more)| sum + more),
            estimated_usd: sum.estimated_usd + more.estimated_usd,
            tokens: sum.tokens.saturating_add(more.tokens),
            input_tokens: sum.input_tokens.saturating_add(more.input_tokens),
            cache_read_tokens: sum.cache_read_tokens.saturating_add(more.cache_read_tokens),
            cache_write_tokens: sum.cache_write_tokens.saturating_add(more.cache_write_tokens),
            output_tokens: sum.output_tokens.saturating_add(more.output_tokens),
            calls: sum.calls + more.calls,
            estimated: sum.estimated || more.estimated,
        })
    }
}

/// What runs have cost, in the parts that a total must keep apart.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// The dollars of the calls that have ended, with the estimated part.
    pub usd: Usd,
    pub estimated_usd: Usd,
    /// The most that the open calls can cost. None of it has been spent.
    pub reserved_usd: Usd,
    /// The tokens of models that have no price.
    pub unpriced_tokens: u64,
}

impl Cost {
    /// Gives the dollars that providers have reported.
    pub fn known_usd(&self) -> Usd {
        Usd(self.usd.0.saturating_sub(self.estimated_usd.0))
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, more: Self) {
        self.usd = self.usd + more.usd;
        self.estimated_usd = self.estimated_usd + more.estimated_usd;
        self.reserved_usd = self.reserved_usd + more.reserved_usd;
        self.unpriced_tokens = self.unpriced_tokens.saturating_add(more.unpriced_tokens);
    }
}
