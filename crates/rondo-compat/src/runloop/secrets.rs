//! Runloop's secrets. No answer gives a value back, and no refusal quotes one.

use rondo_core::{catalog::registry::SecretRecord, identity::access::Denied, page::Counted};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::paging::{PageInfo, Paging};

/// A secret to store.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NewSecret")]
pub struct New {
    pub name: String,
    #[schemars(with = "String")]
    pub value: UncheckedValue,
}

/// The new value of a secret.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "SecretValue")]
pub struct Update {
    #[schemars(with = "String")]
    pub value: UncheckedValue,
}

/// A secret's value as it was sent. Any JSON is taken, because serde's error for a wrong type would quote the value.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct UncheckedValue(pub Value);

/// The record of a secret, which never includes its value.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Secret")]
pub struct View {
    pub id: String,
    pub name: String,
    pub create_time_ms: i64,
    pub update_time_ms: i64,
}

/// One page of secrets.
#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
pub struct List {
    secrets: Vec<View>,
    #[serde(flatten)]
    page: PageInfo,
}

impl UncheckedValue {
    pub fn text(&self) -> Result<&str, Denied> {
        self.0.as_str().ok_or_else(|| Denied::invalid("value", "it is not a string", "put it in quotes"))
    }
}

impl From<SecretRecord> for View {
    fn from(SecretRecord { id, name, created_at, updated_at }: SecretRecord) -> Self {
        Self {
            id: id.to_string(),
            name,
            create_time_ms: created_at.as_millisecond(),
            update_time_ms: updated_at.as_millisecond(),
        }
    }
}

impl List {
    pub fn new(paging: &Paging, found: Counted<SecretRecord>) -> Self {
        let (secrets, page) = paging.split(found);
        Self { secrets, page }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_of_the_wrong_type_is_refused_without_being_quoted() {
        let update = Update::deserialize(json!({"value": 48_151_623})).unwrap();
        assert!(!update.value.text().unwrap_err().to_string().contains("48151623"));
    }
}
