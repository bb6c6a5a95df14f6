//! Compiles the regular expressions of a loop's filters, within one limit on their size.

use std::{borrow::Cow, sync::LazyLock};

use regex::Captures;
use regex_automata::meta::Regex;

use crate::{definition::reader::Field, problem::Problem};

/// The most memory that all of a loop's compiled expressions may take. It keeps the time for matching in step with the
/// length of the text.
const REGEX_BYTES: usize = 4 << 20;

pub(super) fn compile(field: &Field<'_>, pattern: &str) -> Result<Regex, Problem> {
    let taken = field.compiled_bytes();
    let room = (!field.is_stored()).then(|| REGEX_BYTES.saturating_sub(taken.get()));
    let built = Regex::builder().configure(Regex::config().nfa_size_limit(room)).build(&as_in_re2(pattern));
    if let Some(error) = built.as_ref().err().and_then(|error| error.syntax_error()) {
        let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
        let remedy = "use RE2's syntax, with no look-around";
        return Err(Problem::new(format!("it is not a regular expression: {cause}"), remedy));
    }
    // An expression that is too large uses up all the room, so that no later one is worked on for as long.
    taken.update(|taken| taken + built.as_ref().map_or(REGEX_BYTES, Regex::memory_usage));
    built.ok().filter(|_| field.is_stored() || taken.get() <= REGEX_BYTES).ok_or_else(|| {
        Problem::new("the loop's regular expressions pass their size limit of 4 MiB", "use fewer, or smaller repeats")
    })
}

/// Translates from RE2's syntax, which quotes with `\Q` and has ASCII classes. Those also keep `\w{40}` small.
fn as_in_re2(pattern: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<regex::Regex> =
        LazyLock::new(|| regex::Regex::new(r"(?s)\\Q(.*?)(?:\\E|$)|\\.").expect("the pattern is well formed"));
    ESCAPE.replace_all(pattern, |escape: &Captures<'_>| match (&escape[0], escape.get(1)) {
        (_, Some(quoted)) => regex::escape(quoted.as_str()),
        (r"\w", _) => "[[:word:]]".into(),
        (r"\W", _) => "[[:^word:]]".into(),
        (r"\d", _) => "[0-9]".into(),
        (r"\D", _) => "[^0-9]".into(),
        (other, _) => other.into(),
    })
}
