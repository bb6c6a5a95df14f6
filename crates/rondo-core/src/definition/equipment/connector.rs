//! A connector: an MCP server that is offered to runs.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::{
    definition::{
        names::{read_web_address, sandbox_variable},
        reader::{self, Field, Origin, Table},
        written::ConnectorKeys,
    },
    problem::Problem,
    text::{is_word, mask::looks_secret},
};

const PLAIN_HEADERS: [&str; 3] = ["accept", "content-type", "user-agent"];
/// A shorter part of a path is taken for a word, such as the name of a product.
const SHORTEST_TOKEN_IN_A_PATH: usize = 12;

#[derive(Clone, Serialize, Deserialize)]
pub enum Connector {
    /// A server that the gateway reaches, so its credentials stay outside the sandbox.
    Remote(Remote),
    /// A server that is started inside the sandbox, where the agent can see whatever it has.
    Stdio { command: String, secrets: Vec<String> },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Remote {
    pub url: Url,
    pub headers: Vec<(String, String)>,
    /// The names of the tools that are offered, each of which may end in `*`.
    pub tools: Vec<String>,
}

impl Connector {
    /// Validates a user's keys, and lists every problem with them.
    pub fn from_json(keys: &Value) -> Result<Self, Vec<Problem>> {
        Self::load(Origin::Input, keys)
    }

    /// Loads stored keys, and applies no rule for input.
    pub fn from_stored(keys: &Value) -> Result<Self, Vec<Problem>> {
        Self::load(Origin::Stored, keys)
    }

    fn load(origin: Origin, keys: &Value) -> Result<Self, Vec<Problem>> {
        let read = reader::read_from(origin, keys, |field| Self::read(&field.table(ConnectorKeys::NAMES)))?;
        read.value.ok_or_else(|| vec![Problem::new("it is missing", "give a `url` or a `command`").at_key("url")])
    }

    fn read(table: &Table<'_>) -> Option<Self> {
        table.text("description");
        let refuse = |keys: &[&str], why: &str| {
            for key in keys.iter().filter(|key| table.get(key).is_some()) {
                table.reject_input(key, why, "remove it");
            }
        };
        if table.get("command").is_some() {
            refuse(&["url", "headers", "tools"], "a `command` runs inside the sandbox, where the gateway has no say");
            let secrets = table.list("secrets", |secret| secret.checked_text(sandbox_variable));
            return Some(Self::Stdio { command: table.text("command")?, secrets });
        }
        refuse(&["secrets"], "a remote connector's credentials go in `headers`");
        let tools = match table.get("tools") {
            Some(_) => table.list("tools", |tool| tool.checked_text(tool_pattern)),
            None => vec!["*".into()],
        };
        let headers = table.entries("headers", read_header);
        Some(Self::Remote(Remote { url: read_web_address(&table.get("url")?)?, headers, tools }))
    }
}

impl Remote {
    /// Gives the parts of the headers and of the address that may be credentials, without a scheme such as `Bearer`.
    pub fn credentials(&self) -> Vec<String> {
        let headers = self.headers.iter().filter(|(name, _)| !PLAIN_HEADERS.contains(&name.to_lowercase().as_str()));
        let named = headers.cloned().chain(self.url.query_pairs().into_owned());
        let last_words = named.filter_map(|(name, value)| {
            let last = value.split_whitespace().last()?;
            // Masking a setting such as `team=support` would spoil every answer that has the word.
            let is_a_setting = last.chars().all(char::is_alphabetic) && !looks_secret(&name, last);
            (!is_a_setting).then(|| last.to_owned())
        });
        let in_path = self.url.path().split('/').filter(|part| part.len() >= SHORTEST_TOKEN_IN_A_PATH);
        last_words.chain(in_path.map(str::to_owned)).collect()
    }

    pub fn allows(&self, tool: &str) -> bool {
        self.tools.iter().any(|pattern| Self::matches(pattern, tool))
    }

    pub fn matches(pattern: &str, tool: &str) -> bool {
        pattern.strip_suffix('*').map_or(tool == pattern, |start| tool.starts_with(start))
    }
}

fn tool_pattern(text: &str) -> Result<String, Problem> {
    let is_valid = !text.strip_suffix('*').unwrap_or(text).contains('*');
    let remedy = "give a tool's name, or its start followed by `*`";
    is_valid.then(|| text.to_owned()).ok_or_else(|| Problem::new(format!("`{text}` is not a pattern"), remedy))
}

/// Reads one header. A problem never quotes the value, which is a credential.
fn read_header(name: &str, field: &Field<'_>) -> Option<(String, String)> {
    let value = field.checked_text(|text| {
        match is_word(name, "-_") && text.chars().all(|c| c == ' ' || c.is_ascii_graphic()) {
            true => Ok(text.to_owned()),
            false => Err(Problem::new("it cannot be sent as a header", "use printable ASCII on one line")),
        }
    })?;
    Some((name.to_owned(), value))
}
