//! Shows the value of a key as the text of a field, and reads it back. Every value has such a text, so no field ever
//! has to be left out.

use rondo_core::{
    definition::{KeysFile, as_list, on_one_line},
    problem::Problem,
};
use serde_json::{Map, Value};

/// What the further lines of a command begin with.
const INDENT: &str = "  ";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Text,
    /// A number if it is one, and otherwise text, which validation then judges.
    Number,
    /// A text, or a table on one line.
    TextOrTable,
    /// A list with one item to a line, which is a text or a table.
    Items,
    /// A list of shell commands. The further lines of one command are indented.
    Commands,
    /// A table with `NAME=VALUE` or `NAME: VALUE` on each line.
    Pairs,
    Flag,
}

impl Format {
    pub(crate) fn show(self, value: &Value) -> String {
        let indented = |value: &Value| as_text(value).trim_end().replace('\n', &format!("\n{INDENT}"));
        let pair = |(name, value): (&String, &Value)| format!("{name}={}", indented(value));
        match self {
            Self::Text | Self::Number | Self::TextOrTable => as_text(value),
            Self::Items | Self::Commands => as_list(value).iter().map(indented).collect::<Vec<_>>().join("\n"),
            Self::Pairs => value.as_object().into_iter().flatten().map(pair).collect::<Vec<_>>().join("\n"),
            Self::Flag => if value == true { "true" } else { "" }.to_owned(),
        }
    }

    /// Gives `None` for an empty field, whose key is then removed.
    pub(crate) fn read(self, typed: &str) -> Result<Option<Value>, Problem> {
        let typed = typed.trim();
        if typed.is_empty() {
            return Ok(None);
        }
        Ok(Some(match self {
            Self::Text => typed.into(),
            Self::Number => typed.parse::<serde_json::Number>().map_or(typed.into(), Value::Number),
            Self::TextOrTable => text_or_table(typed)?,
            Self::Items => {
                typed.lines().map(str::trim).filter(|it| !it.is_empty()).map(text_or_table).collect::<Result<_, _>>()?
            }
            Self::Commands => entries(typed).into(),
            Self::Pairs => entries(typed).iter().map(|line| pair(line)).collect::<Result<Map<_, _>, _>>()?.into(),
            Self::Flag => true.into(),
        }))
    }
}

/// Gives the value at a dotted path.
pub(crate) fn get<'a>(keys: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(keys, |table, key| &table[key])
}

/// Sets or removes the value at a dotted path, and removes a table that this leaves empty.
pub(crate) fn set(keys: &mut Value, path: &str, value: Option<Value>) {
    let (key, value) = match path.split_once('.') {
        Some((key, rest)) => {
            let mut inner = keys[key].clone();
            set(&mut inner, rest, value);
            (key, Some(inner).filter(|inner| inner.as_object().is_some_and(|table| !table.is_empty())))
        }
        None => (path, value),
    };
    let mut table = keys.as_object_mut().map(std::mem::take).unwrap_or_default();
    match value {
        Some(value) => table.insert(key.to_owned(), value),
        None => table.shift_remove(key),
    };
    *keys = table.into();
}

fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => on_one_line(other),
    }
}

fn text_or_table(typed: &str) -> Result<Value, Problem> {
    if !typed.starts_with('{') {
        return Ok(typed.into());
    }
    let unreadable =
        |_| Problem::new("what is between the braces cannot be read", "write it like `{ name: value, other: value }`");
    KeysFile::parse(typed.as_bytes()).map(|file| file.keys).map_err(unreadable)
}

/// Splits a text at each line that is not indented.
fn entries(typed: &str) -> Vec<String> {
    let mut all: Vec<String> = Vec::new();
    for line in typed.lines() {
        match (line.strip_prefix(INDENT), all.last_mut()) {
            (Some(further), Some(last)) => *last += &format!("\n{further}"),
            _ if line.trim().is_empty() => {}
            _ => all.push(line.trim().to_owned()),
        }
    }
    all.iter().map(|entry| entry.trim_end().to_owned()).collect()
}

fn pair(line: &str) -> Result<(String, Value), Problem> {
    let (name, value) =
        line.split_once(['=', ':']).ok_or_else(|| Problem::new("a line has no value", "write each as `NAME=VALUE`"))?;
    Ok((name.trim().to_owned(), value.trim().into()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_shown_is_read_back_the_same() {
        let values = [
            (Format::Commands, json!(["make", "if true; then\n  a\n\nfi", "{ a; b; }"])),
            (Format::Items, json!(["postgres", {"name": "mail", "run": "mailpit --a, b"}])),
            (Format::Pairs, json!({"URL": "https://a.test/?b=c", "TWO": "a\nb"})),
            (Format::Number, json!(0.5)),
        ];
        for (format, value) in values {
            assert_eq!(format.read(&format.show(&value)), Ok(Some(value)));
        }
    }

    #[test]
    fn setting_one_key_leaves_the_others_alone() {
        let mut keys = json!({"with": {"model": null}, "limits": {"day": {"usd": 3}}});
        set(&mut keys, "limits.day.usd", None);
        set(&mut keys, "a.b", Some(1.into()));
        assert_eq!(keys, json!({"with": {"model": null}, "a": {"b": 1}}));
    }
}
