//! Text with `{{ event.a.b }}` and `{{ inputs.NAME }}` in it. What is filled in is never read as a template again.

use std::{collections::BTreeMap, str::FromStr};

use serde_json::Value;

use crate::{
    problem::Problem,
    text::{self, is_word},
};

/// The inputs of a run, by name.
pub type Inputs = BTreeMap<String, String>;

/// The key under which the ids of accounts are added to a payload.
pub(crate) const ACCOUNTS: &str = "$accounts";

/// The number of placeholders that a template may have. Each one costs a walk through the payload.
const MOST_PLACEHOLDERS: usize = 50;

#[derive(Clone, Debug, Default)]
pub struct Template(Vec<Segment>);

#[derive(Clone, Debug)]
enum Segment {
    Text(String),
    Event(EventPath),
    Input(String),
}

/// A path into a payload, written as `event.` and dotted steps. A number indexes a list, and `*` stands for every item
/// of one.
#[derive(Clone, Debug)]
pub struct EventPath(Vec<String>);

impl Template {
    /// Fills in the placeholders, passing each value through `each`. What the payload lacks becomes empty text.
    pub fn fill(&self, event: &Value, inputs: &Inputs, each: impl Fn(&str) -> String) -> String {
        let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let fill = |segment: &Segment| match segment {
            Segment::Text(text) => text.clone(),
            Segment::Event(path) => each(&path.find(event).into_iter().map(as_text).collect::<Vec<_>>().join(", ")),
            Segment::Input(name) => each(inputs.get(name).map_or("", String::as_str)),
        };
        self.0.iter().map(fill).collect()
    }

    /// Gives the path, if the template is one placeholder for a path and nothing else.
    pub fn only_path(&self) -> Option<&EventPath> {
        match &self.0[..] {
            [Segment::Event(path)] => Some(path),
            _ => None,
        }
    }

    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|segment| if let Segment::Input(name) = segment { Some(name.as_str()) } else { None })
    }
}

impl FromStr for Template {
    type Err = Problem;

    fn from_str(template: &str) -> Result<Self, Problem> {
        let invalid =
            || Problem::new(format!("`{template}` is not a template"), "write it like deploy-{{ event.branch }}");
        if template.matches("{{").count() > MOST_PLACEHOLDERS {
            let remedy = "the agent is shown the whole payload in any case";
            return Err(Problem::new(format!("it has over {MOST_PLACEHOLDERS} placeholders"), remedy));
        }
        let mut pieces = template.split("{{");
        let mut segments = vec![Segment::Text(pieces.next().unwrap_or_default().to_owned())];
        for piece in pieces {
            let (name, rest) = piece.split_once("}}").ok_or_else(invalid)?;
            segments.push(match name.trim().strip_prefix("inputs.") {
                Some(input) => Segment::Input(input.to_owned()),
                None => Segment::Event(name.trim().parse().map_err(|_| invalid())?),
            });
            segments.push(Segment::Text(rest.to_owned()));
        }
        segments.retain(|segment| !matches!(segment, Segment::Text(text) if text.is_empty()));
        Ok(Self(segments))
    }
}

impl EventPath {
    /// Whether the path has a `*`, and so can find several values.
    pub fn fans_out(&self) -> bool {
        self.0.iter().any(|step| step == "*")
    }

    /// Gives the values at the path. A null counts as absent.
    pub fn find<'a>(&self, event: &'a Value) -> Vec<&'a Value> {
        let mut found = vec![event];
        for step in &self.0 {
            let below = |value: &'a Value| match value {
                Value::Array(items) if step == "*" => items.iter().collect(),
                Value::Array(items) => Vec::from_iter(step.parse().ok().and_then(|index: usize| items.get(index))),
                other => Vec::from_iter(other.get(step)),
            };
            found = found.into_iter().flat_map(below).collect();
        }
        found.retain(|value| !value.is_null());
        found
    }
}

impl FromStr for EventPath {
    type Err = Problem;

    fn from_str(path: &str) -> Result<Self, Problem> {
        if let Some(account) = path.strip_prefix("accounts.") {
            return Ok(Self(vec![ACCOUNTS.into(), account.into()]));
        }
        let steps: Vec<String> =
            path.strip_prefix("event.").unwrap_or_default().split('.').map(str::to_owned).collect();
        let is_step = |step: &String| step == "*" || is_word(step.trim_start_matches(['_', '$', '@']), "_-/:");
        let invalid = || {
            Problem::new(
                format!("`{}` is not a path", text::one_line(path, 100)),
                "write it like event.issue.labels.*.name",
            )
        };
        steps.iter().all(is_step).then_some(Self(steps)).ok_or_else(invalid)
    }
}
