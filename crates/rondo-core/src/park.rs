//! How long a run waits for a provider or a forge that has turned it away. The serialised names are public.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    definition::Provider,
    run::{Ending, Reason},
};

/// A provider that is not to be called for a while, because it is busy or has refused the key. Or a forge that is down.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Park {
    pub provider: Option<Provider>,
    /// In words.
    pub cause: Option<String>,
    pub reason: Reason,
    #[schemars(with = "String")]
    pub until: Timestamp,
}

impl Park {
    /// The wait for a forge, after `waits` earlier ones. They add up to a day, and then there is none.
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

    /// Whether an agent can sit it out, and need not give up its place on the server.
    pub fn is_brief(&self, now: Timestamp) -> bool {
        self.until.duration_since(now) <= SignedDuration::from_secs(30)
    }

    pub fn ending(&self) -> Ending {
        self.reason.because(self.cause.clone().unwrap_or_default())
    }
}
