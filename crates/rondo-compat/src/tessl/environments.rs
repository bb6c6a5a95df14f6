//! Translates Tessl's environments, which are named sets of values that can be written but are never shown.

use rondo_core::{
    catalog::Entry,
    definition::{
        reader::{self, Field},
        slug,
    },
    identity::access::Denied,
    problem::Problem,
    text,
};
use serde_json::{Value, json};

use super::project::workspace_id;
use crate::json::{null_if_empty, object, without_nulls};

/// The validated body of a request that makes an environment or replaces its values.
pub struct EnvironmentBody {
    label: Option<String>,
    description: Option<Value>,
    values: Value,
}

impl EnvironmentBody {
    pub fn read(body: &Value, is_new: bool) -> Result<Self, Denied> {
        let read = |root: &Field<'_>| {
            let table = root.table(&["workspaceName", "name", "envFile", "entries", "metadata"]);
            table.table("metadata", &["description", "envVariableNames"]);
            let values = match (table.get("envFile"), table.get("entries")) {
                (Some(file), None) => {
                    dotenv(file.value).map_err(|problem| file.reject(problem.message, problem.remedy)).ok()
                }
                (None, Some(entries)) => {
                    Some(entries.entries().into_iter().map(|(name, field)| (name, field.value.clone())).collect())
                }
                _ => {
                    table.reject("entries", "an environment has either this or `envFile`", "give one of the two");
                    None
                }
            };
            let label = if is_new { table.require("name") } else { table.get("name") }.and_then(|name| name.text());
            Self {
                label,
                description: body["metadata"].get("description").cloned(),
                values: values.unwrap_or_default(),
            }
        };
        reader::read(body, read).map_err(Denied::Invalid)
    }

    /// Gives the name by which an action finds the environment.
    pub fn name(&self) -> Option<String> {
        self.label.as_deref().map(slug)
    }

    /// Writes the body to the environment, and replaces the variables that this API has saved.
    pub fn apply(&self, entry: &mut Entry) -> Result<(), Denied> {
        if self.name().is_some_and(|name| name != entry.name) && self.label.as_deref() != Some(entry.label()) {
            return Err(Denied::invalid("name", "it never changes", "leave it out"));
        }
        self.label
            .iter()
            .filter(|label| **label != entry.name)
            .for_each(|label| entry.keys["label"] = label.as_str().into());
        self.description.iter().for_each(|text| entry.keys["description"] = null_if_empty(text.clone()));
        entry.replace_mixed_variables(self.values.as_object().cloned().unwrap_or_default());
        entry.keys = without_nulls(entry.keys.take());
        Ok(())
    }
}

pub fn describe_environment(entry: &Entry, org: &str) -> Value {
    let names: Vec<String> = object(&entry.keys["secret_variables"]).into_iter().map(|(name, _)| name).collect();
    json!({
        "name": entry.label(),
        "workspaceId": workspace_id(org),
        "orgId": workspace_id(org),
        "metadata": without_nulls(json!({"description": entry.keys["description"], "envVariableNames": names})),
        "keyNames": names,
        "createdAt": entry.created_at,
        "updatedAt": entry.updated_at,
    })
}

/// Parses a `.env` file. The parser would fill `$NAME` from the server's own variables, so each `$` is hidden from it.
/// Its errors would quote secrets, so they are replaced.
fn dotenv(file: &Value) -> Result<Value, Problem> {
    let malformed = |entry: usize| {
        Problem::new(format!("entry {entry} cannot be read"), "write NAME=VALUE, in quotes if it has spaces")
    };
    let text =
        text::decode(file.as_str().ok_or_else(|| malformed(1))?.as_bytes())?.replace(r"\$", "$").replace('$', "\0");
    let entry = |(index, read): (usize, dotenvy::Result<(String, String)>)| {
        read.map(|(name, value)| (name, value.replace('\0', "$"))).map_err(|_| malformed(index + 1))
    };
    dotenvy::from_read_iter(text.as_bytes()).enumerate().map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_env_file_is_taken_literally_and_never_quoted_back() {
        let file = "\u{feff}# made up\r\nexport A=\"two words\"\r\n\r\nB=$PATH\r\nC='${HOME}'";
        assert_eq!(dotenv(&file.into()).unwrap(), json!({"A": "two words", "B": "$PATH", "C": "${HOME}"}));
        assert_eq!(dotenv(&"A=1\nB=made up".into()).unwrap_err().message, "entry 2 cannot be read");
    }
}
