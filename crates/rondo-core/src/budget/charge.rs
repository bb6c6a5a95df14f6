//! What one model call is booked as, once it has ended.

use std::time::Duration;

use crate::{
    budget::BudgetRequest,
    models::usage::{Amount, Usage},
    money::Usd,
    prices::Price,
};

/// The rate of output that an estimate assumes. It is several times what the large models write, so that the estimate
/// errs on the high side.
pub const OUTPUT_TOKENS_PER_SECOND: u64 = 250;
/// How often an open call stores what it should be booked as if its process dies.
pub const UPDATE_EVERY: Duration = Duration::from_secs(10);

/// The cost of one model call. The default is a call that cost nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Charge {
    /// The tokens that the provider reported.
    pub usage: Usage,
    /// The tokens and dollars that count against the caps.
    pub amount: Amount,
    /// The dollars of `amount` that rest on no report or on no known price. It is `None` if nothing is estimated.
    pub estimated_usd: Option<Usd>,
}

/// What is known of a reply that never gave its final usage.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PartialReply {
    pub reported: Option<Usage>,
    /// About how many tokens of output have arrived.
    pub output_seen: u64,
    pub open_for: Duration,
}

impl Charge {
    /// Prices a reply that reported its usage.
    pub fn of_usage(usage: Usage, price: Option<Price>) -> Self {
        let amount = usage.amount(price);
        Self { usage, amount, estimated_usd: price.filter(|price| price.estimated).map(|_| amount.usd) }
    }

    /// Takes the cost of a reply that reported both its usage and its dollars.
    pub fn of_bill(usage: Usage, usd: Usd) -> Self {
        Self { usage, amount: Amount { usd, ..usage.amount(None) }, estimated_usd: None }
    }

    /// Estimates a reply that never gave its final usage. The input is as reported, or else its upper bound. The output
    /// is what the call had time to write, up to the request's limit.
    pub fn of_partial(reply: PartialReply, request: &BudgetRequest, output_limit: u64) -> Self {
        let seconds = reply.open_for.as_secs().saturating_add(1);
        let unreported = reply.output_seen.max(seconds.saturating_mul(OUTPUT_TOKENS_PER_SECOND));
        let known = Self::of_usage(reply.reported.unwrap_or_default(), request.price);
        let output = known.usage.output.saturating_add(unreported).min(output_limit).max(known.usage.output);
        let amount = match reply.reported {
            Some(reported) => Usage { output, ..reported }.amount(request.price),
            None => request.worst_case(output),
        };
        let known_usd = if known.estimated_usd.is_some() { Usd(0) } else { known.amount.usd };
        Self { usage: known.usage, amount, estimated_usd: Some(Usd(amount.usd.0.saturating_sub(known_usd.0))) }
    }

    /// Estimates an open call for the case that its process dies before the next update.
    pub fn if_lost(reply: PartialReply, request: &BudgetRequest, output_limit: u64) -> Amount {
        Self::of_partial(PartialReply { open_for: reply.open_for + UPDATE_EVERY, ..reply }, request, output_limit)
            .amount
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::provider::Provider;

    fn charge(reported: Option<Usage>, output_seen: u64, seconds: u64) -> (Usd, Option<Usd>) {
        let request = BudgetRequest {
            provider: Provider::Anthropic,
            model: "m".into(),
            price: Some(Price { input: Usd::dollars(1), output: Usd::dollars(10), ..Price::default() }),
            input: 5000,
            input_is_tight: true,
            may_cache_long: false,
            output: 2000,
            least_output: 1,
        };
        let reply = PartialReply { reported, output_seen, open_for: Duration::from_secs(seconds) };
        let charge = Charge::of_partial(reply, &request, request.output);
        (charge.amount.usd, charge.estimated_usd)
    }

    #[test]
    fn only_what_was_not_reported_is_an_estimate() {
        let start = Some(Usage { input: 100, output: 1, ..Usage::default() });
        assert_eq!(charge(start, 0, 1), (Usd(110 + 5000), Some(Usd(5000))));
        assert_eq!(charge(None, 0, 1), (Usd(5000 + 5000), Some(Usd(10_000))));
    }

    #[test]
    fn output_is_at_least_what_arrived_and_at_most_the_limit() {
        assert_eq!(charge(None, 900, 0).0, Usd(5000 + 9000));
        assert_eq!(charge(None, 0, 3600).0, Usd(5000 + 20_000));
    }
}
