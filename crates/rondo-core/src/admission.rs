//! Whether a fire may start a run.

use jiff::Timestamp;

use crate::{
    budget::{Account, Amount},
    definition::Limits,
    money::Usd,
    units::show_duration,
    words,
};

words! {
    pub enum Verdict { Started, Refused }
}

words! {
    pub enum FireReason { Admitted, DayRuns, DayBudget, TotalRuns, TotalBudget, TotalTime }
}

/// What the loop has used so far.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub created_at: Timestamp,
    pub day_runs: u64,
    pub total_runs: u64,
    pub day: Account,
    pub total: Account,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    pub verdict: Verdict,
    pub reason: FireReason,
    pub detail: Option<String>,
}

pub fn admit(limits: &Limits, standing: &Standing, now: Timestamp) -> Admission {
    let runs = |scope: &str, limit: Option<u64>, used: u64| {
        limit.filter(|limit| used >= *limit).map(|limit| format!("limits.{scope}.runs is {limit}, with {used} used"))
    };
    let expired = limits.total_time.filter(|_| deadline(limits, standing.created_at).is_some_and(|end| now >= end));
    let refusals = [
        (FireReason::TotalTime, expired.map(|time| format!("limits.total.time of {} has passed", show_duration(time)))),
        (FireReason::TotalRuns, runs("total", limits.total_runs, standing.total_runs)),
        (FireReason::TotalBudget, spent(&standing.total)),
        (FireReason::DayRuns, runs("day", Some(limits.day_runs), standing.day_runs)),
        (FireReason::DayBudget, spent(&standing.day)),
    ];
    match refusals.into_iter().find(|(_, detail)| detail.is_some()) {
        Some((reason, detail)) => Admission { verdict: Verdict::Refused, reason, detail },
        None => Admission { verdict: Verdict::Started, reason: FireReason::Admitted, detail: None },
    }
}

/// When the loop's `total.time` ends.
pub fn deadline(limits: &Limits, created_at: Timestamp) -> Option<Timestamp> {
    created_at.checked_add(limits.total_time?).ok()
}

/// Open reservations mostly come back, so they refuse no run; the gateway holds the cap in any case. A cap of zero
/// says that the loop uses no model, not that it may never run.
fn spent(account: &Account) -> Option<String> {
    let more = Amount { tokens: account.used.tokens.min(1), usd: account.used.usd.min(Usd(1)) };
    account.passed_by(more).filter(|_| account.open_calls == 0)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::definition::Definition;

    fn reason(limits: Value, runs: u64, usd: u64, seconds: i64) -> FireReason {
        let limits = Definition::from_json(json!({"name": "n", "command": "true", "limits": limits})).unwrap().limits;
        let [_, day, total] =
            limits.caps.map(|cap| Account { cap, used: Amount { tokens: 0, usd: Usd(usd) }, open_calls: 0 });
        let standing = Standing { created_at: Timestamp::UNIX_EPOCH, day_runs: runs, total_runs: runs, day, total };
        admit(&limits, &standing, Timestamp::from_second(seconds).unwrap()).reason
    }

    #[test]
    fn each_limit_refuses_exactly_when_it_is_reached() {
        let limits = json!({"day": {"runs": 2, "usd": 1}, "total": {"runs": 3, "usd": 2, "time": "1m"}});
        let reason = |runs, usd, seconds| reason(limits.clone(), runs, usd, seconds);
        assert_eq!(reason(1, 999_999, 59), FireReason::Admitted);
        assert_eq!(reason(2, 0, 0), FireReason::DayRuns);
        assert_eq!(reason(3, 0, 0), FireReason::TotalRuns);
        assert_eq!(reason(0, 1_000_000, 0), FireReason::DayBudget);
        assert_eq!(reason(0, 2_000_000, 0), FireReason::TotalBudget);
        assert_eq!(reason(0, 0, 60), FireReason::TotalTime);
    }

    #[test]
    fn a_loop_that_may_spend_nothing_still_runs() {
        assert_eq!(reason(json!({"day": {"usd": 0, "tokens": 0}}), 0, 0, 0), FireReason::Admitted);
    }
}
