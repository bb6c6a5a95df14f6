//! Sorts whatever cuts a step short into an ending of the run, or a reason to take the step again.

use rondo_app::is_cut_off;
use rondo_core::{
    outcome::{Ending, Reason},
    problem::Problem,
    text,
};
use rondo_sandbox::{KillTimedOut, PreludeFailed};

/// The reason why a step ended early.
pub(crate) enum StepError {
    /// A limit, a stop or a fault of Rondo's own has ended the run.
    Ended(Ending),
    /// A service did not start, with the end of its log. Unless the agent can mend that, the run's setup has failed.
    ServiceFailed(String),
    /// The store is out of reach. That ends no run: the step is taken again.
    StoreUnreachable(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for StepError {
    fn from(error: E) -> Self {
        let error = error.into();
        if is_cut_off(&error) {
            return Self::StoreUnreachable(error);
        }
        if let Some(PreludeFailed(log)) = error.downcast_ref() {
            return Self::ServiceFailed(log.clone());
        }
        // A problem has a remedy, so it lies with the host and not with Rondo.
        let reason = if error.is::<Problem>() {
            Reason::SetupFailed
        } else if error.is::<KillTimedOut>() {
            Reason::StopUnconfirmed
        } else {
            Reason::InternalError
        };
        Self::Ended(reason.because(text::one_line(&format!("{error:#}"), 1000)))
    }
}
