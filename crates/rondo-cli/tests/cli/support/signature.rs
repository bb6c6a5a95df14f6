//! The signature of a webhook.

use hmac::{Hmac, KeyInit, Mac};

/// Signs a body as forges and Linear do: with HMAC-SHA256, in hex.
pub fn sign(secret: &str, body: &str) -> String {
    hex::encode(
        Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(body).finalize().into_bytes(),
    )
}
