//! The `context` key: the notes that a loop's runs share, and what they may do to them.

use crate::definition::{names::plain_name, reader::Table, written::ContextKeys};

#[derive(Clone, Debug)]
pub struct ContextRef {
    pub name: String,
    /// Whether a run may write to the context.
    pub update: bool,
    /// Whether each run's summary is posted to the context's feed.
    pub feed: bool,
    /// The name of a second document, which runs keep current for people to read.
    pub canvas: Option<String>,
}

impl ContextRef {
    pub(super) fn read(root: &Table<'_>) -> Option<Self> {
        let field = root.get("context")?;
        if !field.value.is_object() {
            return Some(Self { name: field.checked_text(plain_name)?, update: true, feed: false, canvas: None });
        }
        let table = field.table(ContextKeys::NAMES);
        table.text("label");
        let update = table.flag("update") != Some(false);
        let feed = table.flag("feed") == Some(true);
        let canvas = table.checked_text("canvas", plain_name);
        Some(Self { name: table.require("name")?.checked_text(plain_name)?, update, feed, canvas })
    }
}
