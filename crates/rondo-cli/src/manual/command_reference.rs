//! Generates the reference of commands from the argument parser's definition.

use clap::{Arg, Command, CommandFactory};
use rondo_testkit::manual::{GENERATED, assert_current, table_cell};

use crate::{
    Cli,
    help::{GROUPS, examples},
};

const INTRODUCTION: &str = "\
This page lists every command and flag. `rondo COMMAND --help` prints the same. [How commands behave](command-conventions.md)
explains exit codes, variables, and how a command finds its server.";

/// Lists the commands below `parent` at any depth, each with the words that run it.
pub(crate) fn visible_commands<'a>(line: &str, parent: &'a Command) -> Vec<(String, &'a Command)> {
    let visible = parent.get_subcommands().filter(|command| !command.is_hide_set() && command.get_name() != "help");
    let with_descendants = |command: &'a Command| {
        let line = format!("{line} {}", command.get_name());
        [vec![(line.clone(), command)], visible_commands(&line, command)].concat()
    };
    visible.flat_map(with_descendants).collect()
}

fn page() -> String {
    let mut program = Cli::command();
    program.build();
    let commands = visible_commands("rondo", &program);
    let shared_flags = table(program.get_arguments().filter(|argument| argument.is_global_set()));
    let mut parts = vec![GENERATED.to_owned(), "# Commands".into(), INTRODUCTION.into(), contents()];
    parts.extend(["Every command also takes these flags:".into(), shared_flags]);
    for group in &GROUPS {
        parts.push(format!("## {}", group.task));
        for name in group.commands {
            let family = commands.iter().filter(|(line, _)| line.split(' ').nth(1) == Some(name));
            parts.extend(family.flat_map(|(line, command)| section(line, command)));
        }
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n") + "\n"
}

fn contents() -> String {
    let rows = GROUPS.iter().map(|group| {
        let links: Vec<String> = group.commands.iter().map(|name| format!("[`{name}`](#rondo-{name})")).collect();
        format!("\n| {} | {} |", group.task, links.join(", "))
    });
    format!("| Task | Commands |\n|---|---|{}", rows.collect::<String>())
}

fn section(line: &str, command: &Command) -> Vec<String> {
    let level = "#".repeat(line.split(' ').count() + 1);
    let remarks = command.get_after_help().map(|remarks| format!(" {remarks}")).unwrap_or_default();
    let mut parts = vec![format!("{level} {line}"), format!("{}.{remarks}", command.get_about().unwrap())];
    if !command.has_subcommands() {
        parts.push(format!("```sh\n{}\n```", examples(line).collect::<Vec<_>>().join("\n")));
        let is_own = |argument: &&Arg| !argument.is_global_set() && argument.get_id() != "help";
        parts.push(table(command.get_arguments().filter(is_own)));
    }
    parts
}

fn table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let mut arguments: Vec<&Arg> = arguments.filter(|argument| !argument.is_hide_set()).collect();
    arguments.sort_by_key(|argument| !argument.is_positional());
    let rows: String = arguments.into_iter().map(row).collect();
    if rows.is_empty() { rows } else { format!("| Argument | Meaning |\n|---|---|{rows}") }
}

fn row(argument: &Arg) -> String {
    let short = argument.get_short().map(|letter| format!("`-{letter}`, ")).unwrap_or_default();
    let mut meaning = argument.get_help().unwrap().to_string();
    if argument.get_action().takes_values() {
        let values: Vec<String> = argument.get_possible_values().iter().map(|it| it.get_name().into()).collect();
        if !values.is_empty() {
            meaning += &format!(" [one of: {}]", values.join(", "));
        }
        meaning.extend(argument.get_default_values().iter().map(|value| format!(" [default: {}]", value.display())));
    }
    meaning.extend(argument.get_env().map(|name| format!(" [variable: `{}`]", name.display())));
    format!("\n| {short}`{}` | {} |", table_cell(&argument.to_string()), table_cell(&meaning))
}

#[test]
fn the_generated_reference_of_commands_is_current() {
    assert_current("docs/reference/commands.md", &page());
}
