//! Hides the credentials among a saved entry's keys, and keeps them through an edit that does not mention them.

use serde_json::{Map, Value};
use url::Url;

use super::entry::CatalogKind;
use crate::problem::Problem;

const SECRET_VARIABLES: &str = "secret_variables";
const SINGLE: [&str; 7] =
    ["secret", "token", "password", "private_key", "client_secret", "refresh_token", "signing_key"];
/// The keys that hold credentials by name, each with the key under which only those names are shown.
const NAMED: [(&str, &str); 2] = [("headers", "header_names"), (SECRET_VARIABLES, "secret_variable_names")];
/// Each credential with a key that an edit gives in its place.
const REPLACED_BY: [(&str, &str); 6] = [
    ("token", "private_key"),
    ("token", "refresh_token"),
    ("private_key", "token"),
    ("refresh_token", "token"),
    ("client_secret", "token"),
    ("headers", "command"),
];
/// The parts of a connector's path that are too common to be a token.
const PLAIN_PATH_PARTS: [&str; 7] = ["", "mcp", "sse", "api", "v1", "v2", "v3"];

/// Gives an entry's keys as they may be shown.
pub fn hidden(kind: CatalogKind, keys: &Value) -> Value {
    let mut shown = keys.as_object().cloned().unwrap_or_default();
    shown.retain(|key, _| !SINGLE.contains(&key.as_str()));
    for (key, names_key) in NAMED {
        if let Some(Value::Object(named)) = shown.shift_remove(key) {
            shown.insert(names_key.into(), named.keys().cloned().collect());
        }
    }
    if let Some(url) = shown_url(kind, keys) {
        shown.insert("url".into(), url.into());
    }
    shown.into()
}

/// Lists the credentials that an entry has, apart from those that have names of their own.
pub fn set_in(keys: &Value) -> Vec<&'static str> {
    SINGLE.into_iter().filter(|key| !keys[key].is_null()).collect()
}

/// Gives the keys that an edit leaves. Credentials are never shown, so those that it does not mention are kept, and one
/// is removed by setting it to null.
pub fn after_edit(kind: CatalogKind, saved: &Value, edit: Value) -> Result<Value, Problem> {
    let is_same_type = text_of(saved, "type").eq_ignore_ascii_case(text_of(&edit, "type"));
    let Value::Object(mut keys) = edit else { return Ok(edit) };
    if keys.get("url").and_then(Value::as_str).map(str::trim) == shown_url(kind, saved).as_deref() {
        keys.extend(saved.get("url").map(|url| ("url".to_owned(), url.clone())));
    }
    // A name that the edit gives to a plain variable has been mentioned, and is a secret no more.
    let mut saved = saved.clone();
    if let Some(Value::Object(secrets)) = saved.get_mut(SECRET_VARIABLES) {
        secrets.retain(|name, _| keys.get("variables").and_then(|plain| plain.get(name)).is_none());
    }
    let saved = &saved;
    let is_given = |key: &str| keys.get(key).is_some_and(|value| !value.is_null());
    let replaced: Vec<(&str, &str)> = REPLACED_BY.into_iter().filter(|(_, other)| is_given(other)).collect();
    let mut kept = Vec::new();
    for key in SINGLE.into_iter().chain(NAMED.map(|(key, _)| key)).filter(|_| is_same_type) {
        let is_replaced = replaced.iter().any(|(own, _)| *own == key);
        let Some(credential) = saved.get(key).filter(|value| !value.is_null() && !is_replaced) else { continue };
        match (keys.get_mut(key), credential) {
            (None, _) => {
                keys.insert(key.into(), credential.clone());
                kept.push(key.to_owned());
            }
            (Some(Value::Object(given)), Value::Object(saved)) => kept.extend(keep_unmentioned(key, saved, given)),
            (Some(_), _) => {}
        }
    }
    for (key, _) in NAMED {
        keys.get_mut(key)
            .and_then(Value::as_object_mut)
            .into_iter()
            .for_each(|named| named.retain(|_, value| !value.is_null()));
    }
    let keys = Value::from(keys);
    if keys["url"].as_str().is_some_and(|url| url.contains('…')) {
        return Err(Problem::new("it has the `…` that stands for a hidden part", "give all of it").at_key("url"));
    }
    if !kept.is_empty() && server_of(saved) != server_of(&keys) {
        let message = format!("it names another server, which would be sent the saved {}", kept.join(" and "));
        return Err(Problem::new(message, "give each of those again, or set it to null").at_key("url"));
    }
    Ok(keys)
}

/// Adds the saved credentials that `given` does not mention, and names them.
fn keep_unmentioned(key: &str, saved: &Map<String, Value>, given: &mut Map<String, Value>) -> Vec<String> {
    let is_same = |one: &str, other: &str| one == other || (key == "headers" && one.eq_ignore_ascii_case(other));
    let unmentioned = saved.iter().filter(|(name, _)| !given.keys().any(|other| is_same(name, other)));
    let unmentioned: Map<String, Value> = unmentioned.map(|(name, value)| (name.clone(), value.clone())).collect();
    let names = unmentioned.keys().map(|name| format!("{key}.{name}")).collect();
    given.extend(unmentioned);
    names
}

/// Gives an entry's address with `…` in place of each part that may be a credential.
fn shown_url(kind: CatalogKind, keys: &Value) -> Option<String> {
    let written = keys["url"].as_str()?.trim();
    let url = Url::parse(written).ok()?;
    let origin = url.origin().ascii_serialization();
    let has_plain_path = url.path().split('/').all(|part| PLAIN_PATH_PARTS.contains(&part));
    Some(match written.split_once('?') {
        _ if text_of(keys, "type").eq_ignore_ascii_case("webhook") => origin,
        _ if kind == CatalogKind::Connector && !has_plain_path => format!("{origin}/…"),
        Some((without_query, _)) => format!("{without_query}?…"),
        None => written.to_owned(),
    })
}

fn server_of(keys: &Value) -> (Option<url::Origin>, String) {
    (Url::parse(text_of(keys, "url")).ok().map(|url| url.origin()), text_of(keys, "host").to_lowercase())
}

fn text_of<'a>(keys: &'a Value, key: &str) -> &'a str {
    keys[key].as_str().unwrap_or_default().trim()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{CatalogKind::*, *};

    #[test]
    fn what_is_shown_can_be_saved_again_with_nothing_lost() {
        let entries = [
            (Connector, json!({"url": "https://a.example/mcp?team=SECRET", "headers": {"Authorization": "SECRET"}})),
            (Connector, json!({"url": "https://a.example/s/SECRET/mcp"})),
            (
                Connection,
                json!({"type": "gitea", "url": "https://a.example/git", "token": "SECRET", "secret": "SECRET"}),
            ),
            (Connection, json!({"type": "webhook", "url": "https://a.example/SECRET", "secret": "SECRET"})),
            (
                Connection,
                json!({"type": "linear", "client_id": "1", "token": "SECRET", "client_secret": "SECRET", "refresh_token": "SECRET"}),
            ),
            (Environment, json!({"secret_variables": {"A": "SECRET"}})),
            (Source, json!({"secret": "SECRET"})),
        ];
        for (kind, saved) in entries {
            let mut shown = hidden(kind, &saved);
            assert!(!shown.to_string().contains("SECRET"), "{shown}");
            shown.as_object_mut().unwrap().retain(|key, _| !key.ends_with("_names"));
            assert_eq!(after_edit(kind, &saved, shown), Ok(saved));
        }
    }

    #[test]
    fn an_edit_adds_replaces_and_removes_credentials_by_name() {
        let saved = json!({"secret_variables": {"A": "1", "B": "2", "C": "3"}});
        let edited = after_edit(Environment, &saved, json!({"secret_variables": {"B": null, "C": "4", "D": "5"}}));
        assert_eq!(edited, Ok(json!({"secret_variables": {"A": "1", "C": "4", "D": "5"}})));

        let moved = after_edit(Environment, &saved, json!({"variables": {"A": "1"}}));
        assert_eq!(moved, Ok(json!({"variables": {"A": "1"}, "secret_variables": {"B": "2", "C": "3"}})));
        let app = json!({"type": "github", "app_id": "1", "private_key": "new"});
        assert_eq!(after_edit(Connection, &json!({"type": "github", "token": "old"}), app.clone()), Ok(app));
    }

    #[test]
    fn a_saved_credential_does_not_follow_an_entry_to_another_server() {
        let saved = json!({"url": "https://a.example/mcp?k=1", "headers": {"Authorization": "SECRET"}});
        let moved = after_edit(Connector, &saved, json!({"url": "https://b.example/mcp"}));
        assert!(moved.unwrap_err().message.contains("would be sent the saved headers"));
        assert!(after_edit(Connector, &saved, json!({"url": "https://a.example/other?…"})).is_err());
        assert!(
            after_edit(Connector, &saved, json!({"url": "https://b.example", "headers": {"authorization": "new"}}))
                .is_ok()
        );
    }
}
