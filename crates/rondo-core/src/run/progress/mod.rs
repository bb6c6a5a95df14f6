//! A run as a state machine: given what a step reported, what comes next.
//!
//! ```text
//! prepare → attempt → collect → check → measure → review → evidence → approve → deliver → finish
//!              ↑_________|________|________|_________|_________|__________|
//! ```
//!
//! A stage before the last ends with `check`, and the next begins with `attempt`, or with `approve` if it is an approval.
//! A stage with candidates has the one step `compete`, in which each goes from `attempt` to `evidence` on a progress of
//! its own.
//!
//! Invariants: `verified` is reached only from checks that passed on the collected work and a delivery that was
//! confirmed, once an agent has started no ending skips `collect`, and evidence changes no outcome.

mod advance;
mod judge;
mod stages;
mod state;
mod steering;
#[cfg(test)]
mod tests;
mod work;

pub use self::{
    advance::StepReport,
    state::{InstalledResources, Prepared, Progress, Setback, SpareKind, StageProgress, Step},
    work::{AgentStatus, Work},
};
