//! The placeholder `{{ accounts.PROVIDER.NAME }}`, which stands for the id of an account. A connection gives the id, so
//! that a loop file need not.

use std::{borrow::Cow, collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use serde_json::{Value, json};

use crate::{problem::Problem, text::template::ACCOUNTS};

/// The ids of accounts, by provider and name, like `github.bot`.
#[derive(Debug, Default)]
pub struct Accounts(pub BTreeMap<String, Value>);

/// Gives the accounts that placeholders anywhere in these keys name.
pub(crate) fn accounts_named_in(keys: &Value) -> Vec<String> {
    static PLACEHOLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{\{\s*accounts\.([^\s}]+)").expect("the pattern is well formed"));
    match keys.to_string() {
        text if text.contains("accounts.") => {
            PLACEHOLDER.captures_iter(&text).map(|found| found[1].to_owned()).collect()
        }
        _ => Vec::new(),
    }
}

impl Accounts {
    /// Gives the payload with the accounts added, as filters and templates see it. They replace whatever the sender put
    /// in their place.
    pub fn added_to<'a>(&self, payload: &'a Value) -> Cow<'a, Value> {
        if self.0.is_empty() {
            return Cow::Borrowed(payload);
        }
        let mut both = if payload.is_object() { payload.clone() } else { json!({}) };
        both[ACCOUNTS] = json!(self.0);
        Cow::Owned(both)
    }
}

pub fn missing_account(name: &str) -> Problem {
    let (provider, account) = name.split_once('.').unwrap_or((name, "NAME"));
    let remedy = format!(
        "add `accounts: {{{account}: ID}}` to a {provider} connection, with `rondo connections save NAME FILE`"
    );
    Problem::new(format!("no connection gives the account `{name}`"), remedy)
}
