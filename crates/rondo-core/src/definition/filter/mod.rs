//! The `when` key: the conditions that an event's payload must all meet.

mod helpers;
mod operators;
mod regexes;
#[cfg(test)]
mod tests;

use serde_json::Value;

use self::operators::{Found, Test};
use crate::{
    definition::reader::Field,
    problem::{Problem, nearest, suggest},
    text::{self, template::EventPath},
};

#[derive(Clone, Debug, Default)]
pub struct Filter(Vec<Condition>);

#[derive(Clone, Debug)]
struct Condition {
    /// The key as it was written, for saying why an event did not pass.
    key: String,
    /// The value as it was written, for the same purpose.
    written: String,
    /// The part of the payload that is tested. If there is none, `key` names a helper.
    path: Option<EventPath>,
    tests: Vec<Test>,
}

impl Filter {
    /// Reads a filter over an event's payload.
    pub(crate) fn read(field: &Field<'_>) -> Self {
        Self::read_with(field, |key| match key.parse::<EventPath>() {
            _ if helpers::NAMES.contains(&key) => Ok(None),
            Ok(path) => Ok(Some(path)),
            Err(problem) if nearest(key, &helpers::NAMES).is_some() => {
                Err(Problem { remedy: suggest(key, &helpers::NAMES), ..problem })
            }
            Err(problem) => Err(problem),
        })
    }

    /// Reads a filter whose keys are `inputs.NAME`. The inputs take the place of its payload.
    pub(crate) fn read_over_inputs(field: &Field<'_>) -> Self {
        Self::read_with(field, |key| {
            let path = key.strip_prefix("inputs.").and_then(|name| format!("event.{name}").parse().ok());
            path.map(Some).ok_or_else(|| Problem::new(format!("`{key}` is not an input"), "write it like inputs.size"))
        })
    }

    fn read_with(field: &Field<'_>, parse_key: impl Fn(&str) -> Result<Option<EventPath>, Problem>) -> Self {
        let condition = |(key, field): (&str, Field<'_>)| {
            let path = parse_key(key).map_err(|problem| field.report(problem)).ok()?;
            let written = text::one_line(&field.value.to_string(), 200);
            Some(Condition { key: key.to_owned(), written, path, tests: operators::read_tests(&field, 1) })
        };
        Self(field.entries().into_iter().filter_map(condition).collect())
    }

    /// Describes the first condition that the payload fails, if it fails any.
    pub fn miss(&self, event: &Value) -> Option<String> {
        self.0.iter().find_map(|Condition { key, written, path, tests }| {
            let computed = if path.is_none() { helpers::values(key, event) } else { Vec::new() };
            let values = path.as_ref().map_or_else(|| computed.iter().collect(), |path| path.find(event));
            let found = Found { values: &values, is_list: path.as_ref().is_none_or(EventPath::fans_out) };
            if operators::all(tests, event)(found) {
                return None;
            }
            let shown: Vec<String> =
                values.iter().take(5).map(|value| text::one_line(&value.to_string(), 80)).collect();
            let shown = if shown.is_empty() { "missing".to_owned() } else { shown.join(", ") };
            Some(format!("{key} is {shown}, and `when` wants {written}"))
        })
    }
}
