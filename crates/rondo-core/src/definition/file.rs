//! A loop file: Markdown with YAML front matter. Turns it into a definition's keys, and knows the line of each.

use std::{collections::HashMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};
use serde_saphyr::{
    DuplicateKeyPolicy, Spanned, UserMessageFormatter,
    granit_parser::{Event, Parser, ScalarStyle},
};

use super::{Definition, reader::child_path};
use crate::{
    bulk::Bulk,
    problem::Problem,
    text,
    units::{MIB, show_size},
};

pub const LARGEST_FILE: u64 = MIB;
const FRONT_MATTER: &str = "the front matter";
const DEEPEST: usize = 16;
const MOST_NODES: usize = 20_000;
/// Below these keys the user chooses the names, so their letter case matters.
const FREE_FORM: [&str; 8] =
    ["inputs", "params", "accounts", "secret_variables", "when", "keys", "variables", "headers"];

#[derive(Debug)]
pub struct LoopFile {
    pub definition: Definition,
    lines: Lines,
}

/// YAML or JSON with no body, such as an environment's keys.
#[derive(Debug)]
pub struct KeysFile {
    pub keys: Value,
    lines: Lines,
}

impl KeysFile {
    pub fn parse(bytes: &[u8]) -> Result<Self, Vec<Problem>> {
        let yaml = decode(bytes).map_err(|problem| vec![problem])?;
        let mut reading = Reading::default();
        let keys = reading.value(parse_yaml(&yaml, "the file").map_err(|problem| vec![problem])?, "", false);
        match reading.lines.locate(reading.problems.into_iter().chain(misread(&yaml))) {
            problems if problems.is_empty() => Ok(Self { keys, lines: reading.lines }),
            problems => Err(problems),
        }
    }

    /// Strict JSON, whose keys keep their letter case.
    pub fn parse_json(bytes: &[u8]) -> Result<Self, Vec<Problem>> {
        let json = decode(bytes).map_err(|problem| vec![problem])?;
        let mut reading = Reading::default();
        let keys = serde_json::from_str(&json).map_err(|error| {
            let remedy = "JSON has no comments, no single quotes and no comma before a closing bracket";
            vec![Problem::new(format!("the file is not valid JSON: {error}"), remedy).at_line(error.line() as u64)]
        })?;
        // JSON is also YAML, whose reader knows the lines and sees a key that is given twice.
        parse_yaml(&json, "the file").into_iter().for_each(|node| drop(reading.value(node, "", true)));
        if reading.problems.is_empty() { Ok(Self { keys, lines: reading.lines }) } else { Err(reading.problems) }
    }

    pub fn locate(&self, problems: Vec<Problem>) -> Vec<Problem> {
        self.lines.locate(problems)
    }
}

impl LoopFile {
    /// Reads a file whose name, less its ending, is `stem`. Problems come in the order of their lines.
    pub fn parse(bytes: &[u8], stem: &str) -> Result<Self, Vec<Problem>> {
        let (yaml, body) = split(bytes).map_err(|problem| vec![problem])?;
        let mut reading = Reading::default();
        let mut keys = match reading.value(parse_yaml(&yaml, FRONT_MATTER).map_err(|problem| vec![problem])?, "", false)
        {
            Value::Object(keys) => keys,
            Value::Null => Map::new(),
            _ => return Err(vec![Problem::new("the front matter has no keys", "write `key: value` lines").at_line(2)]),
        };
        let Reading { mut lines, mut problems } = reading;
        problems.extend(misread(&yaml));

        keys.entry("name").or_insert_with(|| stem.into());
        if keys.insert("instructions".into(), body.trim().into()).is_some() {
            let remedy = "move the text below the second `---`";
            problems.push(Problem::new("in a file, the body is the instructions", remedy).at_key("instructions"));
        }
        lines.0.entry("instructions".into()).or_insert(yaml.lines().count() as u64 + 2);

        match Definition::from_json(keys.into()) {
            Ok(definition) if problems.is_empty() => Ok(Self { definition, lines }),
            read => Err(lines.locate(problems.into_iter().chain(read.err().into_iter().flatten()))),
        }
    }

    /// Its keys, whether or not they make a valid loop.
    pub fn keys(bytes: &[u8]) -> Result<Value, Vec<Problem>> {
        let (yaml, body) = split(bytes).map_err(|problem| vec![problem])?;
        let mut keys =
            Some(KeysFile::parse(yaml.as_bytes())?.keys).filter(|keys| !keys.is_null()).unwrap_or(Map::new().into());
        let no_keys = || vec![Problem::new("the front matter has no keys", "write `key: value` lines")];
        keys.as_object_mut().ok_or_else(no_keys)?.insert("instructions".into(), body.trim().into());
        Ok(keys)
    }

    /// Gives each problem that names a key the line of that key.
    pub fn locate(&self, problems: Vec<Problem>) -> Vec<Problem> {
        self.lines.locate(problems)
    }
}

/// The text of a loop file with these keys.
pub fn write_file(keys: &Value) -> Result<String, Problem> {
    let mut keys = keys.as_object().cloned().unwrap_or_default();
    let body = keys.shift_remove("instructions").unwrap_or_default();
    let yaml = write_keys(&keys.into())?;
    Ok(format!("{}\n", format!("---\n{yaml}---\n{}", body.as_str().unwrap_or_default().trim()).trim_end()))
}

/// As YAML.
pub fn write_keys(keys: &Value) -> Result<String, Problem> {
    serde_saphyr::to_string(keys)
        .map_err(|error| Problem::new(format!("the keys cannot be written as YAML: {error}"), "simplify them"))
}

/// The keys of any Markdown file's front matter.
pub(crate) fn front_matter(bytes: &[u8]) -> Result<Value, Problem> {
    Ok(Reading::default().value(parse_yaml(&split(bytes)?.0, FRONT_MATTER)?, "", false))
}

fn decode(bytes: &[u8]) -> Result<String, Problem> {
    if bytes.len() as u64 > LARGEST_FILE {
        let remedy = "keep long material in the repository, and point the agent to it";
        return Err(Problem::new(format!("the file is over {}", show_size(LARGEST_FILE)), remedy));
    }
    text::decode(bytes)
}

/// The front matter, preceded by blank lines so that its line numbers are the file's, and the body.
fn split(bytes: &[u8]) -> Result<(String, String), Problem> {
    let text = decode(bytes)?;
    let lines: Vec<&str> = text.lines().collect();
    let is_fence = |line: &&str| line.trim_end() == "---";
    let start = lines.iter().position(|line| !line.trim().is_empty()).unwrap_or(0);
    if !lines.get(start).map(|line| line.trim_start()).as_ref().is_some_and(is_fence) {
        let remedy = "start it with keys between two `---` lines; `rondo init` writes an example";
        return Err(Problem::new("the file has no front matter", remedy).at_line(start as u64 + 1));
    }
    let rest = &lines[start + 1..];
    let end = rest.iter().position(is_fence).ok_or_else(|| {
        Problem::new("the front matter never ends", "put a `---` line after the last key").at_line(start as u64 + 1)
    })?;
    Ok((format!("{}{}\n", "\n".repeat(start + 1), rest[..end].join("\n")), rest[end + 1..].join("\n")))
}

fn parse_yaml(yaml: &str, what: &str) -> Result<Node, Problem> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_depth: DEEPEST, max_nodes: MOST_NODES, max_total_scalar_bytes: 4 << 20 },
        // Reported by `Reading`, together with everything else.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(yaml, options).map_err(|error| {
        let cause = text::one_line(&error.render_with_formatter(&UserMessageFormatter), 300);
        let remedy = "indent with spaces, and quote a value that holds `: ` or starts with one of * ! & [ { @ %";
        let problem = match error {
            serde_saphyr::Error::Budget { .. } => too_bulky(what),
            _ => Problem::new(format!("{what} is not valid YAML: {cause}"), remedy),
        };
        Problem { line: error.location().map(|location| location.line()), ..problem }
    })
}

/// So that what the API takes can also be a file.
pub(super) fn check_bulk(keys: &Value) -> Result<(), Problem> {
    let Bulk { depth, nodes, bytes } = Bulk::of(keys);
    let fits = depth <= DEEPEST && nodes <= MOST_NODES && bytes as u64 <= LARGEST_FILE;
    fits.then_some(()).ok_or_else(|| too_bulky("the definition"))
}

fn too_bulky(what: &str) -> Problem {
    let remedy = format!("keep to {DEEPEST} levels, {MOST_NODES} keys and values, and {}", show_size(LARGEST_FILE));
    Problem::new(format!("{what} is too large or too deeply nested"), remedy)
}

/// Values that YAML would read as something else, with no complaint.
fn misread(yaml: &str) -> impl Iterator<Item = Problem> {
    let may_be_thousands =
        |text: &str| text.strip_suffix(".000").is_some_and(|it| matches!(it.parse(), Ok(1..1000_u16)));
    Parser::new_from_str(yaml).map_while(Result::ok).filter_map(move |(event, span)| {
        let problem = match event {
            // In `! grep TODO` it would turn a check into its opposite.
            Event::Scalar { tag: Some(_), .. } => {
                Problem::new("YAML drops a `!` at the start of a value", "put the value in quotes")
            }
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } if may_be_thousands(&value) => {
                Problem::new(format!("`{value}` could be thousands or a fraction"), "write it with no dot")
            }
            _ => return None,
        };
        Some(problem.at_line(span.start.line() as u64))
    })
}

#[derive(Debug, Default)]
struct Lines(HashMap<String, u64>);

impl Lines {
    fn locate(&self, problems: impl IntoIterator<Item = Problem>) -> Vec<Problem> {
        let locate = |problem: Problem| {
            // A missing key is shown at the nearest enclosing one.
            let mut paths = std::iter::successors(problem.key.as_deref(), |key| Some(&key[..key.rfind(['.', '['])?]));
            let line = problem.line.or_else(|| paths.find_map(|path| self.0.get(path).copied()));
            problem.at_line(line.unwrap_or(1))
        };
        let mut located: Vec<Problem> = problems.into_iter().map(locate).collect();
        located.sort_by_key(|problem| problem.line);
        located
    }
}

#[derive(Default)]
struct Reading {
    lines: Lines,
    problems: Vec<Problem>,
}

impl Reading {
    fn value(&mut self, node: Node, path: &str, free_form: bool) -> Value {
        match node {
            Node::Scalar(value) => value,
            Node::List(items) => Value::from_iter(items.into_iter().enumerate().map(|(index, item)| {
                let path = format!("{path}[{index}]");
                self.lines.0.insert(path.clone(), item.referenced.line());
                self.value(item.value, &path, free_form)
            })),
            Node::Mapping(entries) => {
                let mut map = Map::new();
                for (Spanned { value: key, referenced, .. }, node) in entries {
                    let key = if free_form { key } else { key.to_lowercase().replace(['-', ' '], "_") };
                    let path = child_path(path, &text::head(&key, 100));
                    if map.contains_key(&key) {
                        let problem = Problem::new("the key is given twice", "keep one").at_line(referenced.line());
                        self.problems.push(problem.at_key(text::plain(&path)));
                        continue;
                    }
                    self.lines.0.insert(path.clone(), referenced.line());
                    let value = self.value(node, &path, free_form || FREE_FORM.contains(&key.as_str()));
                    map.insert(key, value);
                }
                map.into()
            }
        }
    }
}

/// Any YAML value, with the places of its keys and items.
enum Node {
    Scalar(Value),
    List(Vec<Spanned<Node>>),
    Mapping(Vec<(Spanned<String>, Node)>),
}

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
