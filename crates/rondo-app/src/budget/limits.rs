//! Lines up the caps that a model call must fit with the tallies that count toward them.

use rondo_core::{
    budget::{self, Account, BudgetRequest, CandidateUse, Cap, Decision},
    definition::Caps,
};
use rondo_store::ledger::tallies::{Periods, Tallies};

/// The caps that a call must fit, and the tallies that it counts toward.
pub(super) struct Limits {
    pub(super) periods: Periods,
    pub(super) run: Cap,
    pub(super) loop_: Caps,
    pub(super) project: Cap,
    /// The cap of the last of the periods' `others`, if the call uses the operator's key for another org.
    pub(super) allowance: Option<Cap>,
    /// What the calling candidate has used, and what each unfinished one has.
    pub(super) candidates: Option<(CandidateUse, Vec<CandidateUse>)>,
}

impl Limits {
    pub(super) fn decide(&self, request: &BudgetRequest, used: &Tallies) -> Decision<u64> {
        let mut accounts = vec![
            used.run.against(self.run),
            used.day.against(self.loop_.day),
            used.total.against(self.loop_.total),
            used.project.against(self.project),
        ];
        accounts.extend(self.allowance.zip(used.others.last()).map(|(cap, tally)| tally.against(cap)));
        let share =
            |account: &Account| self.candidates.as_ref().map(|(own, unfinished)| account.share_of(*own, unfinished));
        let shares: Vec<Account> = accounts.iter().filter_map(share).collect();
        budget::decide(request, &[shares, accounts].concat())
    }
}
