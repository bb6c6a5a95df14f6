//! Why a message was not sent.

use jiff::SignedDuration;
use rondo_core::text;

#[derive(Debug)]
pub enum Unsent {
    /// It may work later, but not before `wait` has passed.
    ForNow { cause: String, wait: SignedDuration },
    /// No later try would work.
    ForGood(String),
}

pub(super) fn for_now(error: impl Into<anyhow::Error>) -> Unsent {
    Unsent::ForNow { cause: text::one_line(&format!("{:#}", error.into()), 500), wait: SignedDuration::ZERO }
}
