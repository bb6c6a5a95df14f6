//! Says how the taking of a step ended, for delivery and for the driver.

use rondo_core::run::{backoff::Backoff, progress::StepReport};

/// What the driver does with a run after it has tried a step.
pub(crate) enum StepOutcome {
    /// The step is over, and its report decides how the run goes on.
    Done(StepReport),
    /// A provider or a forge must be left alone for a while, and then the step is taken again.
    Wait(Backoff),
}
