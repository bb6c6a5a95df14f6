//! What came of `rondo try`, for a person: what failed, its likely cause, and what to do next.

use std::path::Path;

use console::style;
use rondo_core::{
    definition::{Definition, TriggerKind},
    text::one_line,
};
use rondo_runner::Tried;

use super::{
    output::{out, quoted},
    run_result::last_lines,
};

const OUTPUT_LINES: usize = 25;

pub(crate) fn trial_result(tried: &Tried, definition: &Definition, file: &Path) {
    for check in tried.checks.iter().filter(|check| !check.passed && !check.output.is_empty()) {
        let printed = style(last_lines(&check.output, OUTPUT_LINES)).dim();
        out(format_args!("\n`{}` printed:\n{printed}", one_line(&check.command, 200)));
    }
    out("");
    tried.equipment.iter().for_each(|used| out(format_args!("  {} {}: {}", used.kind, used.name, used.source)));
    for check in &tried.checks {
        let line = one_line(&check.command, 200);
        match check.passed {
            true => out(format_args!("{} {line}", style("✓").green().bold())),
            false => out(format_args!("{} {line} exited with {}", style("✗").red().bold(), check.exit_code)),
        }
    }
    if let Some(failure) = &tried.failure {
        out(format_args!("{} {}", style("✗").red().bold(), failure.replace('\n', "\n    ")));
    }
    tried.notes.iter().for_each(|note| out(format_args!("{} {note}", style("note:").yellow().bold())));
    for advice in &tried.advice {
        out(format_args!("\nA likely cause: {}. Add to the loop:\n", advice.cause));
        out(style(format!("  {}", advice.lines.replace('\n', "\n  "))).bold());
    }
    let file = quoted(file);
    // A loop that waits for events has nothing to work on until a server brings it one.
    let waits_for_events = definition.triggers.iter().any(|trigger| matches!(trigger.kind, TriggerKind::Events { .. }));
    let next = if waits_for_events { "apply" } else { "run" };
    match (tried.passed, tried.checks.is_empty()) {
        (true, true) => out("\nThe setup works, but the loop has no `checks`, so no run can be verified."),
        (true, false) => out(format_args!("\nThe loop works on HEAD. Next:  rondo {next} {file}")),
        (false, _) => out(format_args!(
            "\nThis fails before any agent has changed a thing. Look around with:  rondo shell {file}"
        )),
    }
}
