use clap::{Command, CommandFactory};

use super::{EXAMPLES, GROUPS, examples};
use crate::{
    Cli,
    manual::{command_lines::refusals, command_reference::visible_commands},
};

#[test]
fn every_command_is_in_one_group_and_fits_on_its_line() {
    let program = Cli::command();
    let visible = || program.get_subcommands().filter(|command| !command.is_hide_set());
    let mut commands: Vec<&str> = visible().map(Command::get_name).collect();
    let mut grouped: Vec<&str> = GROUPS.iter().flat_map(|group| group.commands).copied().collect();
    commands.sort_unstable();
    grouped.sort_unstable();
    assert_eq!(commands, grouped);

    let abouts = visible().map(|command| command.get_about().unwrap().to_string());
    assert_eq!(abouts.filter(|about| about.len() > 84).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_command_has_an_example_and_explains_each_argument() {
    let mut lacking = Vec::new();
    for (line, command) in visible_commands("rondo", &Cli::command()) {
        if examples(&line).next().is_none() {
            lacking.push(format!("{line} has no example"));
        }
        let unexplained = command.get_arguments().filter(|argument| argument.get_help().is_none());
        lacking.extend(unexplained.map(|argument| format!("{line} does not explain {}", argument.get_id())));
    }
    assert_eq!(lacking, [""; 0]);
}

#[test]
fn the_parser_takes_every_example() {
    assert_eq!(refusals(EXAMPLES), [""; 0]);
}
