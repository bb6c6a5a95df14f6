//! What a run's model calls have cost. The serialised names are public.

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
