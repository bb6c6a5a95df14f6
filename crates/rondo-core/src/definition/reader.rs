//! Reads JSON keys while collecting every problem, instead of stopping at the first.
//!
//! A problem is of one of two kinds. Either a value cannot be understood, which is always an error, or it breaks a rule
//! for input, such as a range or the form of a name. Stored keys met the rules of the release that saved them, so they
//! are not held to today's: a stored value that breaks a rule is kept as it is.

use std::{
    cell::{Cell, RefCell},
    str::FromStr,
};

use serde_json::Value;
use strum::VariantNames;

use crate::{
    problem::{Problem, suggest},
    text,
};

const MOST_ITEMS: usize = 100;
const LONGEST_TEXT: usize = 64 * 1024;
pub(super) const UNKNOWN_KEY: &str = "unknown key";

/// One value, with the path that leads to it. A method that cannot read the value records why and gives `None`.
#[derive(Clone)]
pub struct Field<'a> {
    pub value: &'a Value,
    pub path: String,
    shared: &'a Shared,
}

/// A mapping whose keys have been checked.
pub struct Table<'a>(Field<'a>);

/// Where keys come from, which decides whether the rules for input bind them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Input,
    Stored,
}

/// The state that all fields of one reading share.
struct Shared {
    origin: Origin,
    errors: RefCell<Vec<Problem>>,
    broken_rules: RefCell<Vec<Problem>>,
    compiled_bytes: Cell<usize>,
}

/// The result of a reading in which every value was understood.
pub(super) struct Understood<T> {
    pub(super) value: T,
    /// The rules for input that stored keys break. For input these are errors, so the list is empty.
    pub(super) broken_rules: Vec<Problem>,
}

pub(super) fn child_path(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.to_owned() } else { format!("{parent}.{key}") }
}

/// Gives what `reading` makes of a user's input, or every problem that it found.
pub fn read<T>(value: &Value, reading: impl FnOnce(&Field<'_>) -> T) -> Result<T, Vec<Problem>> {
    Ok(read_from(Origin::Input, value, reading)?.value)
}

pub(super) fn read_from<T>(
    origin: Origin,
    value: &Value,
    reading: impl FnOnce(&Field<'_>) -> T,
) -> Result<Understood<T>, Vec<Problem>> {
    match read_all(origin, value, reading) {
        (understood, errors) if errors.is_empty() => Ok(understood),
        (_, errors) => Err(errors),
    }
}

/// Gives as much as could be understood, and an error for each value that could not.
pub(super) fn read_all<T>(
    origin: Origin,
    value: &Value,
    reading: impl FnOnce(&Field<'_>) -> T,
) -> (Understood<T>, Vec<Problem>) {
    let shared =
        Shared { origin, errors: RefCell::default(), broken_rules: RefCell::default(), compiled_bytes: Cell::new(0) };
    let value = reading(&Field { value, path: String::new(), shared: &shared });
    (Understood { value, broken_rules: shared.broken_rules.into_inner() }, shared.errors.into_inner())
}

impl<'a> Field<'a> {
    /// Records an error, wherever the keys come from.
    pub fn reject(&self, message: impl Into<String>, remedy: impl Into<String>) {
        self.report(Problem::new(message, remedy));
    }

    /// Records that the value breaks a rule for input, which is no error in stored keys.
    pub(super) fn reject_input(&self, message: impl Into<String>, remedy: impl Into<String>) {
        self.report_broken_rule(Problem::new(message, remedy));
    }

    pub(super) fn is_stored(&self) -> bool {
        self.shared.origin == Origin::Stored
    }

    /// The memory that the regular expressions read so far take.
    pub(super) fn compiled_bytes(&self) -> &Cell<usize> {
        &self.shared.compiled_bytes
    }

    pub(super) fn report(&self, problem: Problem) {
        self.shared.errors.borrow_mut().push(self.at_own_key(problem));
    }

    fn report_broken_rule(&self, problem: Problem) {
        let list = if self.is_stored() { &self.shared.broken_rules } else { &self.shared.errors };
        list.borrow_mut().push(self.at_own_key(problem));
    }

    fn at_own_key(&self, problem: Problem) -> Problem {
        let problem = Problem { message: text::one_line(&problem.message, 300), ..problem };
        let key = text::one_line(&self.path, 200);
        if key.is_empty() { problem } else { problem.at_key(key) }
    }

    /// Records the verdict of a rule for input. Gives `None` if the value must not be read any further.
    pub(super) fn enforce<T>(&self, verdict: Result<T, Problem>) -> Option<()> {
        let Err(problem) = verdict else { return Some(()) };
        self.report_broken_rule(problem);
        self.is_stored().then_some(())
    }

    /// Parses the value's trimmed text. A number or boolean counts as text, because YAML reads `command: true` as one.
    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T, Problem>) -> Option<T> {
        let parsed = match self.value {
            Value::String(text) => {
                self.enforce(check_text(text))?;
                parse(text.trim())
            }
            Value::Number(_) | Value::Bool(_) => parse(&self.value.to_string()),
            Value::Null => Err(empty()),
            Value::Array(_) => {
                Err(Problem::new("it is a list, not one value", "give one, in quotes if it starts with `[`"))
            }
            Value::Object(_) => Err(Problem::new(
                "it has keys, but should be text",
                "write it as one line, in quotes if it holds `: ` or `{`",
            )),
        };
        parsed.map_err(|problem| self.report(problem)).ok()
    }

    /// Parses with `checked`, which also applies rules for input. A stored value that it refuses is kept if
    /// `unchecked`, which applies none, understands it.
    pub(super) fn parse_or_keep<T>(
        &self,
        checked: impl FnOnce(&str) -> Result<T, Problem>,
        unchecked: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        self.parse(|text| {
            checked(text).or_else(|problem| {
                let kept = if self.is_stored() { unchecked(text) } else { None };
                let Some(kept) = kept else { return Err(problem) };
                self.report_broken_rule(problem);
                Ok(kept)
            })
        })
    }

    pub fn text(&self) -> Option<String> {
        self.parse(|text| Ok(text.to_owned()))
    }

    /// Reads text, such as a name, for which input must pass `rule`.
    pub(super) fn checked_text(&self, rule: impl FnOnce(&str) -> Result<String, Problem>) -> Option<String> {
        self.parse_or_keep(rule, |text| Some(text.to_owned()))
    }

    pub fn flag(&self) -> Option<bool> {
        self.parse(|text| match text.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(Problem::new(format!("`{text}` is neither true nor false"), "write true or false")),
        })
    }

    /// Reads one of an enum's words, in any letter case and with `-` or a space for `_`.
    pub fn word<T: FromStr + VariantNames>(&self) -> Option<T> {
        self.parse(|text| {
            let word = text.to_lowercase().replace(['-', ' '], "_");
            word.parse().map_err(|_| Problem::new(format!("`{text}` is not known here"), suggest(&word, T::VARIANTS)))
        })
    }

    /// Gives the items of a list. A lone value counts as a list of one.
    pub fn list(&self) -> Vec<Self> {
        let Value::Array(items) = self.value else { return vec![self.clone()] };
        if items.len() > MOST_ITEMS {
            self.reject_input(format!("it has {} items", items.len()), format!("give at most {MOST_ITEMS}"));
            if !self.is_stored() {
                return Vec::new();
            }
        }
        let field = |(index, value)| Self { value, path: format!("{}[{index}]", self.path), shared: self.shared };
        items.iter().enumerate().map(field).collect()
    }

    /// Gives the entries of a mapping whose keys the user chooses.
    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        let unfit =
            || Problem::new(format!("it should be a mapping of up to {MOST_ITEMS} keys"), "write `key: value` pairs");
        let Some(map) = self.value.as_object() else {
            self.report(unfit());
            return Vec::new();
        };
        if map.len() > MOST_ITEMS {
            self.report_broken_rule(unfit());
            if !self.is_stored() {
                return Vec::new();
            }
        }
        map.iter().map(|(key, value)| (key.as_str(), self.child(key, value))).collect()
    }

    /// Reads a mapping, in which input may have only the `known` keys.
    pub fn table(&self, known: &[&str]) -> Table<'a> {
        if !self.value.is_object() {
            let remedy = format!("write `key: value` pairs, with keys from {}", known.join(", "));
            self.reject("it should be a mapping", remedy);
            return Table(self.clone());
        }
        for (key, field) in self.entries().into_iter().filter(|(key, _)| !known.contains(key)) {
            let remedy = match key.split_once(':') {
                Some((before, _)) if known.contains(&before) => "put a space after the colon".to_owned(),
                _ if key.starts_with(|c: char| c.is_ascii_digit()) => "write numbers with no comma".to_owned(),
                _ => suggest(key, known),
            };
            field.reject_input(UNKNOWN_KEY, remedy);
        }
        Table(self.clone())
    }

    /// Gives a field at the same path, for a value that has been derived from this one's.
    pub fn holding<'b>(&self, value: &'b Value) -> Field<'b>
    where
        'a: 'b,
    {
        Field { value, path: self.path.clone(), shared: self.shared }
    }

    fn child(&self, key: &str, value: &'a Value) -> Self {
        Self { value, path: child_path(&self.path, key), shared: self.shared }
    }
}

fn empty() -> Problem {
    Problem::new("it is empty", "fill it in or remove it")
}

fn check_text(text: &str) -> Result<(), Problem> {
    if text.trim().is_empty() {
        Err(empty())
    } else if text.len() > LONGEST_TEXT {
        Err(Problem::new("it is over 64 KiB", "shorten it"))
    } else if text.contains('\0') {
        Err(Problem::new("it holds a NUL character", "remove that"))
    } else {
        Ok(())
    }
}

impl<'a> Table<'a> {
    /// Gives the field of a key. A key with no value counts as absent.
    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        let value = self.0.value.as_object()?.get(key)?;
        (!value.is_null()).then(|| self.0.child(key, value))
    }

    pub fn reject(&self, key: &str, message: impl Into<String>, remedy: impl Into<String>) {
        self.0.child(key, &Value::Null).reject(message, remedy);
    }

    pub(super) fn reject_input(&self, key: &str, message: impl Into<String>, remedy: impl Into<String>) {
        self.0.child(key, &Value::Null).reject_input(message, remedy);
    }

    pub(super) fn is_stored(&self) -> bool {
        self.0.is_stored()
    }

    /// Gives the field of a key that the table must have, if the table is there at all.
    pub fn require(&self, key: &str) -> Option<Field<'a>> {
        let field = self.get(key);
        if field.is_none() && self.0.value.is_object() {
            match self.0.value.get(key) {
                Some(_) => self.reject(key, "it is empty", "give it a value"),
                None => self.reject(key, "it is missing", "add it"),
            }
        }
        field
    }

    /// Reads a nested mapping. One that is absent reads as a table with no keys.
    pub fn table(&self, key: &str, known: &[&str]) -> Table<'a> {
        self.get(key).map_or_else(|| Table(self.0.child(key, &Value::Null)), |field| field.table(known))
    }

    pub fn parse<T>(&self, key: &str, parse: impl FnOnce(&str) -> Result<T, Problem>) -> Option<T> {
        self.get(key)?.parse(parse)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key)?.text()
    }

    pub(super) fn checked_text(&self, key: &str, rule: impl FnOnce(&str) -> Result<String, Problem>) -> Option<String> {
        self.get(key)?.checked_text(rule)
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.flag()
    }

    pub fn word<T: FromStr + VariantNames>(&self, key: &str) -> Option<T> {
        self.get(key)?.word()
    }

    pub fn list<T>(&self, key: &str, read: impl FnMut(&Field<'a>) -> Option<T>) -> Vec<T> {
        self.get(key).map(|field| field.list()).unwrap_or_default().iter().filter_map(read).collect()
    }

    /// Reads each entry of a nested mapping whose keys the user chooses.
    pub(super) fn entries<T>(&self, key: &str, mut read: impl FnMut(&str, &Field<'a>) -> Option<T>) -> Vec<T> {
        let entries = self.get(key).map(|field| field.entries()).unwrap_or_default();
        entries.iter().filter_map(|(name, field)| read(name, field)).collect()
    }
}
