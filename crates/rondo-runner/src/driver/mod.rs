//! Takes runs from their stored progress to their end, in the foreground or for a server.

mod dispatcher;
mod drive;
mod foreground;
mod redeliver;
mod served;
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
