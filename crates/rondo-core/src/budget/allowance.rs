//! What an org may spend of the operator's model keys.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::caps::{Cap, Scope};
use crate::money::Usd;

/// The most that an org may use of the operator's model keys in one day, by UTC. With neither limit, it may use
/// nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Allowance {
    /// With this limit, the org cannot call a model that has no price.
    pub usd: Option<Usd>,
    pub tokens: Option<u64>,
}

impl Allowance {
    /// Gives the cap, or says why the org may use nothing.
    pub fn cap(self, org: &str) -> Result<Cap, String> {
        if self == Self::default() || self.usd == Some(Usd(0)) || self.tokens == Some(0) {
            return Err(format!(
                "the org `{org}` has no model key of its own, and no allowance on the operator's; an admin saves a key \
                 with `rondo secrets set`, or the operator runs `rondo orgs cap {org} --usd DOLLARS`"
            ));
        }
        Ok(Cap { scope: Scope::Allowance, tokens: self.tokens, usd: self.usd, usd_is_written: self.usd.is_some() })
    }
}
