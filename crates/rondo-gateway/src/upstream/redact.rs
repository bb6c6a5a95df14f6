//! Keeps an upstream's credentials out of what the sandbox is sent. Some servers quote the ones that they reject.

use bytes::Bytes;
use hyper::{HeaderMap, header::HeaderValue};
use secrecy::{ExposeSecret, SecretString};

use crate::reply::forwardable;

/// Local servers take any word as their key, which must not be cut out of an answer.
const SHORTEST_IN_ANSWERS: usize = 16;
/// A shorter value of a header, such as `1`, is a setting and no secret.
const SHORTEST_HEADER_VALUE: usize = 8;
/// What names the key's account, and what describes the body as it arrived.
#[rustfmt::skip]
const DROPPED_HEADERS: [&str; 7] = [
    "set-cookie", "openai-organization", "openai-project", "anthropic-organization-id", "anthropic-workspace-id",
    "location", "content-length",
];

pub(crate) struct Redactor {
    secrets: Vec<SecretString>,
}

impl Redactor {
    pub(super) fn new<'a>(credentials: impl Iterator<Item = &'a SecretString>, extra_headers: &HeaderMap) -> Self {
        let values = extra_headers.values().filter_map(|value| value.to_str().ok());
        let values = values.map(|value| value.trim_start_matches("Bearer "));
        let values = values.filter(|value| value.len() >= SHORTEST_HEADER_VALUE).map(SecretString::from);
        Self { secrets: credentials.cloned().chain(values).collect() }
    }

    pub(crate) fn headers(&self, headers: &HeaderMap) -> HeaderMap {
        let mut headers = forwardable(headers, &DROPPED_HEADERS);
        for value in headers.values_mut() {
            let redacted = HeaderValue::from_maybe_shared(self.answer(Bytes::copy_from_slice(value.as_bytes())));
            *value = redacted.unwrap_or(HeaderValue::from_static(""));
        }
        headers
    }

    /// For what is not an error.
    pub(crate) fn answer(&self, bytes: Bytes) -> Bytes {
        self.redact(bytes, SHORTEST_IN_ANSWERS)
    }

    pub(crate) fn error(&self, bytes: Bytes) -> Bytes {
        self.redact(bytes, 1)
    }

    fn redact(&self, bytes: Bytes, shortest: usize) -> Bytes {
        let secrets = self.secrets.iter().map(ExposeSecret::expose_secret).filter(|secret| secret.len() >= shortest);
        secrets.fold(bytes, |bytes, secret| match String::from_utf8_lossy(&bytes) {
            text if text.contains(secret) => text.replace(secret, "[key]").into(),
            _ => bytes,
        })
    }
}
