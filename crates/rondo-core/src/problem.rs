//! What is wrong with something that a user gave, and what to do about it.

use std::{fmt, ops::Range};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A cause and its remedy. The key and line are set when the cause lies in a definition.
#[derive(Clone, Debug, Eq, Serialize, Deserialize, thiserror::Error, JsonSchema)]
pub struct Problem {
    pub line: Option<u64>,
    pub key: Option<String>,
    pub message: String,
    pub remedy: String,
    /// The key or value at fault, if the problem was found in a file.
    #[serde(skip)]
    pub span: Option<Span>,
}

/// A range of bytes in a file's decoded text, which is UTF-8 with LF line ends and no byte-order mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    // These are narrow because a `Problem` is the error of most results, and no such file comes near 4 GiB.
    offset: u32,
    length: u32,
}

impl Span {
    pub fn new(offset: usize, length: usize) -> Self {
        let narrow = |number: usize| u32::try_from(number).unwrap_or(u32::MAX);
        Self { offset: narrow(offset), length: narrow(length) }
    }

    pub fn range(self) -> Range<usize> {
        self.offset as usize..self.offset.saturating_add(self.length) as usize
    }
}

impl Problem {
    pub fn new(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { line: None, key: None, message: message.into(), remedy: remedy.into(), span: None }
    }

    pub fn at_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    pub fn at_line(self, line: u64) -> Self {
        Self { line: Some(line), ..self }
    }
}

/// Ignores the span, so that a problem still equals itself after it has been stored or sent as JSON.
impl PartialEq for Problem {
    fn eq(&self, other: &Self) -> bool {
        let Self { line, key, message, remedy, span: _ } = self;
        (line, key, message, remedy) == (&other.line, &other.key, &other.message, &other.remedy)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(key) = &self.key {
            write!(f, "{key}: ")?;
        }
        write!(f, "{}; {}", self.message, self.remedy)
    }
}

/// Gives a remedy for a misspelt word: the nearest known one, or all of them when none is near.
pub fn suggest(word: &str, known: &[&str]) -> String {
    match nearest(word, known) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("use one of {}", known.join(", ")),
    }
}

/// Finds the known word that `word` is most likely a slip for, if any is really near.
pub fn nearest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let word = fold(word);
    let near = known.iter().filter_map(|candidate| Some((count_slips(&word, &fold(candidate))?, *candidate)));
    near.min_by_key(|(slips, _)| *slips).map(|(_, candidate)| candidate)
}

/// Drops the differences that are no slips: letter case, and what separates the parts of a word.
fn fold(word: &str) -> String {
    word.to_lowercase().replace(['_', '-', ' '], "")
}

/// Counts the letters that are added, dropped, changed or swapped between two words, unless there are too many for
/// words of that length. A plural counts as one slip.
fn count_slips(word: &str, candidate: &str) -> Option<usize> {
    if is_plural_of(word, candidate) || is_plural_of(candidate, word) {
        return Some(1);
    }
    let word_length = word.chars().count();
    let candidate_length = candidate.chars().count();
    let allowed = match word_length.max(candidate_length) {
        0..=2 => 0,
        3..=5 => 1,
        6..=11 => 2,
        _ => 3,
    };
    // The lengths are compared first, since the word may be a whole file long.
    if word_length.abs_diff(candidate_length) > allowed {
        return None;
    }
    Some(strsim::osa_distance(word, candidate)).filter(|slips| *slips <= allowed)
}

fn is_plural_of(plural: &str, singular: &str) -> bool {
    let has_ending = plural.strip_prefix(singular).is_some_and(|ending| ["s", "es"].contains(&ending));
    has_ending || plural.strip_suffix("ies").is_some_and(|stem| singular.strip_suffix('y') == Some(stem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rustfmt::skip]
    const KNOWN: [&str; 14] = [
        "checks", "triggers", "skill", "skills", "template", "evidence", "environment", "only_if", "registries", "in",
        "isPullRequest", "labeled", "unlabeled", "time",
    ];

    #[test]
    fn a_slip_of_the_hand_suggests_the_word_that_was_meant() {
        let slips = [
            ("chekcs", "checks"),
            ("trigger", "triggers"),
            ("TRIGERS", "triggers"),
            ("Skills", "skills"),
            ("only-if", "only_if"),
            ("onlyIf", "only_if"),
            ("is_pull_request", "isPullRequest"),
            ("registry", "registries"),
            ("enviroments", "environment"),
            ("labelled", "labeled"),
            ("tiem", "time"),
        ];
        for (slip, meant) in slips {
            assert_eq!(suggest(slip, &KNOWN), format!("did you mean `{meant}`?"));
        }
    }

    #[test]
    fn another_word_suggests_nothing() {
        for word in ["schedule", "timeout", "env", "is", "tasks", "temperature", "", &"checks".repeat(100_000)] {
            assert_eq!(nearest(word, &KNOWN), None, "{word}");
        }
        assert_eq!(suggest("cron", &["run", "day"]), "use one of run, day");
    }

    #[test]
    fn a_span_changes_neither_the_json_nor_equality() {
        let problem = Problem::new("it is wrong", "mend it").at_line(2);
        let marked = Problem { span: Some(Span::new(4, 5)), ..problem.clone() };
        assert_eq!(marked, problem);
        let expected = serde_json::json!({"line": 2, "key": null, "message": "it is wrong", "remedy": "mend it"});
        assert_eq!(serde_json::json!(marked), expected);
        assert!(schemars::schema_for!(Problem).pointer("/properties/span").is_none());
    }
}
