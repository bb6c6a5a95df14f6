//! A run's wait for a person, between two stages or before its result is written outside. The serialised names are
//! public.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    delivery::WriteRequest,
    identity::access::Denied,
    outcome::{Ending, Reason},
    units::show_duration,
};

/// While this many of a loop's runs wait for approval, it starts no other.
pub const MOST_WAITING: u64 = 20;
const REMINDED_AFTER: SignedDuration = SignedDuration::from_hours(24);
const EXPIRES_AFTER: SignedDuration = SignedDuration::from_hours(7 * 24);

/// A run's request for approval, and who granted it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    /// Stands for the exact patch, files and writes. A decision that names it holds for no other result.
    pub digest: String,
    /// What the result has earned, in words, and where its patch will go.
    pub detail: String,
    #[schemars(with = "String")]
    pub requested_at: Timestamp,
    /// The time at which the run ends if nobody has decided.
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
    pub approved_by: Option<String>,
    /// What the approver said with their approval.
    pub comment: Option<String>,
}

impl Approval {
    pub fn new(fingerprint: &str, requests: &[WriteRequest], detail: String, now: Timestamp) -> Self {
        let digest = hex::encode(&Sha256::digest(serde_json::json!([fingerprint, requests]).to_string())[..6]);
        Self { digest, detail, requested_at: now, expires_at: now + EXPIRES_AFTER, approved_by: None, comment: None }
    }

    pub fn reminder_at(&self) -> Timestamp {
        self.requested_at + REMINDED_AFTER
    }

    /// Refuses a decision that was made about another result than this one.
    pub fn check_digest(&self, seen: Option<&str>) -> Result<(), Denied> {
        match seen {
            Some(seen) if !seen.trim().eq_ignore_ascii_case(&self.digest) => {
                Err(Denied::Conflict("the result is no longer the one that you saw; look at it again".into()))
            }
            Some(_) | None => Ok(()),
        }
    }

    /// Gives the ending of a run about which nobody has decided in time.
    pub fn expiry() -> Ending {
        let time = show_duration(EXPIRES_AFTER.unsigned_abs());
        Reason::ApprovalExpired.because(format!("nobody approved the result within {time}; its patch is kept"))
    }
}
