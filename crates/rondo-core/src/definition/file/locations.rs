//! Where in a file each key and value is written.

use std::collections::HashMap;

use crate::{
    definition::reader::UNKNOWN_KEY,
    problem::{Problem, Span},
};

/// The location of each key and each item of a list, by its path, like `triggers[0].cron`.
#[derive(Debug, Default)]
pub(super) struct Locations(HashMap<String, Location>);

#[derive(Debug)]
struct Location {
    line: u64,
    /// The key itself. An item of a list has none.
    key: Option<Span>,
    /// The value, if it is worth marking instead of the key.
    value: Option<Span>,
}

impl Locations {
    /// Records where a path is written, unless that is known already.
    pub(super) fn add(&mut self, path: String, line: u64, key: Option<Span>, value: Option<Span>) {
        self.0.entry(path).or_insert(Location { line, key, value });
    }

    /// Gives each problem that has no line the place of its key, and sorts them by line.
    pub(super) fn locate(&self, problems: impl IntoIterator<Item = Problem>) -> Vec<Problem> {
        let mut located: Vec<Problem> = problems.into_iter().map(|problem| self.locate_one(problem)).collect();
        located.sort_by_key(|problem| problem.line);
        located
    }

    fn locate_one(&self, problem: Problem) -> Problem {
        if problem.line.is_some() {
            return problem;
        }
        // A missing key is shown at the nearest key that encloses it.
        let mut paths = std::iter::successors(problem.key.as_deref(), |key| Some(&key[..key.rfind(['.', '['])?]));
        let Some((path, location)) = paths.find_map(|path| self.0.get_key_value(path)) else {
            return problem.at_line(1);
        };
        let blames_value = problem.key.as_ref() == Some(path) && problem.message != UNKNOWN_KEY;
        let span = if blames_value { location.value.or(location.key) } else { location.key.or(location.value) };
        Problem { span, ..problem.at_line(location.line) }
    }
}

/// Gives the span of one character in the line with this number. `find` gives the character's offset in that line.
pub(super) fn span_at(text: &str, line: u64, find: impl FnOnce(&str) -> usize) -> Option<Span> {
    let mut lines = text.split('\n');
    let earlier_lines = usize::try_from(line.checked_sub(1)?).ok()?;
    let start: usize = lines.by_ref().take(earlier_lines).map(|line| line.len() + 1).sum();
    let line = lines.next()?;
    let offset = find(line);
    let length = line.get(offset..)?.chars().next().map_or(0, char::len_utf8);
    Some(Span::new(start + offset, length))
}
