//! `context`: the notes that a loop's runs share, and what they may do to them.

use super::{plain_name, reader::Table};

#[derive(Clone, Debug)]
pub struct ContextRef {
    pub name: String,
    /// Whether a run may write to it.
    pub update: bool,
    /// Whether each run's summary is posted to its feed.
    pub feed: bool,
    /// A second document, which runs keep current for people to read.
    pub canvas: Option<String>,
}

impl ContextRef {
    pub(super) fn read(root: &Table<'_>) -> Option<Self> {
        let field = root.get("context")?;
        if !field.value.is_object() {
            return Some(Self { name: field.parse(plain_name)?, update: true, feed: false, canvas: None });
        }
        let table = field.table(&["name", "label", "update", "feed", "canvas"]);
        table.text("label");
        let update = table.flag("update") != Some(false);
        let feed = table.flag("feed") == Some(true);
        let canvas = table.parse("canvas", plain_name);
        Some(Self { name: table.require("name")?.parse(plain_name)?, update, feed, canvas })
    }
}
