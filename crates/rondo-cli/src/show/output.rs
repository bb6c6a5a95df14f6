//! Writes results, notes and errors. Nothing here panics when the reader has gone, as `println!` would.

use std::{
    fmt::Display,
    io::{self, Write},
    path::Path,
};

use console::style;
use rondo_core::{problem::Problem, run::Spend, text, units::show_count};
use serde::Serialize;

use crate::invalid_file::InvalidFile;

/// Writes a line to stdout.
pub(crate) fn out(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

/// Writes a line to stderr.
pub(super) fn err(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub(crate) fn json(value: &impl Serialize) {
    out(serde_json::to_string_pretty(value).expect("Rondo's own types have only text as keys"));
}

pub(crate) fn note(words: &str) {
    err(format_args!("{} {}", style("note:").yellow().bold().for_stderr(), text::plain(words)));
}

/// Gives the next step after a result that is no error of the command, such as a refused fire.
pub(crate) fn fix(remedy: &str) {
    err(format_args!("{} {}", style("fix:").cyan().for_stderr(), text::plain(remedy)));
}

pub(crate) fn error(error: &anyhow::Error) {
    if let Some(invalid) = error.downcast_ref::<InvalidFile>() {
        err(invalid.render(console::colors_enabled_stderr()).trim_end());
    } else if let Some(found) = error.downcast_ref() {
        problem("error:", None, found);
    } else {
        err(format_args!("{} {}", style("error:").red().bold().for_stderr(), text::plain(&format!("{error:#}"))));
    }
}

/// Shows a problem whose file is not at hand. It starts with `file:line`, which editors and terminals can follow.
pub(crate) fn problem(label: &str, file: Option<&Path>, Problem { line, key, message, remedy, .. }: &Problem) {
    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
    let place = file.map(|file| format!("{}{line}: ", file.display())).unwrap_or_default();
    let key = key.as_ref().map(|key| format!("{key}: ")).unwrap_or_default();
    let label = style(label).red().bold().for_stderr();
    let fix = style("fix:").cyan().for_stderr();
    err(format_args!("{label} {}\n  {fix} {}", text::plain(&format!("{place}{key}{message}")), text::plain(remedy)));
}

/// Gives a path in a form that can be pasted into a shell.
pub(crate) fn quoted(path: &Path) -> String {
    let path = text::plain(&path.to_string_lossy());
    shlex::try_quote(&path).map_or(path.clone(), Into::into)
}

pub(super) fn describe_spend(spend: &Spend) -> String {
    format!("{}, {} tokens", spend.cost(), show_count(spend.tokens))
}
