//! Loop files, which are Markdown with YAML front matter, and files that hold only keys.
//!
//! Each remembers where its keys are written, so that a problem that is found later can still be given its place.

mod amend;
mod locations;
#[cfg(test)]
mod tests;
mod yaml;

use std::ops::Range;

use serde_json::{Map, Value};

pub use self::amend::{amend_file, file_with_keys, on_one_line};

use self::{
    locations::{Locations, span_at},
    yaml::{Document, KeyCase},
};
use crate::{
    definition::{loop_::Definition, size::LARGEST_FILE},
    problem::{Problem, Span},
    text,
    units::show_size,
};

const FRONT_MATTER: &str = "the front matter";

#[derive(Debug)]
pub struct LoopFile {
    pub definition: Definition,
    locations: Locations,
}

/// A file of YAML or JSON with no body, such as an environment's keys.
#[derive(Debug)]
pub struct KeysFile {
    pub keys: Value,
    locations: Locations,
}

impl KeysFile {
    pub fn parse(bytes: &[u8]) -> Result<Self, Vec<Problem>> {
        let yaml = decode(bytes).map_err(|problem| vec![problem])?;
        let document = Document::parse(&yaml, "the file", KeyCase::Folded).map_err(|problem| vec![problem])?;
        let Document { keys, locations, duplicates } = document;
        match locations.locate(duplicates.into_iter().chain(yaml::misread_values(&yaml))) {
            problems if problems.is_empty() => Ok(Self { keys, locations }),
            problems => Err(problems),
        }
    }

    /// Parses strict JSON, whose keys keep their letter case.
    pub fn parse_json(bytes: &[u8]) -> Result<Self, Vec<Problem>> {
        let json = decode(bytes).map_err(|problem| vec![problem])?;
        let keys = serde_json::from_str(&json).map_err(|error| {
            let remedy = "JSON has no comments, no single quotes and no comma before a closing bracket";
            let problem = Problem::new(format!("the file is not valid JSON: {error}"), remedy);
            let line = error.line() as u64;
            let span = span_at(&json, line, |text| text.floor_char_boundary(error.column().saturating_sub(1)));
            vec![Problem { span, ..problem.at_line(line) }]
        })?;
        // JSON is also YAML, whose parser knows the places and sees a key that is given twice.
        let Document { locations, duplicates, .. } =
            Document::parse(&json, "the file", KeyCase::Kept).unwrap_or_default();
        if duplicates.is_empty() { Ok(Self { keys, locations }) } else { Err(duplicates) }
    }

    /// Gives each problem that names a key the place of that key, and sorts them by line.
    pub fn locate(&self, problems: Vec<Problem>) -> Vec<Problem> {
        self.locations.locate(problems)
    }
}

impl LoopFile {
    /// Reads a file whose name, less its ending, is `stem`. Problems come in the order of their lines.
    pub fn parse(bytes: &[u8], stem: &str) -> Result<Self, Vec<Problem>> {
        let Parts { yaml, body, body_line, body_span, .. } = Parts::split(bytes).map_err(|problem| vec![problem])?;
        let document = Document::parse(&yaml, FRONT_MATTER, KeyCase::Folded).map_err(|problem| vec![problem])?;
        let Document { keys, mut locations, duplicates: mut problems } = document;
        let mut keys = into_mapping(keys).map_err(|problem| vec![problem.at_line(2)])?;
        problems.extend(yaml::misread_values(&yaml));

        keys.entry("name").or_insert_with(|| stem.into());
        if keys.insert("instructions".into(), body.into()).is_some() {
            let remedy = "move the text below the second `---`";
            problems.push(Problem::new("in a file, the body is the instructions", remedy).at_key("instructions"));
        }
        locations.add("instructions".into(), body_line, None, body_span);

        match Definition::from_json(keys.into()) {
            Ok(definition) if problems.is_empty() => Ok(Self { definition, locations }),
            read => Err(locations.locate(problems.into_iter().chain(read.err().into_iter().flatten()))),
        }
    }

    /// Gives a file's keys, whether or not they make a valid loop.
    pub fn keys(bytes: &[u8]) -> Result<Value, Vec<Problem>> {
        let Parts { yaml, body, .. } = Parts::split(bytes).map_err(|problem| vec![problem])?;
        let mut keys = into_mapping(KeysFile::parse(yaml.as_bytes())?.keys).map_err(|problem| vec![problem])?;
        keys.insert("instructions".into(), body.into());
        Ok(keys.into())
    }

    /// Gives each problem that names a key the place of that key, and sorts them by line.
    pub fn locate(&self, problems: Vec<Problem>) -> Vec<Problem> {
        self.locations.locate(problems)
    }
}

fn into_mapping(front_matter: Value) -> Result<Map<String, Value>, Problem> {
    match front_matter {
        Value::Object(keys) => Ok(keys),
        Value::Null => Ok(Map::new()),
        _ => Err(Problem::new("the front matter has no keys", "write `key: value` lines")),
    }
}

/// Gives the text of a loop file with these keys.
pub fn write_file(keys: &Value) -> Result<String, Problem> {
    let mut keys = keys.as_object().cloned().unwrap_or_default();
    let body = keys.shift_remove("instructions").unwrap_or_default();
    let yaml = write_keys(&keys.into())?;
    Ok(format!("{}\n", format!("---\n{yaml}---\n{}", body.as_str().unwrap_or_default().trim()).trim_end()))
}

/// Gives the keys as YAML.
pub fn write_keys(keys: &Value) -> Result<String, Problem> {
    serde_saphyr::to_string(keys)
        .map_err(|error| Problem::new(format!("the keys cannot be written as YAML: {error}"), "simplify them"))
}

/// Gives the keys of any Markdown file's front matter.
pub(crate) fn front_matter(bytes: &[u8]) -> Result<Value, Problem> {
    Ok(Document::parse(&Parts::split(bytes)?.yaml, FRONT_MATTER, KeyCase::Folded)?.keys)
}

fn decode(bytes: &[u8]) -> Result<String, Problem> {
    if bytes.len() as u64 > LARGEST_FILE {
        let remedy = "keep long material in the repository, and point the agent to it";
        return Err(Problem::new(format!("the file is over {}", show_size(LARGEST_FILE)), remedy));
    }
    text::decode(bytes)
}

/// The two parts of a Markdown file with front matter.
struct Parts {
    /// The front matter. All that precedes it is blanked out, so that its lines and offsets are those of the file.
    yaml: String,
    /// Where the front matter's keys are in the decoded text.
    yaml_range: Range<usize>,
    /// Where the line below the front matter begins.
    body_start: usize,
    /// The text below the front matter, trimmed.
    body: String,
    body_line: u64,
    /// The first line of the body, unless it is blank.
    body_span: Option<Span>,
}

impl Parts {
    fn split(bytes: &[u8]) -> Result<Self, Problem> {
        let text = decode(bytes)?;
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let offset_of = |index: usize| lines[..index].iter().map(|line| line.len()).sum::<usize>();
        let span_of = |index: usize| {
            let line = lines.get(index)?.trim_end();
            (!line.is_empty()).then(|| Span::new(offset_of(index), line.len()))
        };
        let opening = lines.iter().position(|line| !line.trim().is_empty()).unwrap_or(0);
        let at_opening = |problem: Problem| Problem { span: span_of(opening), ..problem.at_line(opening as u64 + 1) };
        if lines.get(opening).is_none_or(|line| line.trim() != "---") {
            let remedy = "start it with keys between two `---` lines; `rondo init` writes an example";
            return Err(at_opening(Problem::new("the file has no front matter", remedy)));
        }
        let Some(closing) = (opening + 1..lines.len()).find(|index| lines[*index].trim_end() == "---") else {
            return Err(at_opening(Problem::new("the front matter never ends", "put a `---` line after the last key")));
        };
        let start = offset_of(opening + 1);
        let mut yaml: String = text[..start].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect();
        yaml.push_str(&text[start..offset_of(closing)]);
        let body_start = offset_of(closing + 1);
        let body = text[body_start..].trim().to_owned();
        let yaml_range = start..offset_of(closing);
        Ok(Self { yaml, yaml_range, body_start, body, body_line: closing as u64 + 2, body_span: span_of(closing + 1) })
    }
}
