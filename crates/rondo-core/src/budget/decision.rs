//! Whether a model request may be sent, and with what output limit.

use super::{
    caps::{Account, Scope},
    request::BudgetRequest,
};

/// The output limit below which an answer risks being cut short. A request waits for room rather than take less.
const AMPLE_OUTPUT: u64 = 32_000;

/// The answer to a model request that asks for room in the budget.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision<Grant> {
    Grant(Grant),
    /// The caller is to ask again with a tighter bound on the input.
    Tighten,
    /// The cap of this scope has no room until an open call has been charged. The caller is to ask again then.
    WaitForRoom(Scope),
    /// The provider or the run is on hold. The caller is to ask again soon.
    Wait,
    /// The request is refused. The text describes the limit that was reached.
    OverBudget(String),
    /// The request is refused, because its model has no price and the owner has written a dollar limit.
    Unpriced,
}

/// Decides whether a request fits every account. A grant holds the largest output limit that fits.
pub fn decide(request: &BudgetRequest, accounts: &[Account]) -> Decision<u64> {
    if request.price.is_none() && accounts.iter().any(|account| account.cap.usd_is_written) {
        return Decision::Unpriced;
    }
    let short_of =
        |output| accounts.iter().filter(move |account| account.passed_by(request.worst_case(output)).is_some());
    let least = request.least_output.min(request.output);
    let ample = AMPLE_OUTPUT.clamp(least, request.output);
    if short_of(request.output).next().is_some() && !request.input_is_tight {
        return Decision::Tighten;
    }
    if let Some(account) = short_of(ample).find(|account| account.open_calls > 0) {
        return Decision::WaitForRoom(account.cap.scope);
    }
    if let Some(limit) = accounts.iter().find_map(|account| account.passed_by(request.worst_case(least))) {
        return Decision::OverBudget(limit);
    }
    let mut fits = least;
    let mut most = request.output;
    while fits < most {
        let middle = most - (most - fits) / 2;
        if short_of(middle).next().is_none() {
            fits = middle;
        } else {
            most = middle - 1;
        }
    }
    Decision::Grant(fits)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::{
        budget::Cap,
        models::{
            provider::Provider,
            usage::{Amount, Usage},
        },
        money::Usd,
        prices::Price,
    };

    fn price() -> Price {
        Price {
            input: Usd::dollars(2),
            output: Usd::dollars(10),
            cache_write: Some(Usd(2_500_000)),
            ..Price::default()
        }
    }

    fn request_for(input: u64, output: u64) -> BudgetRequest {
        BudgetRequest {
            provider: Provider::Openai,
            model: "m".into(),
            price: Some(price()),
            input,
            input_is_tight: true,
            may_cache_long: false,
            output,
            least_output: 100,
        }
    }

    fn account(tokens: u64, usd: u64) -> Account {
        let cap = Cap { scope: Scope::Run, tokens: Some(tokens), usd: Some(Usd(usd)), usd_is_written: false };
        Account { cap, used: Amount::default(), reserved: Amount::default(), open_calls: 0, is_a_share: false }
    }

    #[test]
    fn the_output_limit_is_lowered_to_what_is_left() {
        assert_eq!(decide(&request_for(1000, 128_000), &[account(1 << 30, 1_000_000)]), Decision::Grant(99_750));
        assert_eq!(
            decide(&request_for(1000, 128_000), &[account(1 << 30, 1 << 30), account(1500, 1 << 30)]),
            Decision::Grant(500)
        );
    }

    #[test]
    fn no_output_limit_is_lowered_before_the_input_bound_is_tight() {
        let loose = BudgetRequest { input_is_tight: false, ..request_for(1000, 128_000) };
        assert_eq!(decide(&loose, &[account(1 << 30, 1_000_000)]), Decision::Tighten);
    }

    #[test]
    fn a_request_is_tightened_then_waits_and_only_then_is_refused() {
        let asked = request_for(1000, 5000);
        let small = account(1050, 1 << 30);
        assert_eq!(decide(&BudgetRequest { input_is_tight: false, ..asked.clone() }, &[small]), Decision::Tighten);
        assert_eq!(decide(&asked, &[Account { open_calls: 1, ..small }]), Decision::WaitForRoom(Scope::Run));
        assert_eq!(decide(&asked, &[small]), Decision::OverBudget("limits.run.tokens is 1.1k, with 0 used".into()));
    }

    #[test]
    fn only_a_written_dollar_limit_refuses_an_unpriced_model() {
        let unpriced = BudgetRequest { price: None, ..request_for(10, 10) };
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
                let asked = request_for(input, output);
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
