//! Parses YAML into JSON keys, and notes where each of them is written.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};
use serde_saphyr::{
    DuplicateKeyPolicy, Location, Spanned, UserMessageFormatter,
    granit_parser::{Event, Parser, ScalarStyle},
};

use super::locations::{Locations, span_at};
use crate::{
    definition::{
        reader::child_path,
        size::{DEEPEST, MOST_NODES, too_large},
    },
    problem::{Problem, Span},
    text,
};

/// The keys below which the user chooses the names, so that their letter case matters.
const FREE_FORM: [&str; 8] =
    ["inputs", "params", "accounts", "secret_variables", "when", "keys", "variables", "headers"];

/// What is done to the spelling of keys.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum KeyCase {
    /// Keys are put in lower case, with `_` for `-` and for a space, except below a key in [`FREE_FORM`].
    Folded,
    Kept,
}

#[derive(Default)]
pub(super) struct Document {
    pub(super) keys: Value,
    pub(super) locations: Locations,
    /// A problem for each key that is given twice. The first value is the one in `keys`.
    pub(super) duplicates: Vec<Problem>,
}

impl Document {
    /// Parses a document, which a problem refers to as `what`.
    pub(super) fn parse(yaml: &str, what: &str, case: KeyCase) -> Result<Self, Problem> {
        let mut document = Self::default();
        document.keys = document.convert(parse_node(yaml, what)?, "", case);
        Ok(document)
    }

    fn convert(&mut self, node: Node, path: &str, case: KeyCase) -> Value {
        match node {
            Node::Scalar(value) => value,
            Node::List(items) => Value::from_iter(items.into_iter().enumerate().map(|(index, item)| {
                let path = format!("{path}[{index}]");
                self.locations.add(path.clone(), item.referenced.line(), None, span_of(&item.referenced));
                self.convert(item.value, &path, case)
            })),
            Node::Mapping(entries) => self.convert_mapping(entries, path, case).into(),
        }
    }

    fn convert_mapping(&mut self, entries: Vec<Entry>, path: &str, case: KeyCase) -> Map<String, Value> {
        let mut map = Map::new();
        for (key, value) in entries {
            let line = key.referenced.line();
            let key_span = span_of(&key.referenced);
            let key = match case {
                KeyCase::Folded => folded_key(&key.value),
                KeyCase::Kept => key.value,
            };
            let path = child_path(path, &text::head(&key, 100));
            if map.contains_key(&key) {
                let problem = Problem::new("the key is given twice", "keep one").at_key(text::plain(&path));
                self.duplicates.push(Problem { span: key_span, ..problem.at_line(line) });
                continue;
            }
            // A problem has its key's line, so only a single value on that line is marked in place of the key.
            let is_single = matches!(&value.value, Node::Scalar(scalar) if !scalar.is_null());
            let value_span = span_of(&value.referenced).filter(|_| is_single && value.referenced.line() == line);
            self.locations.add(path.clone(), line, key_span, value_span);
            let inner_case = if FREE_FORM.contains(&key.as_str()) { KeyCase::Kept } else { case };
            map.insert(key, self.convert(value.value, &path, inner_case));
        }
        map
    }
}

pub(super) fn folded_key(written: &str) -> String {
    written.to_lowercase().replace(['-', ' '], "_")
}

fn span_of(location: &Location) -> Option<Span> {
    let span = location.span();
    Some(Span::new(span.byte_offset()?.try_into().ok()?, span.byte_len()?.try_into().ok()?))
}

fn parse_node(yaml: &str, what: &str) -> Result<Node, Problem> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_depth: DEEPEST, max_nodes: MOST_NODES, max_total_scalar_bytes: 4 << 20 },
        // `Document` reports a key that is given twice, together with every other problem.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(yaml, options).map_err(|error| {
        let cause = text::one_line(&error.render_with_formatter(&UserMessageFormatter), 300);
        let remedy = "indent with spaces, and quote a value that holds `: ` or starts with one of * ! & [ { @ %";
        let problem = match error {
            serde_saphyr::Error::Budget { .. } => too_large(what),
            _ => Problem::new(format!("{what} is not valid YAML: {cause}"), remedy),
        };
        let Some(location) = error.location() else { return problem };
        let earlier_characters = location.column().saturating_sub(1) as usize;
        let find = |line: &str| line.chars().take(earlier_characters).map(char::len_utf8).sum();
        Problem { span: span_at(yaml, location.line(), find), ..problem.at_line(location.line()) }
    })
}

/// Finds the values that YAML would read, with no complaint, as something other than what was meant.
pub(super) fn misread_values(yaml: &str) -> impl Iterator<Item = Problem> {
    let may_be_thousands =
        |text: &str| text.strip_suffix(".000").is_some_and(|digits| matches!(digits.parse(), Ok(1..1000_u16)));
    Parser::new_from_str(yaml).map_while(Result::ok).filter_map(move |(event, span)| {
        let problem = match event {
            // Dropping the `!` of `! grep TODO` would turn a check into its opposite.
            Event::Scalar { tag: Some(_), .. } => {
                Problem::new("YAML drops a `!` at the start of a value", "put the value in quotes")
            }
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } if may_be_thousands(&value) => {
                Problem::new(format!("`{value}` could be thousands or a fraction"), "write it with no dot")
            }
            _ => return None,
        };
        let line = span.start.line();
        let start = span.tag_start.filter(|tag| tag.line() == line).unwrap_or(span.start);
        let offsets = start.byte_offset().zip(span.end.byte_offset());
        let span = offsets.map(|(start, end)| Span::new(start, end.saturating_sub(start)));
        Some(Problem { span, ..problem.at_line(line as u64) })
    })
}

/// Any YAML value, with the places of its keys, values and items.
enum Node {
    Scalar(Value),
    List(Vec<Spanned<Node>>),
    Mapping(Vec<Entry>),
}

/// A key of a mapping, and its value.
type Entry = (Spanned<String>, Spanned<Node>);

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $kind:ty),*) => {$(
        fn $method<E>(self, value: $kind) -> Result<Node, E> {
            Ok(Node::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number, a list or a mapping")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Mapping)
    }
}
