//! The bounds on the size of a whole definition.

use serde_json::Value;

use crate::{
    problem::Problem,
    text::json_size::JsonSize,
    units::{MIB, show_size},
};

pub const LARGEST_FILE: u64 = MIB;
pub(super) const DEEPEST: usize = 16;
pub(super) const MOST_NODES: usize = 20_000;

/// Holds JSON keys to the bounds of a file, so that whatever the API takes can also be written as one.
pub(super) fn check_size(keys: &Value) -> Result<(), Problem> {
    let JsonSize { depth, nodes, bytes } = JsonSize::of(keys);
    let fits = depth <= DEEPEST && nodes <= MOST_NODES && bytes as u64 <= LARGEST_FILE;
    fits.then_some(()).ok_or_else(|| too_large("the definition"))
}

pub(super) fn too_large(what: &str) -> Problem {
    let remedy = format!("keep to {DEEPEST} levels, {MOST_NODES} keys and values, and {}", show_size(LARGEST_FILE));
    Problem::new(format!("{what} is too large or too deeply nested"), remedy)
}
