//! This module turns a forge's error response into an error, and records a rate limit if the response states one.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use reqwest::{StatusCode, header::HeaderMap};
use rondo_core::{text, units};
use serde::{Deserialize, de::IgnoredAny};

use super::{Client, account::locked};
use crate::{
    error::{Refused, Unavailable},
    http::{header, numeric_header},
};

/// The wait that GitHub asks for after a rate limit that states none.
const DEFAULT_WAIT: SignedDuration = SignedDuration::from_mins(1);
const MAX_WAIT: SignedDuration = SignedDuration::from_hours(2);

/// A response whose status is not a success.
pub(super) struct ErrorResponse<'a> {
    pub(super) status: StatusCode,
    pub(super) headers: &'a HeaderMap,
    /// The time of the response by the forge's own clock.
    pub(super) date: Timestamp,
    pub(super) body: &'a [u8],
}

/// The body of an error response. Every part is optional, because the status must be reported whatever the body holds.
#[derive(Default, Deserialize)]
struct ErrorBody {
    message: Option<Detail>,
    errors: Option<Detail>,
    error: Option<Detail>,
    error_description: Option<Detail>,
}

/// The details of an error, which the forges send in several shapes.
#[derive(Deserialize)]
#[serde(untagged)]
enum Detail {
    Text(String),
    List(Vec<Detail>),
    Object {
        message: String,
    },
    /// GitLab lists the faults of each field under its name.
    ByField(BTreeMap<String, Vec<String>>),
    Other(IgnoredAny),
}

impl Client {
    /// Gives [`Unavailable`] for a rate limit or a fault of the server, and [`Refused`] for any other response.
    pub(super) fn error_for(&self, request_line: &str, response: ErrorResponse<'_>) -> anyhow::Error {
        let status = response.status;
        let message = if status.is_redirection() {
            "it has moved, so use its new address".to_owned()
        } else {
            message_in(response.body)
        };
        let said = if message.is_empty() { String::new() } else { format!(": {message}") };
        let cause = format!("the connection `{}` was answered {status} to {request_line}{said}", self.connection);
        let cause = text::one_line(&cause, 600);

        let wait = response.stated_wait();
        if status == 429 || (status == 403 && (wait.is_some() || message.contains("rate limit"))) {
            let until = (self.now)() + wait.unwrap_or(DEFAULT_WAIT).clamp(SignedDuration::from_secs(1), MAX_WAIT);
            *locked(&self.account.rate_limited_until) = Some(until);
            Unavailable { cause, not_before: Some(until) }.into()
        } else if status.is_server_error() || status == 408 {
            Unavailable { cause, not_before: None }.into()
        } else {
            Refused { status: status.as_u16(), cause }.into()
        }
    }
}

impl ErrorResponse<'_> {
    /// Gives the wait that `Retry-After` asks for, or else the time until a used-up rate limit is reset.
    fn stated_wait(&self) -> Option<SignedDuration> {
        let retry_after = header(self.headers, "retry-after").and_then(|wait| units::retry_after(wait, self.date));
        let is_used_up = numeric_header(self.headers, "x-ratelimit-remaining") == Some(0);
        let reset_at = numeric_header(self.headers, "x-ratelimit-reset").filter(|_| is_used_up);
        let until_reset = reset_at.map(|at| SignedDuration::from_secs(at.saturating_sub(self.date.as_second())));
        retry_after.and_then(|wait| wait.try_into().ok()).or(until_reset)
    }
}

impl Detail {
    fn into_messages(self) -> Vec<String> {
        match self {
            Self::Text(message) | Self::Object { message } => vec![message],
            Self::List(details) => details.into_iter().flat_map(Self::into_messages).collect(),
            Self::ByField(fields) => {
                fields.into_iter().map(|(field, faults)| format!("{field} {}", faults.join(", "))).collect()
            }
            Self::Other(IgnoredAny) => Vec::new(),
        }
    }
}

/// Joins the messages of an error response. A body that is not JSON, such as a proxy's error page, has none.
fn message_in(body: &[u8]) -> String {
    let ErrorBody { message, errors, error, error_description } = serde_json::from_slice(body).unwrap_or_default();
    let details = [message, errors, error, error_description].into_iter().flatten();
    details.flat_map(Detail::into_messages).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_body_of_any_shape_gives_the_messages_that_it_has() {
        for (body, expected) in [
            (r#"{"message": "Invalid", "errors": [{"message": "one"}, {"code": "x"}, "two"]}"#, "Invalid one two"),
            (r#"{"message": "Not found", "errors": null}"#, "Not found"),
            (r#"{"message": {"title": ["is too long"]}}"#, "title is too long"),
            (r#"{"message": "Invalid", "errors": 7}"#, "Invalid"),
            ("<html>Bad gateway</html>", ""),
        ] {
            assert_eq!(message_in(body.as_bytes()), expected);
        }
    }
}
