//! Translates PostHog's sandbox environments to and from Rondo's environments.

use rondo_core::{
    catalog::Entry,
    definition::{Environment, HostRule, as_list, variable_name},
    identity::{User, access::Denied},
    problem::Problem,
};
use serde_json::{Value, json};

use super::{
    annotation::ANNOTATION,
    shape::{self, Field, FieldError, Presence::*, Shape::*},
    time::show_time,
};
use crate::json::{items, null_if_empty, object, str_of, without_nulls};

/// The hosts that the level `trusted` allows. `registries` stands for the package registries that the server's machine
/// uses.
const TRUSTED_HOSTS: [&str; 6] =
    ["registries", "github.com", "*.github.com", "*.githubusercontent.com", "gitlab.com", "bitbucket.org"];
/// The starts of the variable names that an environment may not set.
const RESERVED_PREFIXES: [&str; 3] = ["LD_", "DYLD_", "GIT_"];
/// The other variable names that an environment may not set.
#[rustfmt::skip]
const RESERVED_NAMES: [&str; 19] = [
    "NODE_OPTIONS", "NODE_REPL_EXTERNAL_MODULE", "BASH_ENV", "PROMPT_COMMAND", "PYTHONSTARTUP", "PERL5OPT", "RUBYOPT",
    "GITHUB_TOKEN", "GH_TOKEN", "JWT_PUBLIC_KEY", "LLM_GATEWAY_URL", "POSTHOG_PERSONAL_API_KEY",
    "POSTHOG_WIZARD_API_KEY", "POSTHOG_API_URL", "POSTHOG_PROJECT_ID", "POSTHOG_RESUME_RUN_ID", "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
];
/// The fields that together become the environment's `network`.
const NETWORK_FIELDS: [&str; 3] = ["network_access_level", "allowed_domains", "include_default_domains"];
const FIELDS: [Field; 8] = [
    ("name", Required, Text(255)),
    ("network_access_level", Optional, Choice(&["trusted", "full", "custom"])),
    ("allowed_domains", Optional, List(&Text(255), 90)),
    ("include_default_domains", Optional, Flag),
    ("repositories", Optional, List(&Text(255), 100)),
    ("environment_variables", Optional, Mapping),
    ("private", Optional, Flag),
    ("custom_image_id", Nullable, Id),
];

/// The validated body of a request that makes or changes an environment.
pub struct EnvironmentBody(Value);

impl EnvironmentBody {
    pub fn read(body: &Value, is_partial: bool) -> Result<Self, FieldError> {
        let mut fields = if is_partial { json!({}) } else { json!({"network_access_level": "full", "private": true}) };
        object(&shape::read(&FIELDS, body, "", is_partial)?).into_iter().for_each(|(name, value)| fields[name] = value);
        let is_host = |domain: &Value| str_of(domain).contains('.') && str_of(domain).parse::<HostRule>().is_ok();
        let is_repository = |name: &Value| {
            let parts: Vec<&str> = str_of(name).split('/').collect();
            parts.len() == 2 && !parts.contains(&"")
        };
        let is_allowed = |name: &String| {
            variable_name(name).is_ok()
                && !RESERVED_NAMES.contains(&name.as_str())
                && !RESERVED_PREFIXES.iter().any(|start| name.starts_with(start))
        };
        let checks = [
            (
                "allowed_domains",
                items(&fields["allowed_domains"]).iter().all(is_host),
                "Give hosts like example.com or *.example.com.",
            ),
            ("repositories", items(&fields["repositories"]).iter().all(is_repository), "Give each as owner/repo."),
            (
                "environment_variables",
                object(&fields["environment_variables"]).keys().all(is_allowed),
                "A name is malformed or reserved.",
            ),
            (
                "custom_image_id",
                fields["custom_image_id"].is_null(),
                "Rondo has no images. Give the environment `tools` and a `setup` through /v1.",
            ),
        ];
        match checks.into_iter().find(|(_, passes, _)| !passes) {
            Some((attr, _, detail)) => Err(FieldError::invalid(attr, detail)),
            None => Ok(Self(fields)),
        }
    }

    /// Writes the fields that were sent to the environment, and validates the result.
    pub fn apply(&self, entry: &mut Entry) -> Result<(), Denied> {
        let fields = &self.0;
        let current = network_of(entry);
        let wanted: Value =
            NETWORK_FIELDS.into_iter().map(|name| (name, fields.get(name).unwrap_or(&current[name]).clone())).collect();
        if wanted != current {
            let hosts =
                Some(effective_domains(&wanted)).filter(|hosts| !hosts.is_empty()).map_or(json!("none"), Value::from);
            entry.keys["network"] = if wanted["network_access_level"] == "full" { "full".into() } else { hosts };
            entry.annotations.insert(ANNOTATION.into(), wanted);
        }
        for (field, key) in [("name", "label"), ("repositories", "repos")] {
            fields.get(field).into_iter().for_each(|value| entry.keys[key] = null_if_empty(value.clone()));
        }
        if let Some(variables) = fields.get("environment_variables") {
            entry.replace_mixed_variables(variables.as_object().cloned().unwrap_or_default());
        }
        for name in object(&fields["environment_variables"]).keys() {
            json_patch::merge(&mut entry.keys, &json!({"variables": {name: null}}));
            let others = as_list(&entry.keys["secrets"]).into_iter().filter(|secret| secret != name);
            entry.keys["secrets"] = null_if_empty(others.collect::<Value>());
            entry.keys["variables"] = null_if_empty(entry.keys["variables"].take());
        }
        entry.keys = without_nulls(entry.keys.take());
        entry.is_private = fields["private"].as_bool().unwrap_or(entry.is_private);
        let refusal = |mut problems: Vec<Problem>| problems.remove(0).at_key("secret_variables").into();
        Environment::from_json(&entry.keys).map(drop).map_err(refusal)
    }
}

/// Shows an environment. `creator` is the user who made it, and is absent if a service key did.
pub fn describe_environment(entry: &Entry, creator: Option<&User>) -> Value {
    let keys = &entry.keys;
    let network = network_of(entry);
    let mut variables: Vec<String> = as_list(&keys["secrets"]).iter().map(|name| str_of(name).to_owned()).collect();
    variables.extend(["variables", "secret_variables"].iter().flat_map(|key| object(&keys[key])).map(|(name, _)| name));
    variables.sort();
    let created_by = creator.map(|User { number, name, .. }| {
        json!({
            "id": number, "uuid": entry.owner, "distinct_id": entry.owner, "first_name": name, "last_name": "",
            "email": if name.contains('@') { name.as_str() } else { "" }, "is_email_verified": null,
            "hedgehog_config": null, "role_at_organization": null,
        })
    });
    json!({
        "id": entry.id,
        "name": entry.label(),
        "network_access_level": network["network_access_level"],
        "allowed_domains": network["allowed_domains"],
        "include_default_domains": network["include_default_domains"],
        "repositories": as_list(&keys["repos"]),
        "has_environment_variables": !variables.is_empty(),
        "environment_variable_keys": variables,
        "private": entry.is_private,
        "internal": false,
        "effective_domains": hosts_of(entry),
        "created_by": created_by,
        "created_at": show_time(entry.created_at),
        "updated_at": show_time(entry.updated_at),
        "custom_image_id": null,
        "custom_image_name": null,
        "custom_image_status": null,
    })
}

/// Gives the three network fields. They are those that were sent while the environment still does as they say, and are
/// derived from its `network` otherwise.
fn network_of(entry: &Entry) -> Value {
    let is_full = as_list(&entry.keys["network"]).iter().any(|host| str_of(host).eq_ignore_ascii_case("full"));
    let hosts = hosts_of(entry);
    let sent = entry.annotations.get(ANNOTATION);
    let is_current =
        |sent: &&Value| (sent["network_access_level"] == "full") == is_full && effective_domains(sent) == hosts;
    sent.filter(is_current).cloned().unwrap_or_else(|| {
        let named: Vec<&Value> = hosts.iter().filter(|host| *host != TRUSTED_HOSTS[0]).collect();
        let level = if is_full { "full" } else { "custom" };
        json!({
            "network_access_level": level,
            "allowed_domains": named,
            "include_default_domains": !entry.keys["network"].is_null() && named.len() < hosts.len(),
        })
    })
}

/// Lists the hosts that the environment allows. The list is empty if it allows none, and also if it allows all.
fn hosts_of(entry: &Entry) -> Vec<Value> {
    let hosts =
        as_list(entry.keys.get("network").filter(|network| !network.is_null()).unwrap_or(&json!(TRUSTED_HOSTS[0])));
    let is_keyword = |host: &Value| ["full", "none"].contains(&str_of(host).to_lowercase().as_str());
    if hosts.iter().any(is_keyword) { Vec::new() } else { hosts }
}

/// Lists the hosts that the three network fields allow. The list is empty for the level `full`.
fn effective_domains(network: &Value) -> Vec<Value> {
    let trusted = TRUSTED_HOSTS.map(Value::from).to_vec();
    match str_of(&network["network_access_level"]) {
        "trusted" => trusted,
        "custom" if network["include_default_domains"] == true => {
            [as_list(&network["allowed_domains"]), trusted].concat()
        }
        "custom" => as_list(&network["allowed_domains"]),
        _ => Vec::new(),
    }
}
