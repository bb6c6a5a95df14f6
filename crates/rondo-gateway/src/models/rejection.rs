//! This is the one place that reads what a provider meant when it turned a request down.
//!
//! A rejection comes as a status with a body, as a body with the status 200, or as an event in a stream. Upstreams use
//! the same status for different things, so the error's own code and words come first, and the status only after them.

use std::{sync::LazyLock, time::Duration};

use hyper::HeaderMap;
use jiff::Timestamp;
use regex::Regex;
use rondo_core::{
    run::rejection::{Rejection, RejectionKind as Kind},
    text, units,
};
use serde_json::Value;

/// The lower-case markers that are looked for in the error's code, type, status or details. The first that matches
/// decides.
#[rustfmt::skip]
const BY_CODE: [(Kind, &[&str]); 6] = [
    (Kind::OutOfCredit, &["insufficient_quota", "credit_balance", "spend_limit", "usage_limit", "budget_exceeded", "billing_"]),
    (Kind::KeyRefused, &["authentication", "unauthenticated", "invalid_api_key", "account_deactivated"]),
    (Kind::ContextTooLong, &["context_length", "context_size", "context_window"]),
    (Kind::Busy, &["overloaded", "no_capacity", "unavailable"]),
    (Kind::RateLimited, &["rate_limit", "ratelimit", "too_many_requests", "throttl", "resource_exhausted", "slow_down"]),
    (Kind::ServerError, &["server_error", "api_error"]),
];

/// The lower-case markers that are looked for in the error's message, where its code and status are those of any bad
/// request.
#[rustfmt::skip]
const BY_MESSAGE: [(Kind, &[&str]); 3] = [
    (Kind::OutOfCredit, &[
        "credit balance is too low", "api usage limits", "requires billing", "budget has been exceeded",
        "key limit exceeded", "billing hard limit", "exceeded your current quota", "spend_limit_",
        "insufficient_quota",
    ]),
    (Kind::KeyRefused, &[
        "security token", "token has expired", "signature we calculated", "signature expired", "api key is valid",
        "api key not valid", "invalid api key", "organization has been disabled", "anthropic-workspace-id",
    ]),
    (Kind::ContextTooLong, &["is too long", "tokens is too large", "maximum context length", "context window", "context limit"]),
];

/// Finds the error in an event or in a body of status 200, if there is one.
pub(super) fn error_in(reply: &Value) -> Option<&Value> {
    let nested = [&reply["error"], &reply["response"]["error"], &reply[0]["error"], &reply["choices"][0]["error"]];
    let is_error = reply["type"] == "error" || reply["type"] == "response.failed" || reply["object"] == "error";
    nested.into_iter().find(|error| error.is_object() || error.is_string()).or(is_error.then_some(reply))
}

/// Whether a body is HTML. A web site or a login page answers any path with the status 200.
pub(super) fn is_web_page(body: &[u8]) -> bool {
    body.trim_ascii_start().starts_with(b"<")
}

/// Classifies a rejection by the status, headers and body of an answer, or by an event in place of the body. The body
/// must hold no credential. `request` is the text of what the agent sent.
pub(super) fn read(status: u16, headers: &HeaderMap, body: &[u8], request: &str, now: Timestamp) -> Rejection {
    if status == 200 && is_web_page(body) {
        return Rejection { kind: Kind::NoSuchRoute, retry_after: None, message: "a web page".to_owned() };
    }
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let error = error_in(&json).unwrap_or(&json);
    let raw_message =
        [&error["message"], &error["Message"], &error["detail"], error].into_iter().find_map(Value::as_str);
    let raw_message = text::head(raw_message.unwrap_or(&String::from_utf8_lossy(body)), 1000);
    let message = text::one_line(&raw_message, 1000);
    let details = &error["details"];
    // The rest of Google's list of details may quote the request.
    let details = if details.is_array() { &details[0]["reason"] } else { details };
    let codes = [&error["code"], &error["type"], &error["status"], details];
    let codes = codes.map(Value::to_string).join(" ").to_lowercase();
    // Inside a stream, routers and Azure give the status that they would have sent as the error's code.
    let own_status = error["code"].as_u64().or(error["code"].as_str().and_then(|code| code.parse().ok()));
    let status = own_status.filter(|_| status == 200).unwrap_or(status.into());

    let retry_after = wait_in_headers(headers, now).or_else(|| wait_in_message(&message));
    let kind = kind_of(status, &codes, &raw_message.to_lowercase(), &request.to_lowercase(), retry_after.is_some());
    let message = if message.is_empty() { format!("status {status}") } else { text::head(&message, 300) };
    Rejection { kind, retry_after, message }
}

fn kind_of(status: u64, codes: &str, message: &str, request: &str, names_a_wait: bool) -> Kind {
    // No agent's text may put a key on hold that other runs share. An error sets off what it quotes from the request, so
    // a plain sentence is the provider's own, even if the conversation happens to hold it too.
    let may_quote = message.contains(": ") || message.contains(['\'', '"', '`']);
    let by_message = BY_MESSAGE.iter().find(|(kind, markers)| {
        let is_quoted = |marker: &str| *kind != Kind::ContextTooLong && may_quote && request.contains(marker);
        markers.iter().any(|marker| message.contains(marker) && !is_quoted(marker))
    });
    let by_message = by_message.map(|(kind, _)| *kind);
    let by_status = match status {
        401 => Kind::KeyRefused,
        // OpenRouter says so while other requests hold the account's credit.
        402 if names_a_wait => Kind::RateLimited,
        402 => Kind::OutOfCredit,
        // A server that has the route, but not the model, names the model.
        404 if ["model", "deployment"].iter().any(|word| message.contains(word) || codes.contains(word)) => {
            Kind::BadRequest
        }
        300..=399 | 404 | 405 => Kind::NoSuchRoute,
        429 => Kind::RateLimited,
        503 | 529 => Kind::Busy,
        408 | 500.. => Kind::ServerError,
        _ => Kind::BadRequest,
    };
    // A router gives a general code to the errors that it passes on.
    let by_code = BY_CODE.iter().find(|(_, markers)| markers.iter().any(|marker| codes.contains(marker)));
    let by_code = by_code.map(|(kind, _)| *kind).filter(|kind| *kind != Kind::ServerError || status == 200);
    match by_code.unwrap_or(by_status) {
        Kind::RateLimited if is_over_the_whole_limit(message) => Kind::NeverFits,
        // Google's words for a rate limit are OpenAI's for an empty account.
        Kind::RateLimited if codes.contains("resource_exhausted") => Kind::RateLimited,
        Kind::RateLimited if by_message == Some(Kind::OutOfCredit) => Kind::OutOfCredit,
        kind @ (Kind::BadRequest | Kind::ServerError) => by_message.unwrap_or(kind),
        kind => kind,
    }
}

fn is_over_the_whole_limit(message: &str) -> bool {
    static FIGURES: LazyLock<Regex> = LazyLock::new(|| pattern(r"limit:? ([0-9]+),.*requested:? ([0-9]+)"));
    let is_over = |figures: regex::Captures<'_>| figures[2].parse::<u64>().ok() > figures[1].parse().ok();
    message.contains("request too large") || FIGURES.captures(message).is_some_and(is_over)
}

fn wait_in_headers(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let header = |name: &str| units::retry_after(headers.get(name)?.to_str().ok()?, now);
    header("retry-after-ms").map(|as_seconds| as_seconds / 1000).or_else(|| header("retry-after"))
}

/// Reads a wait from an error's message. An event has no headers, so OpenAI and Azure name the wait there.
fn wait_in_message(message: &str) -> Option<Duration> {
    static WAIT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)(?:try again in|retry after) ((?:[0-9.]+ ?(?:ms|[a-z]*seconds?|minutes?|hours?|[hms]))+)")
    });
    WAIT.captures(message)?[1].parse::<jiff::SignedDuration>().ok()?.try_into().ok()
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is well formed")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn meaning(status: u16, headers: &[(&'static str, &str)], body: &Value) -> Rejection {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        read(status, &headers, body.to_string().as_bytes(), "", "2027-01-01T00:00Z".parse().unwrap())
    }

    #[test]
    fn every_upstreams_rejections_are_read_alike_in_a_status_and_in_a_stream() {
        let anthropic =
            |kind: &str, message: &str| json!({"type": "error", "error": {"type": kind, "message": message}});
        let openai = |code: Value, message: &str| json!({"error": {"code": code, "message": message}});
        let google = |code: u16, status: &str, message: &str| json!([{"error": {"code": code, "status": status, "message": message}}]);
        for (kind, status, body) in [
            (Kind::Busy, 529, anthropic("overloaded_error", "Overloaded")),
            (Kind::Busy, 503, openai("server_is_overloaded".into(), "Try later.")),
            (Kind::Busy, 429, json!({"error": {"type": "too_many_requests", "code": "no_capacity"}})),
            (Kind::RateLimited, 429, anthropic("rate_limit_error", "This request would exceed your rate limit")),
            (Kind::RateLimited, 429, openai("rate_limit_exceeded".into(), "Limit 30000, Used 9000, Requested 25000.")),
            (Kind::RateLimited, 429, openai("429".into(), "Requests have exceeded the token rate limit")),
            (Kind::RateLimited, 429, google(429, "RESOURCE_EXHAUSTED", "You exceeded your current quota")),
            (
                Kind::NeverFits,
                429,
                openai("rate_limit_exceeded".into(), "Request too large for gpt-5 on tokens per min"),
            ),
            (Kind::NeverFits, 413, openai("rate_limit_exceeded".into(), "(TPM): Limit 6000, Requested 9000")),
            (Kind::OutOfCredit, 400, anthropic("invalid_request_error", "Your credit balance is too low to access it")),
            (
                Kind::OutOfCredit,
                400,
                anthropic("invalid_request_error", "You have reached your specified API usage limits"),
            ),
            (Kind::OutOfCredit, 429, anthropic("rate_limit_error", "enforced_spend_limit_reached")),
            (Kind::OutOfCredit, 429, openai("insufficient_quota".into(), "Check your plan.")),
            (Kind::OutOfCredit, 402, openai(402.into(), "This request requires more credits")),
            (Kind::OutOfCredit, 422, json!({"error": {"type": "budget_exceeded", "code": "422"}})),
            (
                Kind::OutOfCredit,
                403,
                google(403, "PERMISSION_DENIED", "This API method requires billing to be enabled"),
            ),
            (Kind::KeyRefused, 401, anthropic("authentication_error", "invalid x-api-key")),
            (Kind::KeyRefused, 401, google(401, "UNAUTHENTICATED", "Request had invalid credentials")),
            (Kind::KeyRefused, 403, json!({"type": "error", "Message": "Bearer Token has expired"})),
            (Kind::ContextTooLong, 400, anthropic("invalid_request_error", "prompt is too long: 213462 tokens")),
            (Kind::ContextTooLong, 400, openai("context_length_exceeded".into(), "Too much.")),
            (Kind::ContextTooLong, 400, json!({"object": "error", "message": "max_tokens is too large: 64000"})),
            (Kind::Busy, 503, json!({"choices": [{"error": {"code": 503, "message": "Try later."}}]})),
            (Kind::ServerError, 500, anthropic("api_error", "Internal server error")),
            (Kind::BadRequest, 403, anthropic("permission_error", "Your key may not use this model")),
            (Kind::BadRequest, 404, anthropic("not_found_error", "model: claude-opus-9")),
        ] {
            assert!(error_in(&body).is_some(), "{body}");
            assert_eq!([meaning(status, &[], &body).kind, meaning(200, &[], &body).kind], [kind; 2], "{body}");
        }
        assert_eq!(meaning(404, &[], &anthropic("not_found_error", "Not found")).kind, Kind::NoSuchRoute);
        assert_eq!(error_in(&json!({"type": "response.created", "response": {"error": null}})), None);
    }

    #[test]
    fn words_that_are_quoted_from_the_request_say_nothing_about_the_key() {
        let request = "Handle: Token has expired. Your credit balance is too low.";
        for (message, kind) in [
            ("Invalid value 'Token has expired'", Kind::BadRequest),
            ("Your credit balance is too low: Extra inputs are not permitted", Kind::BadRequest),
            ("Your credit balance is too low to access the API.", Kind::OutOfCredit),
        ] {
            let body = json!({"error": {"message": message}}).to_string();
            assert_eq!(read(400, &HeaderMap::new(), body.as_bytes(), request, Timestamp::UNIX_EPOCH).kind, kind);
        }
    }

    #[test]
    fn a_wait_is_read_in_each_of_its_forms() {
        let seconds = |headers: &[(&'static str, &str)], message: &str| {
            meaning(429, headers, &json!({"message": message})).retry_after.map(|wait| wait.as_secs_f64())
        };
        assert_eq!(seconds(&[("retry-after", "90.5")], ""), Some(90.5));
        assert_eq!(seconds(&[("retry-after", "Fri, 01 Jan 2027 00:02:00 GMT")], ""), Some(120.0));
        assert_eq!(seconds(&[("retry-after", "2"), ("retry-after-ms", "1500")], ""), Some(1.5));
        assert_eq!(seconds(&[], "Please try again in 1m2.5s. Visit"), Some(62.5));
        assert_eq!(seconds(&[], "Please retry after 7 seconds."), Some(7.0));
        assert_eq!(seconds(&[("retry-after", "soon")], "Please try again in 20ms."), Some(0.02));
    }
}
