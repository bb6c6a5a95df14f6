//! Picks text out of the JSON that agents print.

use serde_json::Value;

pub(super) fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Gives the items of a list, or none if the value is no list.
pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Gives the part of a tool's input that a person wants to see.
pub(super) fn input_summary(input: &Value) -> String {
    let preferred_keys = ["command", "file_path", "filePath", "pattern", "url", "description"];
    preferred_keys.iter().find_map(|key| input[key].as_str()).map_or_else(|| input.to_string(), str::to_owned)
}

/// Gives the text of a value that is either a string or a list of content blocks.
pub(super) fn content_text(content: &Value) -> String {
    match content {
        Value::Array(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n"),
        other => text_of(other).to_owned(),
    }
}
