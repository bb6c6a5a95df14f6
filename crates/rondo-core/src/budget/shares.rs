//! How the candidates of a run divide what is left of each cap, so that none can starve the others.
//!
//! Invariant: a candidate's share never shrinks because of what a rival does. It grows by what those that have ended
//! have left unused.

use super::caps::{Account, Cap};
use crate::{models::usage::Amount, money::Usd};

/// What one candidate has used and reserved.
#[derive(Clone, Copy, Debug, Default)]
pub struct CandidateUse {
    pub used: Amount,
    pub reserved: Amount,
    pub open_calls: u64,
}

impl Account {
    /// Gives one candidate's share of this account. `unfinished` holds each candidate that may still spend, with this
    /// one and those that wait for their turn.
    pub fn share_of(&self, own: CandidateUse, unfinished: &[CandidateUse]) -> Self {
        let count = unfinished.len().max(1) as u64;
        let by_unfinished = unfinished.iter().fold(Amount::default(), |sum, candidate| sum + candidate.used);
        let share = |limit: u64, used: u64, by_unfinished: u64| {
            limit.saturating_sub(used.saturating_sub(by_unfinished)) / count
        };
        let cap = Cap {
            tokens: self.cap.tokens.map(|limit| share(limit, self.used.tokens, by_unfinished.tokens)),
            usd: self.cap.usd.map(|limit| Usd(share(limit.0, self.used.usd.0, by_unfinished.usd.0))),
            ..self.cap
        };
        Self { cap, used: own.used, reserved: own.reserved, open_calls: own.open_calls, is_a_share: true }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::{
        budget::{BudgetRequest, Decision, Scope, decide},
        models::{provider::Provider, usage::Usage},
        prices::Price,
    };

    /// A candidate, with the reservation and the real cost of each of its open calls.
    #[derive(Clone, Default)]
    struct Spender {
        used: Amount,
        open: Vec<(Amount, Amount)>,
        has_ended: bool,
    }

    impl Spender {
        fn usage(&self) -> CandidateUse {
            let reserved = self.open.iter().fold(Amount::default(), |sum, (reserved, _)| sum + *reserved);
            CandidateUse { used: self.used, reserved, open_calls: self.open.len() as u64 }
        }

        fn settle(&mut self, count: usize) {
            self.used = self.open.drain(..count.min(self.open.len())).fold(self.used, |sum, (_, real)| sum + real);
        }
    }

    fn whole(scope: Scope, tokens: u64, usd: u64, spenders: &[Spender]) -> Account {
        let cap = Cap { scope, tokens: Some(tokens), usd: Some(Usd(usd)), usd_is_written: false };
        let empty =
            Account { cap, used: Amount::default(), reserved: Amount::default(), open_calls: 0, is_a_share: false };
        spenders.iter().map(Spender::usage).fold(empty, |sum, one| Account {
            used: sum.used + one.used,
            reserved: sum.reserved + one.reserved,
            open_calls: sum.open_calls + one.open_calls,
            ..sum
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(19), ..ProptestConfig::default() })]

        #[test]
        fn no_mix_of_candidates_passes_a_cap_or_takes_a_rivals_share(
            prices in prop::collection::vec(1..30u64, 2..=8),
            (tokens, run_usd, day_usd) in (0..2_000_000u64, 0..5_000_000u64, 0..5_000_000u64),
            moves in prop::collection::vec((0..8usize, 1..20_000u64, 1..64_000u64, 0..=100u64, 0..3usize, 0..12u8), 1..120),
        ) {
            let mut spenders = vec![Spender::default(); prices.len()];
            let fair = (tokens / prices.len() as u64, run_usd.min(day_usd) / prices.len() as u64);
            for (who, input, output, percent, replies, fate) in moves {
                let who = who % prices.len();
                if spenders[who].has_ended {
                    continue;
                }
                let price = Price { input: Usd::dollars(prices[who]), output: Usd::dollars(5 * prices[who]), ..Price::default() };
                let request = BudgetRequest {
                    provider: Provider::Openai,
                    model: "m".into(),
                    price: Some(price),
                    input,
                    input_is_tight: true,
                    may_cache_long: false,
                    output,
                    least_output: 1,
                };
                let caps = |spenders: &[Spender]| {
                    [whole(Scope::Run, tokens, run_usd, spenders), whole(Scope::Day, u64::MAX, day_usd, spenders)]
                };
                let unfinished: Vec<_> = spenders.iter().filter(|it| !it.has_ended).map(Spender::usage).collect();
                let own = spenders[who].usage();
                let shares = caps(&spenders).map(|account| account.share_of(own, &unfinished));
                let decision = decide(&request, &[shares, caps(&spenders)].concat());

                let wanted = own.used + own.reserved + request.worst_case(output);
                if wanted.tokens <= fair.0 && wanted.usd.0 <= fair.1 {
                    prop_assert_eq!(&decision, &Decision::Grant(output));
                }
                if let Decision::Grant(limit) = decision {
                    let real = Usage { input, output: limit * percent / 100, ..Usage::default() }.amount(Some(price));
                    spenders[who].open.push((request.worst_case(limit), real));
                }
                for Account { cap, used, reserved, .. } in caps(&spenders) {
                    let most = used + reserved;
                    prop_assert!(Some(most.tokens) <= cap.tokens && Some(most.usd) <= cap.usd);
                }
                spenders[who].has_ended = fate == 0;
                spenders[who].settle(if fate == 0 { usize::MAX } else { replies });
            }
        }
    }
}
