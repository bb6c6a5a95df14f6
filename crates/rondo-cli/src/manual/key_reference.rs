//! Generates the descriptions of a loop file's keys from its JSON Schema.
//!
//! A page asks for a key with the line `<!-- key: NAME -->`, and the text up to the next `<!-- end -->` is generated.
//! So the examples around it are written by hand, and a key that only one vendor's loops need can be on that vendor's page.

use rondo_core::definition;
use rondo_testkit::manual::{Page, assert_current, pages, table_cell};
use serde_json::Value;

const START: &str = "<!-- key: ";
const END: &str = "<!-- end -->";

struct Keys {
    schema: Value,
    /// The keys that some page asks for. Such a key is left out of the table of the key that holds it.
    placed: Vec<String>,
    /// The keys that a vendor's guide asks for, which are left out of every table.
    vendors_own: Vec<String>,
}

impl Keys {
    fn of(pages: &[Page]) -> Self {
        let asked_for_below = |folder: &str| {
            let lines = pages.iter().filter(|page| page.path.starts_with(folder)).flat_map(|page| page.text.lines());
            lines.filter_map(key_asked_for).map(str::to_owned).collect()
        };
        Self {
            schema: definition::schema().into(),
            placed: asked_for_below("docs/"),
            vendors_own: asked_for_below("docs/guides/"),
        }
    }

    /// Lists every form that a value may have, looking through references, alternatives, lists and maps.
    fn forms<'a>(&'a self, value: &'a Value) -> Vec<&'a Value> {
        let referred = value["$ref"].as_str().and_then(|name| self.schema.pointer(name.trim_start_matches('#')));
        let alternatives = value["anyOf"].as_array().into_iter().flatten();
        let inner = referred.into_iter().chain(alternatives).chain(value.get("items"));
        let inner = inner.chain(value.get("additionalProperties"));
        [value].into_iter().chain(inner.flat_map(|form| self.forms(form))).collect()
    }

    fn inner_keys<'a>(&'a self, value: &'a Value) -> impl Iterator<Item = (&'a String, &'a Value)> {
        self.forms(value).into_iter().find_map(|form| form["properties"].as_object()).into_iter().flatten()
    }

    fn description(&self, value: &Value) -> String {
        let text = value["description"].as_str().expect("every key has a description");
        let mut words = self.forms(value).into_iter().filter_map(|form| form["enum"].as_array());
        let words: Vec<&str> = words.next().into_iter().flatten().filter_map(Value::as_str).collect();
        // A switch also takes words such as `yes`, which need no listing.
        if words.contains(&"true") || words.iter().all(|word| text.contains(word)) {
            return text.to_owned();
        }
        format!("{text} The choices are `{}`.", words.join("`, `"))
    }

    fn text(&self, path: &str) -> String {
        let find = |outer, name| self.inner_keys(outer).find(|(key, _)| *key == name).map(|(_, value)| value);
        let value = path.split('.').try_fold(&self.schema, find).unwrap_or_else(|| panic!("there is no key {path}"));
        let default = default(value).map(|default| format!(" The default is {default}.")).unwrap_or_default();
        let rows = self.rows(path, value);
        let table =
            if rows.is_empty() { rows } else { format!("\n| Key | Meaning | Default |\n|---|---|---|\n{rows}") };
        format!("{}{default}\n{table}", self.description(value))
    }

    fn rows(&self, outer_path: &str, outer: &Value) -> String {
        let mut rows = String::new();
        for (name, value) in self.inner_keys(outer) {
            let path = format!("{outer_path}.{name}");
            if self.placed.contains(&path) || self.vendors_own.contains(name) {
                continue;
            }
            let meaning = table_cell(&self.description(value));
            rows += &format!("| `{path}` | {meaning} | {} |\n", default(value).unwrap_or_default());
            // A key that is named like a top-level one takes the same keys, and conditions nest without end.
            if self.schema["properties"].get(name).is_none() && name != "when" {
                rows += &self.rows(&path, value);
            }
        }
        rows
    }

    fn fill(&self, page: &str) -> String {
        let mut filled = String::new();
        let mut lines = page.lines();
        while let Some(line) = lines.next() {
            filled += &format!("{line}\n");
            if let Some(path) = key_asked_for(line) {
                lines.find(|line| *line == END).unwrap_or_else(|| panic!("no {END} follows {line}"));
                filled += &format!("{}\n{END}\n", self.text(path));
            }
        }
        filled
    }
}

fn key_asked_for(line: &str) -> Option<&str> {
    line.strip_prefix(START)?.strip_suffix(" -->")
}

fn default(value: &Value) -> Option<String> {
    match &value["default"] {
        Value::Null => None,
        Value::String(text) => Some(format!("`{text}`")),
        other => Some(format!("`{other}`")),
    }
}

#[test]
fn every_key_is_described_on_exactly_one_page() {
    let keys = Keys::of(&pages());
    let count = |name: &String| keys.placed.iter().filter(|placed| *placed == name).count();
    let misplaced: Vec<&String> =
        keys.inner_keys(&keys.schema).map(|(name, _)| name).filter(|it| count(it) != 1).collect();
    assert_eq!(misplaced, [""; 0]);
}

#[test]
fn the_generated_reference_of_keys_is_current() {
    let pages = pages();
    let keys = Keys::of(&pages);
    for page in pages.iter().filter(|page| page.text.lines().any(|line| key_asked_for(line).is_some())) {
        assert_current(&page.path, &keys.fill(&page.text));
    }
}
