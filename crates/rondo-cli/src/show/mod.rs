//! What people see in the terminal. Results go to stdout; progress and errors go to stderr.

mod live;
mod result;

use std::{
    fmt::Display,
    io::{self, Write},
    path::Path,
};

use console::style;
use rondo_core::{problem::Problem, run::Spend, text, units::show_count};
use serde::Serialize;

pub(crate) use self::{live::Live, result::result};
use crate::loop_source::Invalid;

/// Unlike `println!`, this does not panic when the reader has gone.
pub(crate) fn out(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

pub(crate) fn err(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub(crate) fn json(value: &impl Serialize) {
    out(serde_json::to_string_pretty(value).expect("Rondo's own types have only text as keys"));
}

pub(crate) fn note(words: &str) {
    err(format_args!("{} {}", style("note:").yellow().bold().for_stderr(), text::plain(words)));
}

pub(crate) fn error(error: &anyhow::Error) {
    if let Some(Invalid { path, problems }) = error.downcast_ref() {
        problems.iter().for_each(|found| problem("error:", Some(path), found));
    } else if let Some(found) = error.downcast_ref() {
        problem("error:", None, found);
    } else {
        err(format_args!("{} {}", style("error:").red().bold().for_stderr(), text::plain(&format!("{error:#}"))));
    }
}

/// Starts with `file:line`, which editors and terminals can follow.
pub(crate) fn problem(label: &str, file: Option<&Path>, Problem { line, key, message, remedy, .. }: &Problem) {
    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
    let place = file.map(|file| format!("{}{line}: ", file.display())).unwrap_or_default();
    let key = key.as_ref().map(|key| format!("{key}: ")).unwrap_or_default();
    let label = style(label).red().bold().for_stderr();
    let fix = style("fix:").cyan().for_stderr();
    err(format_args!("{label} {}\n  {fix} {}", text::plain(&format!("{place}{key}{message}")), text::plain(remedy)));
}

/// A path as it can be pasted into a shell.
pub(crate) fn quoted(path: &Path) -> String {
    let path = text::plain(&path.to_string_lossy());
    shlex::try_quote(&path).map_or(path.clone(), Into::into)
}

fn spend(spend: &Spend) -> String {
    format!("{}, {} tokens", spend.cost(), show_count(spend.tokens))
}
