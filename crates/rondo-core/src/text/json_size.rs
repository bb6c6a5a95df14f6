//! How large a JSON value is, for the limits that its text alone does not show.

use serde_json::Value;

#[derive(Debug, Default, PartialEq)]
pub struct JsonSize {
    /// The greatest number of lists and mappings inside each other.
    pub depth: usize,
    /// The number of keys and values.
    pub nodes: usize,
    /// The length of all keys and strings together.
    pub bytes: usize,
}

impl JsonSize {
    pub fn of(value: &Value) -> Self {
        let mut size = Self::default();
        size.add(value, 0);
        size
    }

    fn add(&mut self, value: &Value, depth_above: usize) {
        self.nodes += 1;
        self.depth = self.depth.max(depth_above + usize::from(value.is_array() || value.is_object()));
        match value {
            Value::String(text) => self.bytes += text.len(),
            Value::Array(items) => items.iter().for_each(|item| self.add(item, depth_above + 1)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.nodes += 1;
                    self.bytes += key.len();
                    self.add(field, depth_above + 1);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}
