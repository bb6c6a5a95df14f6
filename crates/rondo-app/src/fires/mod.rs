//! Every way of asking for a run: a call, a slot of a schedule, an event, a follow-up, a message, and the command line.
//! Only `admit` lets one make a run, and each leaves a record of what was decided.

mod admit;
mod calls;
pub mod causes;
mod continuation;
pub(crate) mod reactions;
pub mod rehearsal;
mod schedule;

pub(crate) use self::{admit::new_fire, continuation::fire_continuation};
pub use self::{
    calls::{FireCall, Via, fire, fire_in_foreground, foreground_loop, launch, list, try_out},
    schedule::process_due,
};
