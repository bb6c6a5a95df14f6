//! Every way of asking for a run: a call, a slot of a schedule, an event, a follow-up, and the command line. All of them
//! pass `admit`, and each leaves a record of what was decided.

mod admit;
mod calls;
pub(crate) mod reactions;
pub mod rehearsal;
mod schedule;

pub use self::{
    calls::{Call, Via, fire, fire_in_foreground, launch, list},
    schedule::process_due,
};
