//! How long a run waits for a provider or a forge that has turned it away. The serialised names are public.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    models::provider::Provider,
    outcome::{Ending, Reason},
};

/// A wait for a model provider that is busy or has refused the key, or for a forge that is down.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
// Clients that were generated from the OpenAPI document know it by this name.
#[schemars(rename = "Park")]
pub struct Backoff {
    /// The model provider that is waited for. It is null for a forge.
    pub provider: Option<Provider>,
    /// The reason for the wait, in words.
    pub cause: Option<String>,
    pub reason: Reason,
    /// The time of the next try.
    #[schemars(with = "String")]
    pub until: Timestamp,
}

impl Backoff {
    /// Gives the wait for a forge after `waits` earlier ones. Once those add up to about a day, it gives `None`.
    pub fn for_forge(cause: String, not_before: Option<Timestamp>, waits: u64, now: Timestamp) -> Option<Self> {
        let pause = SignedDuration::from_secs([2, 5, 15, 60].get(waits as usize).copied().unwrap_or(300));
        let until = not_before.unwrap_or(now).max(now + pause);
        (waits < 24 * 12).then_some(Self {
            provider: None,
            cause: Some(cause),
            reason: Reason::ForgeUnavailable,
            until,
        })
    }

    /// Whether an agent can sit out the wait, and need not give up its slot on the server.
    pub fn is_brief(&self, now: Timestamp) -> bool {
        self.until.duration_since(now) <= SignedDuration::from_secs(30)
    }

    /// Gives the ending of a run that stops waiting.
    pub fn ending(&self) -> Ending {
        self.reason.because(self.cause.clone().unwrap_or_default())
    }
}
