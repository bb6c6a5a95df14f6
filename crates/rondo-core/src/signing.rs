//! Signatures on webhooks, in and out: those of the Standard Webhooks specification, and those of forges and Linear.

use std::str::FromStr;

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;

use crate::problem::Problem;

const SHORTEST_KEY: usize = 16;
/// How far a signed time may be from the clock. The bound keeps a captured request from being replayed later.
pub const TOLERANCE_SECONDS: u64 = 5 * 60;

#[derive(Clone)]
pub struct SigningKey {
    secret: String,
    mac: Hmac<Sha256>,
}

/// The parts of a webhook that are signed. `seconds` is the time as the header has it.
pub struct Signed<'a> {
    pub id: &'a str,
    pub seconds: &'a str,
    pub body: &'a [u8],
}

impl SigningKey {
    /// Takes the secret's text as the key, as forges and Linear do.
    pub fn plain(secret: &str) -> Result<Self, Problem> {
        let mac = Hmac::new_from_slice(secret.as_bytes()).ok().filter(|_| secret.len() >= SHORTEST_KEY);
        let mac = mac.ok_or_else(|| Problem::new("it is under 16 bytes", "make one with `openssl rand -hex 32`"))?;
        Ok(Self { secret: secret.to_owned(), mac })
    }

    /// Checks a signature of the kind that forges and Linear make: of the body alone, in hexadecimal.
    pub fn verifies_body(&self, body: &[u8], signature: &str) -> bool {
        let given = hex::decode(signature.trim_start_matches("sha256="));
        given.is_ok_and(|given| self.mac.clone().chain_update(body).verify_slice(&given).is_ok())
    }

    /// Gives the value of the header `webhook-signature`.
    pub fn sign(&self, signed: &Signed<'_>) -> String {
        format!("v1,{}", BASE64_STANDARD.encode(self.mac_over(signed).finalize().into_bytes()))
    }

    /// Checks the header `webhook-signature` and the signed time. The header lists several signatures while a sender
    /// changes its secret.
    pub fn verifies(&self, signed: &Signed<'_>, signatures: &str, now: Timestamp) -> bool {
        let is_fresh = signed.seconds.parse().is_ok_and(|time| now.as_second().abs_diff(time) <= TOLERANCE_SECONDS);
        let mut given = signatures.split(' ').filter_map(|one| BASE64_STANDARD.decode(one.strip_prefix("v1,")?).ok());
        let mac = self.mac_over(signed);
        is_fresh && given.any(|signature| mac.clone().verify_slice(&signature).is_ok())
    }

    /// Compares the secret itself, for senders that can only add a header. It takes the same time wherever the two
    /// differ.
    pub fn is(&self, secret: &str) -> bool {
        let tag = self.mac.clone().chain_update(&self.secret).finalize().into_bytes();
        self.mac.clone().chain_update(secret).verify_slice(&tag).is_ok()
    }

    fn mac_over(&self, Signed { id, seconds, body }: &Signed<'_>) -> Hmac<Sha256> {
        self.mac.clone().chain_update(format!("{id}.{seconds}.")).chain_update(body)
    }
}

impl FromStr for SigningKey {
    type Err = Problem;

    /// Reads a secret. What follows `whsec_` is the key in base64, and any other text is the key as it is.
    fn from_str(secret: &str) -> Result<Self, Problem> {
        let key = secret.strip_prefix("whsec_").map_or(Some(secret.into()), |key| BASE64_STANDARD.decode(key).ok());
        let mac = key.filter(|key: &Vec<u8>| key.len() >= SHORTEST_KEY).and_then(|key| Hmac::new_from_slice(&key).ok());
        let remedy = "make one with `echo whsec_$(openssl rand -base64 32)`";
        let mac = mac.ok_or_else(|| Problem::new("it is under 16 bytes, or not base64 after `whsec_`", remedy))?;
        Ok(Self { secret: secret.to_owned(), mac })
    }
}
