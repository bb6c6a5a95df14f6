//! Parses and sanitizes a model request, and puts upper bounds on what it can use.
//!
//! The cheap bound on input is its size in bytes, because no token is shorter than one. It is about four times too
//! high, so an earlier reply's usage or the provider's count takes its place where there is one.

use rondo_core::{budget::BudgetRequest, prices::Price, text};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{
    api::Api,
    meter::BYTES_PER_TOKEN,
    sanitize::{self, Findings},
};
use crate::usage_history::{Piece, UsageHistory};

/// The most JSON values that a request may hold. Parsed JSON takes many times the memory of its text when it is all
/// small values.
const MAX_VALUES: usize = 500_000;
/// The allowances for what a provider puts around a conversation, and around its tools.
const FRAME_TOKENS: u64 = 256;
const TOOLS_FRAME_TOKENS: u64 = 1_000;
const LEAST_OUTPUT: u64 = 256;
/// The settings that change how much of the same conversation counts as input.
const COUNTING_SETTINGS: [&str; 5] = ["model", "context_management", "truncation", "thinking", "reasoning"];

pub(super) struct ModelRequest {
    api: Api,
    pub(super) body: Map<String, Value>,
    pub(super) pieces: Vec<Piece>,
    /// The output limit that the agent set, if it did.
    pub(super) own_limit: Option<u64>,
    pub(super) stripped: Vec<String>,
    pub(super) has_document: bool,
    long_cache: bool,
}

impl ModelRequest {
    pub(super) fn parse(api: Api, bytes: &[u8]) -> Result<Self, String> {
        if bytes.iter().filter(|byte| b",[{".contains(byte)).count() > MAX_VALUES {
            return Err(format!("the request holds over {MAX_VALUES} values"));
        }
        let mut body: Map<String, Value> =
            serde_json::from_slice(bytes).map_err(|error| format!("the request is not a JSON object: {error}"))?;
        if body.get("model").and_then(Value::as_str).is_none_or(|model| text::one_line(model, 200) != model) {
            return Err("the request names no `model`".into());
        }
        let stripped = sanitize::settings(api, &mut body)?;
        let mut request =
            Self { api, body, pieces: Vec::new(), own_limit: None, stripped, has_document: false, long_cache: false };
        for field in request.output_fields() {
            let limit = request.body[field].as_u64().ok_or_else(|| format!("`{field}` must be a whole number"))?;
            request.own_limit = request.own_limit.max(Some(limit));
        }
        request.split_into_pieces()?;
        Ok(request)
    }

    pub(super) fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    pub(super) fn is_streamed(&self) -> bool {
        self.body.get("stream") == Some(&Value::Bool(true))
    }

    /// Splits the request into pieces, sanitizes each, and bounds its tokens.
    fn split_into_pieces(&mut self) -> Result<(), String> {
        let model = self.model().to_owned();
        let settings = Sha256::new_with_prefix(json!(COUNTING_SETTINGS.map(|field| self.body.get(field))).to_string());
        let tools = self.body.get("tools").and_then(Value::as_array).into_iter().flatten();
        let largest_tool = tools.map(|tool| tool.to_string().len() as u64).max().unwrap_or(0);
        for (field, value) in self.body.iter_mut().filter(|(field, _)| *field == "input" || !sanitize::is_opaque(field))
        {
            let pieces = match value {
                Value::Array(items) => items.as_mut_slice(),
                value => std::slice::from_mut(value),
            };
            for piece in pieces {
                let mut found = Findings::new(self.api, &model);
                found.walk(piece)?;
                let json = piece.to_string();
                let unseen = found.tool_references * largest_tool + found.hidden_tokens;
                let digest = settings.clone().chain_update(field).chain_update(&json).finalize();
                self.pieces.push(Piece {
                    digest: digest.iter().fold(0, |digest, byte| digest << 8 | u128::from(*byte)),
                    tokens: (json.len() as u64).saturating_sub(found.media_bytes) + unseen,
                });
                self.stripped.append(&mut found.stripped);
                self.has_document |= found.has_document;
                self.long_cache |= found.long_cache;
            }
        }
        Ok(())
    }

    /// Gives the reservation to ask the ledger for. `longest_added` is the highest output limit to give a request that
    /// sets none.
    pub(super) fn budget_request(
        &self,
        price: Option<Price>,
        history: &UsageHistory,
        longest_added: u64,
    ) -> BudgetRequest {
        let added = price.and_then(|price| price.max_output).unwrap_or(self.api.default_output()).min(longest_added);
        let thinking = self.body.get("thinking").and_then(|thinking| thinking["budget_tokens"].as_u64());
        BudgetRequest {
            provider: self.api.provider(),
            model: self.model().to_owned(),
            price,
            input: self.input_bound(history),
            input_is_tight: false,
            may_cache_long: self.long_cache,
            // Some servers read a limit of 0 as none.
            output: self.own_limit.unwrap_or(added).max(1),
            least_output: thinking.unwrap_or(0).saturating_add(LEAST_OUTPUT),
        }
    }

    /// Gives the best bound on the input that needs no call to the provider.
    pub(super) fn input_bound(&self, history: &UsageHistory) -> u64 {
        self.input_of(&self.pieces, history)
    }

    /// Estimates the input at a token for every few bytes, and not for each. The result is no upper bound.
    pub(super) fn likely_input(&self, history: &UsageHistory) -> u64 {
        let likely = |piece: &Piece| Piece { tokens: piece.tokens.div_ceil(BYTES_PER_TOKEN), ..*piece };
        self.input_of(&self.pieces.iter().map(likely).collect::<Vec<_>>(), history)
    }

    fn input_of(&self, pieces: &[Piece], history: &UsageHistory) -> u64 {
        let by_size: u64 = pieces.iter().map(|piece| piece.tokens).sum();
        let frame = FRAME_TOKENS + if self.body.contains_key("tools") { TOOLS_FRAME_TOKENS } else { 0 };
        frame + history.bound(pieces).map_or(by_size, |by_history| by_history.min(by_size))
    }

    pub(super) fn counting_body(&self) -> Map<String, Value> {
        let fields = self.api.counted_fields().iter();
        fields.filter_map(|field| Some((field.to_string(), self.body.get(*field)?.clone()))).collect()
    }

    pub(super) fn limit_output(&mut self, output: u64) {
        let given = self.output_fields();
        for field in if given.is_empty() { &self.api.output_fields()[..1] } else { &given } {
            self.body.insert(field.to_string(), output.into());
        }
        // Otherwise a streamed chat reply reports no usage.
        if self.api == Api::Chat && self.is_streamed() {
            self.body.insert("stream_options".into(), json!({"include_usage": true}));
        }
    }

    /// Names the standard tier, unless the request asks for `flex`. At OpenAI, a request that names no tier gets its
    /// project's, which may cost twice the price.
    pub(super) fn ask_for_standard_tier(&mut self) {
        if self.body.get("service_tier").is_none_or(|tier| tier != "flex") {
            self.body.insert("service_tier".into(), "default".into());
        }
    }

    /// Gives the output limit fields that the request sets.
    fn output_fields(&self) -> Vec<&'static str> {
        let is_set = |field: &&str| self.body.get(*field).is_some_and(|limit| !limit.is_null());
        self.api.output_fields().iter().copied().filter(is_set).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(api: Api, mut body: Value) -> Result<ModelRequest, String> {
        body["model"] = "m".into();
        ModelRequest::parse(api, body.to_string().as_bytes())
    }

    fn budget_request(api: Api, body: Value) -> BudgetRequest {
        parse(api, body).unwrap().budget_request(None, &UsageHistory::open("".into()), u64::MAX)
    }

    fn sent(api: Api, body: Value) -> Value {
        let mut request = parse(api, body).unwrap();
        request.limit_output(7);
        request.body.into()
    }

    fn user_message(part: Value) -> Value {
        json!([{"role": "user", "content": [part]}])
    }

    #[test]
    fn what_the_provider_would_run_is_stripped_wherever_it_is() {
        let mine = json!({"name": "a", "input_schema": {"properties": {"file_id": {}, "tools": [{"type": "mcp"}]}}});
        let body = json!({"tools": [mine, {"type": "web_search_20250305"}], "mcp_servers": [{}], "speed": "fast",
                          "models": ["dearer"], "provider": {"order": ["dearer"]},
                          "context_management": {"edits": [{"type": "compact_20260112"}, {"type": "clear_thinking_20251015"}]}});
        let expected = json!({"tools": [mine], "context_management": {"edits": [{"type": "clear_thinking_20251015"}]},
                              "model": "m", "max_tokens": 7});
        assert_eq!(sent(Api::Messages, body), expected);

        let nested =
            |tools: Value| json!([{"type": "additional_tools", "tools": [{"type": "namespace", "tools": tools}]}]);
        let body = json!({"input": nested(json!([{"type": "function"}, {"type": "mcp"}])), "service_tier": "priority"});
        let expected = json!({"input": nested(json!([{"type": "function"}])), "model": "m", "max_output_tokens": 7});
        assert_eq!(sent(Api::Responses, body), expected);
    }

    #[test]
    fn input_that_is_not_in_the_request_is_refused() {
        let image = json!({"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}});
        let added = json!({"type": "tool_addition", "tool": {"definition": {"type": "web_fetch_20250910"}}});
        for (api, body) in [
            (Api::Messages, json!({"messages": user_message(json!({"type": "tool_result", "content": [image]}))})),
            (Api::Messages, json!({"messages": user_message(added)})),
            (Api::Responses, json!({"input": user_message(json!({"type": "input_file", "file_id": "f"}))})),
            (Api::Responses, json!({"input": [{"id": "msg_1"}]})),
            (Api::Responses, json!({"previous_response_id": "r"})),
            (
                Api::Chat,
                json!({"messages": user_message(json!({"type": "image_url", "image_url": {"url": "https://example.com"}}))}),
            ),
            (Api::Chat, json!({"n": 50})),
        ] {
            assert!(parse(api, body.clone()).is_err(), "{body}");
        }
    }

    #[test]
    fn every_output_limit_is_set_and_a_chat_stream_reports_usage() {
        let body = json!({"max_tokens": 900, "max_completion_tokens": 10, "stream": true, "stream_options": {"include_usage": false}});
        assert_eq!(budget_request(Api::Chat, body.clone()).output, 900);
        let expected = json!({"max_tokens": 7, "max_completion_tokens": 7, "stream": true,
                              "stream_options": {"include_usage": true}, "model": "m"});
        assert_eq!(sent(Api::Chat, body), expected);
        assert!(parse(Api::Chat, json!({"max_tokens": -1})).is_err());
        assert!(
            budget_request(Api::Messages, json!({"max_tokens": 9000, "thinking": {"budget_tokens": 4000}}))
                .least_output
                > 4000
        );
    }

    #[test]
    fn pictures_documents_and_long_caching_are_not_judged_by_their_bytes() {
        let part = |kind: &str, bytes: usize| {
            let source = json!({"type": "base64", "data": "A".repeat(bytes)});
            json!({"messages": user_message(json!({"type": kind, "source": source, "cache_control": {"ttl": "1h"}}))})
        };
        let small = budget_request(Api::Messages, part("image", 10));
        assert!(small.input > 8000 && small.may_cache_long);
        assert_eq!(small.input, budget_request(Api::Messages, part("image", 1_000_000)).input);
        assert!(parse(Api::Messages, part("document", 10)).unwrap().has_document);
    }

    #[test]
    fn the_last_reply_bounds_only_what_is_repeated_once() {
        let turn = json!({"role": "user", "content": "x".repeat(10_000)});
        let request = |turns: usize| parse(Api::Chat, json!({"messages": vec![&turn; turns]})).unwrap();
        let history = UsageHistory::open("".into());
        history.remember(&request(1).pieces, 2050);
        assert_eq!(request(1).input_bound(&history), 2050 + FRAME_TOKENS);
        assert_eq!(request(2).input_bound(&history), 2050 + FRAME_TOKENS + turn.to_string().len() as u64);
    }
}
