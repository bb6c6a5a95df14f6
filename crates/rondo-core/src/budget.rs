//! Whether a model request fits the caps.
//!
//! Invariant: a grant's worst case fits every cap on top of everything used or reserved, so no order of replies can
//! pass one.

use std::ops::Add;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{definition::Provider, money::Usd, prices::Price, units::show_count, words};

/// Below this an answer risks being cut short, so a request waits for room rather than take less.
const AMPLE_OUTPUT: u64 = 32_000;

words! {
    pub enum Scope { Run, Day, Total, Project }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cap {
    pub scope: Scope,
    pub tokens: Option<u64>,
    pub usd: Option<Usd>,
    /// A default passes over a model with no price; a limit that the owner wrote refuses it.
    pub usd_is_written: bool,
}

/// What all of a project's loops may use together. A project has no limit unless one is set.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectLimits {
    pub day: ProjectDay,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProjectDay {
    pub runs: Option<u64>,
    pub usd: Option<Usd>,
    pub tokens: Option<u64>,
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

impl Scope {
    /// Where its limits are set.
    pub fn key(self) -> String {
        if self == Self::Project { "the project's limits.day".into() } else { format!("limits.{self}") }
    }
}

/// The tokens of one call or many. No token is counted under two headings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub long_cache_write: u64,
    pub output: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub tokens: u64,
    pub usd: Usd,
}

/// A cap and what stands against it.
#[derive(Clone, Copy, Debug)]
pub struct Account {
    pub cap: Cap,
    /// What ended calls have been booked as.
    pub used: Amount,
    /// The worst case of the open calls.
    pub reserved: Amount,
    pub open_calls: u64,
}

/// What is known of a request before it is sent.
#[derive(Clone, Debug)]
pub struct Ask {
    pub provider: Provider,
    pub model: String,
    pub price: Option<Price>,
    /// An upper bound on the input tokens.
    pub input: u64,
    /// Whether no better bound can be had.
    pub input_is_tight: bool,
    pub may_cache_long: bool,
    pub output: u64,
    /// The smallest output limit with which the request is still worth sending.
    pub least_output: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision<Grant> {
    Grant(Grant),
    /// Ask again with a tighter bound on the input.
    Tighten,
    /// Ask again when an open reservation has settled. Holds the cap that has no room until then.
    WaitForRoom(Scope),
    /// Ask again soon, because the provider or the run is on hold.
    Wait,
    /// Holds the limit that was reached, in words.
    OverBudget(String),
    Unpriced,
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

    pub fn amount(&self, price: Option<Price>) -> Amount {
        let usd = price.map(|price| price.cost(self)).unwrap_or_default();
        Amount { tokens: self.all_input().saturating_add(self.output), usd }
    }
}

impl Ask {
    /// The most that the request can use, whichever way the provider's cache treats its input.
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

impl Account {
    /// The limit that `more` would pass, in words.
    pub fn passed_by(&self, more: Amount) -> Option<String> {
        let Self { cap: Cap { scope, usd, tokens, .. }, used, reserved, .. } = self;
        let total = *used + *reserved + more;
        let key = || scope.key();
        if let Some(limit) = tokens.filter(|limit| total.tokens > *limit) {
            return Some(format!("{}.tokens is {}, with {} used", key(), show_count(limit), show_count(used.tokens)));
        }
        let limit = usd.filter(|limit| more.usd > Usd(0) && total.usd > *limit)?;
        Some(format!("{}.usd is {limit}, with {} used", key(), used.usd))
    }
}

/// Decides on a request. A grant holds its output limit.
pub fn decide(ask: &Ask, accounts: &[Account]) -> Decision<u64> {
    if ask.price.is_none() && accounts.iter().any(|account| account.cap.usd_is_written) {
        return Decision::Unpriced;
    }
    let short_of = |output| accounts.iter().filter(move |account| account.passed_by(ask.worst_case(output)).is_some());
    let least = ask.least_output.min(ask.output);
    let ample = AMPLE_OUTPUT.clamp(least, ask.output);
    if short_of(ask.output).next().is_some() && !ask.input_is_tight {
        return Decision::Tighten;
    }
    if let Some(account) = short_of(ample).find(|account| account.open_calls > 0) {
        return Decision::WaitForRoom(account.cap.scope);
    }
    if let Some(limit) = accounts.iter().find_map(|account| account.passed_by(ask.worst_case(least))) {
        return Decision::OverBudget(limit);
    }
    let mut fits = least;
    let mut most = ask.output;
    while fits < most {
        let middle = most - (most - fits) / 2;
        (fits, most) = if short_of(middle).next().is_none() { (middle, most) } else { (fits, middle - 1) };
    }
    Decision::Grant(fits)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn price() -> Price {
        Price {
            input: Usd::dollars(2),
            output: Usd::dollars(10),
            cache_write: Some(Usd(2_500_000)),
            ..Price::default()
        }
    }

    fn ask(input: u64, output: u64) -> Ask {
        let model = "m".into();
        let price = Some(price());
        Ask {
            provider: Provider::Openai,
            model,
            price,
            input,
            input_is_tight: true,
            may_cache_long: false,
            output,
            least_output: 100,
        }
    }

    fn account(tokens: u64, usd: u64) -> Account {
        let cap = Cap { scope: Scope::Run, tokens: Some(tokens), usd: Some(Usd(usd)), usd_is_written: false };
        Account { cap, used: Amount::default(), reserved: Amount::default(), open_calls: 0 }
    }

    #[test]
    fn the_output_limit_is_lowered_to_what_is_left() {
        assert_eq!(decide(&ask(1000, 128_000), &[account(1 << 30, 1_000_000)]), Decision::Grant(99_750));
        assert_eq!(
            decide(&ask(1000, 128_000), &[account(1 << 30, 1 << 30), account(1500, 1 << 30)]),
            Decision::Grant(500)
        );
    }

    #[test]
    fn no_output_limit_is_lowered_before_the_input_bound_is_tight() {
        let loose = Ask { input_is_tight: false, ..ask(1000, 128_000) };
        assert_eq!(decide(&loose, &[account(1 << 30, 1_000_000)]), Decision::Tighten);
    }

    #[test]
    fn it_tightens_then_waits_and_only_then_refuses() {
        let asked = ask(1000, 5000);
        let small = account(1050, 1 << 30);
        assert_eq!(decide(&Ask { input_is_tight: false, ..asked.clone() }, &[small]), Decision::Tighten);
        assert_eq!(decide(&asked, &[Account { open_calls: 1, ..small }]), Decision::WaitForRoom(Scope::Run));
        assert_eq!(decide(&asked, &[small]), Decision::OverBudget("limits.run.tokens is 1.1k, with 0 used".into()));
    }

    #[test]
    fn only_a_written_dollar_limit_refuses_an_unpriced_model() {
        let unpriced = Ask { price: None, ..ask(10, 10) };
        let mut spent = account(1000, 5);
        spent.used.usd = Usd(6);
        assert_eq!(decide(&unpriced, &[spent]), Decision::Grant(10));
        spent.cap.usd_is_written = true;
        assert_eq!(decide(&unpriced, &[spent]), Decision::Unpriced);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_order_of_requests_and_replies_passes_a_cap(
            (tokens, usd) in (0..200_000u64, 0..1_000_000u64),
            calls in prop::collection::vec((1..20_000u64, 1..64_000u64, 0..=100u64, 0..4usize), 1..60),
        ) {
            let mut account = account(tokens, usd);
            let mut open: Vec<(Amount, Amount)> = Vec::new();
            for (input, output, percent, replies) in calls {
                let asked = ask(input, output);
                if let Decision::Grant(limit) = decide(&asked, &[account]) {
                    prop_assert!(limit <= output && limit >= asked.least_output.min(output));
                    let cached = input * percent / 100;
                    let usage = Usage { input: input - cached, cache_write: cached, output: limit * percent / 100, ..Usage::default() };
                    let reserved = asked.worst_case(limit);
                    account.used = Amount { tokens: account.used.tokens + reserved.tokens, usd: account.used.usd + reserved.usd };
                    open.push((reserved, usage.amount(asked.price)));
                }
                prop_assert!(account.used.tokens <= tokens && account.used.usd <= Usd(usd));
                for (reserved, real) in open.drain(..replies.min(open.len())) {
                    prop_assert!(real.tokens <= reserved.tokens && real.usd <= reserved.usd);
                    account.used.tokens -= reserved.tokens - real.tokens;
                    account.used.usd.0 -= reserved.usd.0 - real.usd.0;
                }
                account.open_calls = open.len() as u64;
            }
        }
    }
}
