//! Whether a model request fits the caps.
//!
//! Invariant: a grant's worst case fits every cap on top of everything used or reserved, so no order of replies can
//! pass one.

mod allowance;
mod caps;
pub mod charge;
mod decision;
mod request;
mod shares;

pub use self::{
    allowance::Allowance,
    caps::{Account, Cap, ProjectDay, ProjectLimits, Scope},
    decision::{Decision, decide},
    request::BudgetRequest,
    shares::CandidateUse,
};
