//! A run as a state machine: given what a step reported, what comes next.
//!
//! ```text
//! prepare → attempt → collect → check → measure → review → evidence → deliver → finish
//!              ↑_________|________|________|_________|
//! ```
//!
//! Invariants: `verified` is reached only from checks that passed on the collected work and a delivery that was
//! confirmed, once an agent has started no ending skips `collect`, and evidence changes no outcome.

mod advance;
mod judge;
mod state;
#[cfg(test)]
mod tests;
mod work;

pub use self::{
    advance::StepReport,
    state::{InstalledResources, Prepared, Progress, Setback, Step},
    work::{AgentStatus, Work},
};
