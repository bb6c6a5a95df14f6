//! A source, through which a service that has no Rondo key sends events.

use serde_json::Value;

use crate::{
    definition::{
        reader::{self, Field, Origin},
        written::SourceKeys,
    },
    problem::Problem,
    signing::SigningKey,
};

/// Validates a user's keys for a source, and gives its secret.
pub fn source_key(keys: &Value) -> Result<SigningKey, Vec<Problem>> {
    load(Origin::Input, keys)
}

/// Gives the secret of a stored source, and applies no rule for input.
pub fn stored_source_key(keys: &Value) -> Result<SigningKey, Vec<Problem>> {
    load(Origin::Stored, keys)
}

fn load(origin: Origin, keys: &Value) -> Result<SigningKey, Vec<Problem>> {
    let read = |field: &Field<'_>| {
        let table = field.table(SourceKeys::NAMES);
        table.text("description");
        table.require("secret")?.parse(str::parse)
    };
    reader::read_from(origin, keys, read)?.value.ok_or_else(Vec::new)
}
