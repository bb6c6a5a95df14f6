//! The most that a model request can use.

use crate::{
    models::{
        provider::Provider,
        usage::{Amount, Usage},
    },
    prices::Price,
};

/// What is known of a model request before it is sent.
#[derive(Clone, Debug)]
pub struct BudgetRequest {
    pub provider: Provider,
    pub model: String,
    pub price: Option<Price>,
    /// An upper bound on the input tokens.
    pub input: u64,
    /// Whether no better bound on the input can be had.
    pub input_is_tight: bool,
    /// Whether the request may write to the provider's long-lived cache, which costs more.
    pub may_cache_long: bool,
    /// The output limit that the request asks for, in tokens.
    pub output: u64,
    /// The smallest output limit with which the request is still worth sending.
    pub least_output: u64,
}

impl BudgetRequest {
    /// Gives the most that the request can use, whichever way the provider's cache treats its input.
    pub fn worst_case(&self, output: u64) -> Amount {
        let input = self.input;
        let none = Usage { output, ..Usage::default() };
        let ways = [
            Usage { input, ..none },
            Usage { cache_read: input, ..none },
            Usage { cache_write: input, ..none },
            Usage { long_cache_write: if self.may_cache_long { input } else { 0 }, ..none },
        ];
        let amounts = ways.map(|usage| usage.amount(self.price));
        Amount { tokens: amounts[0].tokens, usd: amounts.iter().map(|amount| amount.usd).max().unwrap_or_default() }
    }
}
