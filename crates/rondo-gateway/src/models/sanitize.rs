//! Takes out of a request whatever could cost more than its size shows, or would get around `network`.
//!
//! Tools that the provider runs and dearer service tiers are stripped, since the request makes sense without them.
//! Input by URL or stored id is refused, since it does not.

use serde_json::{Map, Value};

use super::{api::Api, media};

#[rustfmt::skip]
const STRIPPED_FIELDS: [&str; 15] = [
    "mcp_servers", "container", "web_search_options", "moderation", "fallbacks", "compaction", "speed", "prediction",
    "background", "n_predict", "multi_agent",
    // These are OpenRouter's ways to have another model, host or tool answer, at another price.
    "models", "route", "provider", "plugins",
];
const REFUSED_FIELDS: [&str; 6] = ["previous_response_id", "conversation", "prompt", "thread", "resumption", "audio"];
/// The keys that hold the agent's own data, which the provider does not act on.
#[rustfmt::skip]
const OPAQUE: [&str; 9] = [
    "input", "arguments", "input_schema", "input_examples", "output_schema", "parameters", "schema", "metadata",
    "client_metadata",
];
const CLIENT_TOOLS: [&str; 5] = ["function", "custom", "namespace", "local_shell", "apply_patch"];
/// The type prefixes of tools that the agent runs, but to which the provider adds a description that the request does
/// not show.
const PREDEFINED_TOOLS: [&str; 4] = ["bash_", "text_editor_", "memory_", "computer"];
const PREDEFINED_TOOL_TOKENS: u64 = 8_000;

/// The findings of a walk over part of a request.
#[derive(Debug)]
pub(super) struct Findings<'a> {
    api: Api,
    model: &'a str,
    pub(super) stripped: Vec<String>,
    /// The size of the pictures and documents, which says nothing of their tokens.
    pub(super) media_bytes: u64,
    /// The tokens that the request causes without spelling them out.
    pub(super) hidden_tokens: u64,
    /// The number of tool references, each of which stands for a whole tool definition.
    pub(super) tool_references: u64,
    /// Whether there is a document or sound, whose tokens only the provider knows for sure.
    pub(super) has_document: bool,
    /// Whether the request asks for a long-lived cache entry, which costs more.
    pub(super) long_cache: bool,
}

/// Sanitizes the settings at the top of a request, and returns what it stripped.
pub(super) fn settings(api: Api, body: &mut Map<String, Value>) -> Result<Vec<String>, String> {
    let is_set = |field: &str| body.get(field).is_some_and(|value| !value.is_null());
    if let Some(field) = REFUSED_FIELDS.into_iter().find(|field| is_set(field)) {
        return Err(format!("`{field}` cannot be metered; send the whole input as text"));
    }
    if is_set("n") && body["n"] != 1 {
        return Err("`n` must be 1".into());
    }
    if is_set("inference_geo") && body["inference_geo"] != "global" {
        return Err("`inference_geo` changes the price, so it cannot be metered".into());
    }
    if body["model"].as_str().is_some_and(|model| model.contains(":online") || model.contains("@preset/")) {
        return Err("a router's `:online` models and presets run tools that cannot be metered".into());
    }

    let mut stripped = Vec::new();
    body.retain(|field, value| {
        let is_kept = match field.as_str() {
            "service_tier" => ["auto", "default", "flex", "standard_only"].iter().any(|tier| value == tier),
            "context_management" => api == Api::Messages,
            field => !STRIPPED_FIELDS.contains(&field),
        };
        if !is_kept && !matches!(value, Value::Null | Value::Bool(false)) {
            stripped.push(field.clone());
        }
        is_kept
    });
    if let Some(Value::Object(reasoning)) = body.get_mut("reasoning").filter(|reasoning| reasoning["mode"] == "pro") {
        stripped.extend(reasoning.shift_remove("mode").map(|_| "reasoning.mode".to_owned()));
    }
    // Clearing old turns is free. Compacting them is a further, unbounded pass of the model.
    if let Some(Value::Array(edits)) = body.get_mut("context_management").and_then(|settings| settings.get_mut("edits"))
    {
        stripped
            .extend(edits.extract_if(.., |edit| !kind(edit).starts_with("clear_")).map(|edit| kind(&edit).to_owned()));
    }
    if let Some(Value::Array(tools)) = body.get_mut("tools") {
        stripped.extend(strip_provider_tools(tools));
    }
    Ok(stripped)
}

impl<'a> Findings<'a> {
    pub(super) fn new(api: Api, model: &'a str) -> Self {
        Self {
            api,
            model,
            stripped: Vec::new(),
            media_bytes: 0,
            hidden_tokens: 0,
            tool_references: 0,
            has_document: false,
            long_cache: false,
        }
    }

    /// Sanitizes a value at any depth. The JSON parser has already limited the depth.
    pub(super) fn walk(&mut self, value: &mut Value) -> Result<(), String> {
        self.inspect(value)?;
        match value {
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.walk(item)),
            Value::Object(fields) => {
                fields.iter_mut().filter(|(key, _)| !is_opaque(key)).try_for_each(|(key, value)| {
                    if let ("tools", Value::Array(tools)) = (key.as_str(), &mut *value) {
                        self.stripped.extend(strip_provider_tools(tools));
                    }
                    self.walk(value)
                })
            }
            _ => Ok(()),
        }
    }

    fn inspect(&mut self, part: &Value) -> Result<(), String> {
        let Value::Object(fields) = part else { return Ok(()) };
        let kind = kind(part);
        let source = &part["source"];
        let address = ["image_url", "video_url", "audio_url"]
            .iter()
            .find_map(|key| part[key].as_str().or(part[key]["url"].as_str()));
        let is_inline = (!source.is_object() || ["base64", "text", "content"].contains(&self::kind(source)))
            && address.is_none_or(|address| address.starts_with("data:"))
            && ["file_id", "file_url"].iter().all(|key| part[key].is_null())
            && kind != "item_reference";
        if !is_inline
            || (fields.contains_key("id") && kind.is_empty() && part["role"].is_null() && part["function"].is_null())
        {
            return Err("input by URL or stored id is not forwarded; send it inline".into());
        }
        if part["definition"].is_object() && !is_client_tool(&part["definition"]) {
            return Err("tools that the provider runs are not forwarded".into());
        }

        let image = part["image_url"].as_str().or(part["image_url"]["url"].as_str());
        let inline = source["data"].as_str().filter(|_| self::kind(source) == "base64");
        let document = inline.or(address).or(part["file_data"].as_str()).or(part["input_audio"]["data"].as_str());
        if let Some(data) = image.or(inline.filter(|_| kind == "image")) {
            self.media_bytes += data.len() as u64;
            self.hidden_tokens += media::image_tokens(self.api, self.model, data);
        } else if let Some(data) = document {
            self.media_bytes += data.len() as u64;
            self.hidden_tokens += media::document_tokens(data);
            self.has_document = true;
        }
        self.tool_references += u64::from(kind == "tool_reference");
        self.hidden_tokens += if is_predefined_tool(kind) { PREDEFINED_TOOL_TOKENS } else { 0 };
        self.long_cache |= part["ttl"].as_str().is_some_and(|ttl| !["5m", "30m"].contains(&ttl));
        Ok(())
    }
}

pub(super) fn is_opaque(key: &str) -> bool {
    OPAQUE.contains(&key)
}

fn strip_provider_tools(tools: &mut Vec<Value>) -> Vec<String> {
    tools.extract_if(.., |tool| !is_client_tool(tool)).map(|tool| kind(&tool).to_owned()).collect()
}

fn is_client_tool(tool: &Value) -> bool {
    match kind(tool) {
        "" => true,
        "tool_search" => tool["execution"] == "client",
        "shell" => kind(&tool["environment"]) == "local",
        kind => CLIENT_TOOLS.contains(&kind) || is_predefined_tool(kind),
    }
}

fn is_predefined_tool(kind: &str) -> bool {
    PREDEFINED_TOOLS.iter().any(|prefix| kind.starts_with(prefix))
}

fn kind(value: &Value) -> &str {
    value["type"].as_str().unwrap_or_default()
}
