//! Keeps an upstream's credentials out of what the sandbox is sent. Some servers quote the ones that they reject.

use bytes::Bytes;
use hyper::{HeaderMap, header::HeaderValue};
use secrecy::{ExposeSecret, SecretString};

use crate::reply::forwardable;

/// The shortest credential that is redacted from a successful answer. Local servers take any word as their key, and
/// such a word must not be cut out.
const SHORTEST_IN_ANSWERS: usize = 16;
/// The shortest credential that is redacted even inside a word. A key such as `x` must not be cut out of an error's own
/// words, which say what went wrong.
const SHORTEST_INSIDE_A_WORD: usize = 5;
/// The shortest header value that is redacted. A shorter one, such as `1`, is a setting and no secret.
const SHORTEST_HEADER_VALUE: usize = 8;
/// The reply headers that name the key's account, or that describe the body as it arrived.
#[rustfmt::skip]
const DROPPED_HEADERS: [&str; 7] = [
    "set-cookie", "openai-organization", "openai-project", "anthropic-organization-id", "anthropic-workspace-id",
    "location", "content-length",
];

pub(crate) struct Redactor {
    credentials: Vec<SecretString>,
    /// The values of the other extra headers. A model may well write a team's name, so these are redacted only from
    /// errors.
    settings: Vec<SecretString>,
}

impl Redactor {
    pub(super) fn new<'a>(credentials: impl Iterator<Item = &'a SecretString>, extra_headers: &HeaderMap) -> Self {
        let values = |are_sensitive: bool| {
            let values = extra_headers.values().filter(move |value| value.is_sensitive() == are_sensitive);
            let values = values.filter_map(|value| Some(value.to_str().ok()?.trim_start_matches("Bearer ")));
            values.filter(|value| value.len() >= SHORTEST_HEADER_VALUE).map(SecretString::from)
        };
        Self { credentials: credentials.cloned().chain(values(true)).collect(), settings: values(false).collect() }
    }

    pub(crate) fn headers(&self, headers: &HeaderMap) -> HeaderMap {
        let mut headers = forwardable(headers, &DROPPED_HEADERS);
        for value in headers.values_mut() {
            let redacted = HeaderValue::from_maybe_shared(self.answer(Bytes::copy_from_slice(value.as_bytes())));
            *value = redacted.unwrap_or(HeaderValue::from_static(""));
        }
        headers
    }

    /// Redacts part of an answer that is not an error.
    pub(crate) fn answer(&self, bytes: Bytes) -> Bytes {
        let secrets = self.credentials.iter().map(ExposeSecret::expose_secret);
        secrets.filter(|secret| secret.len() >= SHORTEST_IN_ANSWERS).fold(bytes, redact)
    }

    pub(crate) fn error(&self, bytes: Bytes) -> Bytes {
        self.credentials.iter().chain(&self.settings).map(ExposeSecret::expose_secret).fold(bytes, redact)
    }
}

fn redact(bytes: Bytes, secret: &str) -> Bytes {
    let text = String::from_utf8_lossy(&bytes);
    let is_in_a_word = |start: usize| {
        let is_word_character = |character: char| character.is_alphanumeric() || character == '_';
        text[..start].ends_with(is_word_character) || text[start + secret.len()..].starts_with(is_word_character)
    };
    let mut redacted = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(secret) {
        if secret.len() >= SHORTEST_INSIDE_A_WORD || !is_in_a_word(start) {
            redacted.extend([&text[copied..start], "[key]"]);
            copied = start + secret.len();
        }
    }
    if copied == 0 { bytes } else { (redacted + &text[copied..]).into() }
}
