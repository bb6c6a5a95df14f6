//! Reads what a reply says of itself, from its whole body or from its events one by one.

use std::time::Duration;

use rondo_core::{budget::charge::PartialReply, models::usage::Usage, money::Usd};
use serde_json::Value;

use super::{api::Api, rejection};

/// The cap on each reported figure. No reply is this long, so a larger figure is a server's mistake and must not
/// overflow a sum.
const MAX_TOKENS: u64 = 1_000_000_000;
/// The bytes that are assumed for a token. They are fewer than in ordinary text or code, so that an estimate errs on
/// the high side.
pub(super) const BYTES_PER_TOKEN: u64 = 3;

/// The fields of a reply's pieces that the provider fills in, and not the model.
const UNWRITTEN_FIELDS: [&str; 8] =
    ["type", "role", "id", "call_id", "status", "phase", "signature", "encrypted_content"];

pub(super) struct Meter {
    api: Api,
    /// The highest value of each usage field. They are running totals, which Anthropic spreads over several events.
    usage: Value,
    is_complete: bool,
    output_bytes: u64,
    /// The model that answered, by its own account.
    pub(super) model: Option<String>,
    /// Whether the reply stopped at its output limit.
    pub(super) hit_limit: bool,
    /// The body or event in which the provider turned the request down.
    pub(super) error: Option<String>,
}

impl Meter {
    pub(super) fn new(api: Api) -> Self {
        Self {
            api,
            usage: Value::Null,
            is_complete: false,
            output_bytes: 0,
            model: None,
            hit_limit: false,
            error: None,
        }
    }

    pub(super) fn read_body(&mut self, body: &[u8]) {
        let reply: Value = serde_json::from_slice(body).unwrap_or_default();
        self.read_reply(&reply);
        if rejection::error_in(&reply).is_some() || rejection::is_web_page(body) {
            self.error = Some(String::from_utf8_lossy(body).into_owned());
        }
        self.output_bytes =
            [&reply["content"], &reply["output"], &reply["choices"][0]["message"]].map(text_bytes).iter().sum();
        self.is_complete = true;
    }

    pub(super) fn read_event(&mut self, name: &str, data: &str) {
        self.is_complete |= self.api == Api::Chat && data.trim() == "[DONE]";
        let event: Value = serde_json::from_str(data).unwrap_or_default();
        let kind = event["type"].as_str().unwrap_or_default();
        let (reply, output, is_last) = match self.api {
            Api::Messages if kind == "message_start" => (&event["message"], &Value::Null, false),
            Api::Messages if kind == "message_delta" => (&event, &Value::Null, true),
            Api::Messages => (&event, &event["delta"], false),
            Api::Responses => {
                let is_last = ["response.completed", "response.incomplete", "response.failed"].contains(&kind);
                // A server need not send an item in pieces before it sends it whole.
                let output = if self.output_bytes == 0 && event["item"].is_object() { "item" } else { "delta" };
                (&event["response"], &event[output], is_last)
            }
            Api::Chat => {
                let mut choices = event["choices"].as_array().into_iter().flatten();
                (&event, &event["choices"][0]["delta"], choices.all(|choice| !choice["finish_reason"].is_null()))
            }
        };
        self.read_reply(reply);
        self.output_bytes += text_bytes(output);
        self.is_complete |= is_last && reply["usage"].is_object();
        if name == "error" || rejection::error_in(&event).is_some() {
            self.error = Some(data.to_owned());
        }
    }

    pub(super) fn has_output(&self) -> bool {
        self.output_bytes > 0
    }

    /// Gives what the call used, if the reply came to its end and said so. Some servers that cannot count fill in
    /// zeros.
    pub(super) fn usage(&self) -> Option<Usage> {
        let is_counted = |usage: &Usage| usage.all_input() > 0 && (usage.output > 0 || !self.has_output());
        self.usage_so_far().filter(|usage| self.is_complete && is_counted(usage))
    }

    pub(super) fn partial(&self, open_for: Duration) -> PartialReply {
        let usage = self.usage_so_far();
        let output_seen = self.output_bytes.div_ceil(BYTES_PER_TOKEN).max(usage.map_or(0, |usage| usage.output));
        // Some servers begin with zeros, which say nothing yet.
        PartialReply { reported: usage.filter(|usage| usage.all_input() > 0), output_seen, open_for }
    }

    /// Gives the cost that OpenRouter reports. Where the user's own key is used behind it, that key's cost comes on top
    /// of OpenRouter's fee.
    pub(super) fn bill(&self) -> Option<Usd> {
        let upstream_cost = self.usage["cost_details"]["upstream_inference_cost"].as_f64();
        let dollars =
            self.usage["cost"].as_f64()? + upstream_cost.filter(|_| self.usage["is_byok"] == true).unwrap_or(0.0);
        Usd::from_number(dollars)
    }

    fn read_reply(&mut self, reply: &Value) {
        keep_highest(&mut self.usage, &reply["usage"]);
        if self.model.is_none() {
            self.model = reply["model"].as_str().map(str::to_owned);
        }
        self.hit_limit |= [&reply["stop_reason"], &reply["delta"]["stop_reason"]].contains(&&"max_tokens".into())
            || reply["incomplete_details"]["reason"] == "max_output_tokens"
            || reply["choices"][0]["finish_reason"] == "length";
    }

    fn usage_so_far(&self) -> Option<Usage> {
        let count = |pointer: &str| self.usage.pointer(pointer)?.as_u64().map(|tokens| tokens.min(MAX_TOKENS));
        let part = |pointer: &str| count(pointer).unwrap_or(0);
        let (input, output, details) = match self.api {
            Api::Messages => (count("/input_tokens")?, count("/output_tokens")?, ""),
            Api::Responses => (count("/input_tokens")?, count("/output_tokens")?, "/input_tokens_details"),
            Api::Chat => (count("/prompt_tokens")?, count("/completion_tokens")?, "/prompt_tokens_details"),
        };
        // Gemini's compatible endpoint counts thinking only in the total.
        let output =
            if self.api == Api::Messages { output } else { output.max(part("/total_tokens").saturating_sub(input)) };
        let (input, cache_read, written, long) = if self.api == Api::Messages {
            let long = part("/cache_creation/ephemeral_1h_input_tokens");
            (input, part("/cache_read_input_tokens"), part("/cache_creation_input_tokens"), long)
        } else {
            // OpenAI counts cached tokens within the input, and Anthropic beside it.
            let [read, written, long] =
                ["cached_tokens", "cache_write_tokens", "cache_write_tokens_details/ttl_12h_tokens"]
                    .map(|name| part(&format!("{details}/{name}")));
            (input.saturating_sub(read + written), read, written, long)
        };
        Some(Usage { input, cache_read, cache_write: written.saturating_sub(long), long_cache_write: long, output })
    }
}

fn keep_highest(kept: &mut Value, new: &Value) {
    match (&mut *kept, new) {
        (Value::Object(fields), Value::Object(new)) => {
            new.iter().for_each(|(name, value)| keep_highest(fields.entry(name).or_insert(Value::Null), value));
        }
        (Value::Number(old), Value::Number(new)) if old.as_f64() >= new.as_f64() => {}
        (_, Value::Null) => {}
        _ => *kept = new.clone(),
    }
}

/// Gives the length of what the model wrote in a piece of a reply.
fn text_bytes(output: &Value) -> u64 {
    let is_written = |name: &str| !UNWRITTEN_FIELDS.contains(&name);
    match output {
        Value::String(text) => text.len() as u64,
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => {
            fields.iter().filter(|(name, _)| is_written(name)).map(|(_, value)| text_bytes(value)).sum()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const USAGE: Usage = Usage { input: 100, cache_read: 50, cache_write: 20, long_cache_write: 10, output: 7 };

    fn metered(api: Api, events: &[Value]) -> Option<Usage> {
        let mut meter = Meter::new(api);
        events.iter().for_each(|event| meter.read_event("", &event.to_string()));
        meter.usage()
    }

    #[test]
    fn a_messages_stream_counts_only_once_it_has_ended() {
        let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 50, "cache_creation_input_tokens": 30,
                           "cache_creation": {"ephemeral_1h_input_tokens": 10}, "output_tokens": 1});
        let events = [
            json!({"type": "message_start", "message": {"usage": usage}}),
            json!({"type": "content_block_delta", "delta": {"text": "\"usage\": {\"output_tokens\": 0}"}}),
            json!({"type": "message_delta", "usage": {"input_tokens": null, "output_tokens": 7}}),
        ];
        assert_eq!(metered(Api::Messages, &events), Some(USAGE));
        assert_eq!(metered(Api::Messages, &events[..2]), None);
    }

    #[test]
    fn openai_input_includes_its_cached_tokens() {
        let details = json!({"cached_tokens": 50, "cache_write_tokens": 30, "cache_write_tokens_details": {"ttl_12h_tokens": 10}});
        let usage = json!({"input_tokens": 180, "input_tokens_details": details, "output_tokens": 7});
        assert_eq!(
            metered(Api::Responses, &[json!({"type": "response.incomplete", "response": {"usage": usage}})]),
            Some(USAGE)
        );

        let usage = json!({"prompt_tokens": 180, "prompt_tokens_details": details, "completion_tokens": 7});
        let events =
            [json!({"choices": [{"finish_reason": null}], "usage": usage}), json!({"choices": [], "usage": usage})];
        assert_eq!(metered(Api::Chat, &events), Some(USAGE));
        assert_eq!(metered(Api::Chat, &events[..1]), None);
    }

    #[test]
    fn no_later_or_smaller_figure_lowers_the_count() {
        let events = [
            json!({"type": "message_start", "message": {"usage": {"input_tokens": 5000, "output_tokens": 1}}}),
            json!({"type": "message_delta", "usage": {"input_tokens": 0, "output_tokens": 7}}),
        ];
        assert_eq!(metered(Api::Messages, &events), Some(Usage { input: 5000, output: 7, ..Usage::default() }));
        let thinking = json!({"usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 5120}});
        assert_eq!(metered(Api::Chat, &[thinking]), Some(Usage { input: 100, output: 5020, ..Usage::default() }));
    }

    #[test]
    fn a_reply_without_usage_or_with_zeros_is_not_free() {
        for usage in [
            json!(null),
            json!({"input_tokens": 0, "output_tokens": 0}),
            json!({"input_tokens": 0, "output_tokens": 9}),
            json!({"input_tokens": 9, "output_tokens": 0}),
        ] {
            let mut meter = Meter::new(Api::Messages);
            meter.read_body(json!({"content": [{"text": "Done."}], "usage": usage}).to_string().as_bytes());
            assert_eq!(meter.usage(), None, "{usage}");
        }
    }

    #[test]
    fn an_item_that_is_only_announced_is_no_output() {
        let mut meter = Meter::new(Api::Responses);
        let item = json!({"type": "reasoning", "id": "rs_1", "status": "in_progress", "summary": []});
        meter.read_event("", &json!({"type": "response.output_item.added", "item": item}).to_string());
        meter.read_event("error", r#"{"message": "Overloaded"}"#);
        assert!(!meter.has_output() && meter.error.is_some());
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn usage() -> impl Strategy<Value = Value> {
        let figure = || {
            select(vec![
                json!(0),
                json!(9),
                json!(9),
                json!(u64::MAX),
                json!(-1),
                json!(1.5),
                json!("9"),
                json!(null),
                json!([]),
            ])
        };
        let names = vec![
            "input_tokens",
            "output_tokens",
            "prompt_tokens",
            "completion_tokens",
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
        ];
        (vec((select(names), figure()), 0..12), [figure(), figure(), figure()]).prop_map(|(figures, [read, written, long])| {
            let details = json!({"cached_tokens": read, "cache_write_tokens": written, "cache_write_tokens_details": {"ttl_12h_tokens": long}});
            let parts = [("input_tokens_details", details.clone()), ("prompt_tokens_details", details), ("cache_creation", json!({"ephemeral_1h_input_tokens": long}))];
            figures.into_iter().chain(parts).collect()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_usage_is_counted_as_less_than_it_says_or_overflows(api in select(vec![Api::Messages, Api::Responses, Api::Chat]), usage in usage()) {
            let mut meter = Meter::new(api);
            meter.read_body(json!({"usage": usage}).to_string().as_bytes());
            let names = if api == Api::Chat { ["prompt_tokens", "completion_tokens"] } else { ["input_tokens", "output_tokens"] };
            let reported: Option<u64> = names.iter().map(|name| usage[name].as_u64().map(|tokens| tokens.min(MAX_TOKENS))).sum();
            let partial = meter.partial(Duration::ZERO);
            let counted = meter.usage().map_or(partial.output_seen, |usage| usage.amount(None).tokens);
            prop_assert!(meter.usage().is_some() == (reported.is_some() && partial.reported.is_some()));
            prop_assert!(counted >= reported.unwrap_or(0) && counted < 6 * MAX_TOKENS);
        }
    }
}
