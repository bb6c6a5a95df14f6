//! An environment: what the sandboxes of a run have, and a `setup` that is cached.

use serde_json::Value;

use super::{network::Network, registry::Registry, service::Service, setup::Setup, tool::ToolRef};
use crate::{
    definition::{
        names::{read_glob, repo_key, sandbox_variable},
        reader::{self, Field, Origin},
        written::EnvironmentKeys,
    },
    paths::DEPENDENCY_LISTS,
    problem::Problem,
    text::is_word,
};

/// The value of `image` that keeps the host's system, whatever the repository's dev container names.
pub const HOST_IMAGE: &str = "host";
const LONGEST_SECRET: usize = 64 * 1024;

#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub secrets: Vec<String>,
    pub variables: Vec<(String, String)>,
    /// The variables whose values are never shown.
    pub secret_variables: Vec<(String, String)>,
    /// The only repositories that the environment may be used with, named like `owner/name`. An empty list allows any.
    repos: Vec<String>,
    pub network: Option<Network>,
    pub registries: Vec<Registry>,
    /// Whether the sandboxes may make user namespaces, and mount within them.
    pub user_namespaces: bool,
    pub image: Option<String>,
    pub tools: Vec<ToolRef>,
    pub services: Vec<Service>,
    pub setup: Setup,
}

impl Environment {
    /// Validates a user's keys, and lists every problem with them.
    pub fn from_json(keys: &Value) -> Result<Self, Vec<Problem>> {
        reader::read(keys, Self::read)
    }

    /// Loads stored keys, and applies no rule for input.
    pub fn from_stored(keys: &Value) -> Result<Self, Vec<Problem>> {
        Ok(reader::read_from(Origin::Stored, keys, Self::read)?.value)
    }

    /// Reads an environment that is written out in a loop or a role.
    pub(super) fn read_inline(field: &Field<'_>) -> Self {
        if field.value.get("secret_variables").is_some() {
            let remedy = "save the environment by name";
            field.reject_input("everyone who reads the loop would see its `secret_variables`", remedy);
        }
        Self::read(field)
    }

    /// Tells whether the environment may be used with a repository.
    pub fn serves(&self, repo: &str) -> bool {
        self.repos.is_empty()
            || self.repos.iter().any(|name| repo_key(repo).ends_with(&format!("/{}", name.to_lowercase())))
    }

    fn read(field: &Field<'_>) -> Self {
        let table = field.table(EnvironmentKeys::NAMES);
        table.text("label");
        table.text("description");
        let inputs = match table.get("setup_inputs") {
            Some(_) => table.list("setup_inputs", read_glob),
            None => DEPENDENCY_LISTS.map(str::to_owned).into(),
        };
        Self {
            secrets: table.list("secrets", |secret| secret.checked_text(sandbox_variable)),
            variables: table.entries("variables", read_variable),
            secret_variables: table.entries("secret_variables", read_secret_variable),
            repos: table.list("repos", Field::text),
            network: Network::read(&table),
            registries: table.list("registries", Registry::read),
            user_namespaces: table.flag("user_namespaces") == Some(true),
            image: table.checked_text("image", image_name),
            tools: table.list("tools", ToolRef::read),
            services: Service::read_all(&table),
            setup: Setup { lines: table.list("setup", Field::text), inputs },
        }
    }
}

fn read_variable(name: &str, field: &Field<'_>) -> Option<(String, String)> {
    if field.value == "" {
        return field.enforce(sandbox_variable(name)).map(|()| (name.to_owned(), String::new()));
    }
    let value = field.checked_text(|text| match field.value.is_string() {
        true => sandbox_variable(name).map(|_| text.to_owned()),
        false => Err(Problem::new("YAML would change it, as it does 3.10 to 3.1", "put it in quotes")),
    })?;
    Some((name.to_owned(), value))
}

/// Reads a secret variable. Its value is kept exactly, white space included, and a problem never quotes it.
fn read_secret_variable(name: &str, field: &Field<'_>) -> Option<(String, String)> {
    field.enforce(sandbox_variable(name))?;
    let unfit = || Problem::new("it is not text of up to 64 KiB", "put it in quotes, with no NUL");
    let Some(value) = field.value.as_str() else {
        field.report(unfit());
        return None;
    };
    let fits = value.len() <= LONGEST_SECRET && !value.contains('\0');
    field.enforce(fits.then_some(()).ok_or_else(unfit))?;
    Some((name.to_owned(), value.to_owned()))
}

/// Checks only the characters of an image's name. The client that pulls it knows its exact grammar.
fn image_name(text: &str) -> Result<String, Problem> {
    let name = text.strip_prefix("docker://").unwrap_or(text);
    if name.eq_ignore_ascii_case(HOST_IMAGE) {
        return Ok(HOST_IMAGE.to_owned());
    }
    let invalid = || Problem::new(format!("`{text}` is not the name of an image"), "write it like node:24-bookworm");
    let is_valid = name.len() <= 512 && !name.contains("://") && name.split('/').all(|part| is_word(part, "._-:@"));
    is_valid.then(|| name.to_owned()).ok_or_else(invalid)
}
