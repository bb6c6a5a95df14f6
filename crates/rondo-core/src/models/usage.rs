//! What model calls use, in tokens and in dollars.

use std::ops::Add;

use serde::{Deserialize, Serialize};

use crate::money::Usd;

/// The tokens of one call or many. No token is counted under two headings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub long_cache_write: u64,
    pub output: u64,
}

/// The tokens and dollars that count against a cap.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub tokens: u64,
    pub usd: Usd,
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { tokens: self.tokens.saturating_add(other.tokens), usd: self.usd + other.usd }
    }
}

impl Usage {
    pub fn all_input(&self) -> u64 {
        [self.cache_read, self.cache_write, self.long_cache_write].into_iter().fold(self.input, u64::saturating_add)
    }
}
