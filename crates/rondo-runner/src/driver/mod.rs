//! Takes runs from their stored progress to their end, in the foreground or for a server.

mod candidate;
mod contest;
mod dispatcher;
mod drive;
mod foreground;
mod one_step;
mod redeliver;
mod served;
mod slots;
mod timer;
mod trial;
mod whole_run;

pub use self::{
    dispatcher::Dispatcher,
    foreground::Fired,
    trial::{Trial, Tried},
};
pub(crate) use self::{
    served::{TryOutcome, try_served_run},
    whole_run::remove_leftover_folders,
};
