//! Prints the server's answers: as tables and lists of fields for people, or as they came for `--json`.

use std::{
    io::{self, IsTerminal, Write},
    iter, slice,
};

use anyhow::Result;
use console::{Alignment, measure_text_width, pad_str, style};
use reqwest::Response;
use rondo_core::{
    money::Usd,
    text::{one_line, plain},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::client::Answer;
use crate::show;

/// One column of a table whose rows are of type `Row`.
pub(super) struct Column<Row> {
    /// The heading in snake case, which is shown in capitals and with spaces.
    pub(super) heading: &'static str,
    pub(super) value: fn(&Row) -> Value,
}

/// Declares the columns of a table, as in `columns!(run: Run => id, status, awaits = run.backoff)`. A heading that is
/// given no value shows the field of its name.
macro_rules! columns {
    ($row:ident: $type:ty => $($heading:ident $(= $value:expr)?),+ $(,)?) => {
        &[$($crate::commands::remote::print::Column::<$type> {
            heading: stringify!($heading),
            value: |$row| serde_json::json!(columns!(@value $row.$heading $(, $value)?)),
        }),+]
    };
    (@value $row:ident.$field:ident) => { $row.$field };
    (@value $row:ident.$field:ident, $value:expr) => { $value };
}
pub(super) use columns;

/// The choice between output for people and output for scripts.
pub(crate) struct Printer {
    pub(super) json: bool,
}

impl Printer {
    pub(super) fn table<Row: DeserializeOwned>(&self, answers: &[Answer<Row>], columns: &[Column<Row>]) -> Result<()> {
        if self.json {
            show::json(&answers);
        } else {
            table(&answers.iter().map(Answer::read).collect::<Result<Vec<_>>>()?, columns);
        }
        Ok(())
    }

    /// Prints one object, which people see as a table of one row.
    pub(super) fn row<Row: DeserializeOwned>(&self, answer: &Answer<Row>, columns: &[Column<Row>]) -> Result<()> {
        if !self.json {
            return self.table(slice::from_ref(answer), columns);
        }
        show::json(answer);
        Ok(())
    }

    /// Prints one object, which people see as a line for each field that came, whether or not this program knows it.
    pub(super) fn fields<T>(&self, answer: &Answer<T>) {
        if self.json { show::json(answer) } else { fields(answer) }
    }

    /// Prints an answer that only confirms the request. People see nothing.
    pub(super) fn confirmation<T>(&self, answer: &Answer<T>) {
        if self.json {
            show::json(answer);
        }
    }
}

pub(super) fn table<Row>(rows: &[Row], columns: &[Column<Row>]) {
    for (index, line) in table_lines(rows, columns).into_iter().enumerate() {
        show::out(if index == 0 { style(line).bold() } else { style(line) });
    }
}

fn table_lines<Row>(rows: &[Row], columns: &[Column<Row>]) -> Vec<String> {
    let header = columns.iter().map(|column| column.heading.replace('_', " ").to_uppercase()).collect();
    let cells = |row| columns.iter().map(|column| cell(&(column.value)(row))).collect();
    align(&iter::once(header).chain(rows.iter().map(cells)).collect::<Vec<_>>(), columns.len())
}

/// Pads each cell to the width of its column, and joins the cells of each line.
fn align(lines: &[Vec<String>], column_count: usize) -> Vec<String> {
    let width = |column: usize| lines.iter().map(|line| measure_text_width(&line[column])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..column_count).map(width).collect();
    let join = |line: &Vec<String>| {
        let padded: Vec<_> =
            line.iter().zip(&widths).map(|(text, width)| pad_str(text, *width, Alignment::Left, None)).collect();
        padded.join("  ").trim_end().to_owned()
    };
    lines.iter().map(join).collect()
}

/// Prints a line for each field of an object that is not null.
pub(super) fn fields(object: &impl Serialize) {
    for (name, text) in field_lines(&json!(object), "") {
        show::out(format!("{:<22}{text}", style(name).bold()).trim_end());
    }
}

/// Gives the name and the text of each line. The fields of an inner object are indented below its name, and each
/// object in a list has a line.
fn field_lines(object: &Value, indent: &str) -> Vec<(String, String)> {
    let mut lines = Vec::new();
    for (name, value) in present_fields(object) {
        let name = format!("{indent}{} ", one_line(name, 40));
        match value {
            Value::Object(_) => {
                lines.push((name, String::new()));
                lines.extend(field_lines(value, &format!("{indent}  ")));
            }
            Value::Array(items) if items.iter().any(Value::is_object) => {
                lines.extend(iter::once(name).chain(iter::repeat(String::new())).zip(items.iter().map(cell)));
            }
            _ => lines.push((name, cell(value))),
        }
    }
    lines
}

fn present_fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
}

/// Gives an amount as text. There is no amount if a model has no price.
pub(super) fn cost(usd: Option<Usd>) -> String {
    usd.map_or("unknown".into(), |usd| usd.to_string())
}

/// Copies the body of a response to stdout, by [`write_text`].
pub(super) async fn body(mut response: Response) -> Result<()> {
    while let Some(chunk) = response.chunk().await? {
        write_text(&chunk)?;
    }
    Ok(())
}

/// Writes to stdout. A pipe gets the exact bytes, and a terminal gets them without control sequences.
pub(super) fn write_text(bytes: &[u8]) -> io::Result<()> {
    if io::stdout().is_terminal() { write(plain(&String::from_utf8_lossy(bytes)).as_bytes()) } else { write(bytes) }
}

pub(super) fn write(bytes: &[u8]) -> io::Result<()> {
    io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => one_line(text, 200),
        Value::Array(items) if items.is_empty() => "-".into(),
        Value::Array(items) if items.iter().all(Value::is_string) => {
            one_line(&items.iter().map(cell).collect::<Vec<_>>().join(", "), 500)
        }
        Value::Object(_) => {
            let pair = |(name, inner): (&String, &Value)| match inner {
                Value::Object(_) => format!("{name}: {{{}}}", cell(inner)),
                _ => format!("{name}: {}", cell(inner)),
            };
            one_line(&present_fields(value).map(pair).collect::<Vec<_>>().join(", "), 500)
        }
        other => one_line(&other.to_string(), 500),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Item {
        name: &'static str,
        tags: Vec<&'static str>,
        slot: Option<u64>,
    }

    const COLUMNS: &[Column<Item>] = columns!(item: Item => name, tags, next_slot = item.slot);

    #[test]
    fn a_table_is_aligned_and_marks_what_is_empty() {
        let items = [
            Item { name: "één", tags: vec!["a", "b"], slot: None },
            Item { name: "longer", tags: vec![], slot: Some(7) },
        ];
        assert_eq!(table_lines(&items, COLUMNS), ["NAME    TAGS  NEXT SLOT", "één     a, b  -", "longer  -     7"]);
    }

    #[test]
    fn inner_objects_are_shown_as_fields_and_not_as_json() {
        let loop_ = json!({
            "triggers": [{"cron": "0 6 * * *", "name": null}, {"on": ["push"], "when": {"branch": "main"}}],
            "receipt": {"confirmed": true, "recheck": {"runs_since": 0}},
        });
        let lines = field_lines(&loop_, "").into_iter().map(|(name, text)| format!("{name}|{text}"));
        let expected = [
            "triggers |cron: 0 6 * * *",
            "|on: push, when: {branch: main}",
            "receipt |",
            "  confirmed |true",
            "  recheck |",
            "    runs_since |0",
        ];
        assert_eq!(lines.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn an_empty_table_has_its_headings() {
        assert_eq!(table_lines(&[], COLUMNS), ["NAME  TAGS  NEXT SLOT"]);
    }
}
