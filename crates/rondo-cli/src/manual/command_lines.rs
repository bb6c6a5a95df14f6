//! Gives every `rondo` command that the manual or a message names to the real argument parser.

use std::fs;

use clap::{CommandFactory, error::ErrorKind};
use rondo_testkit::manual::{pages, project_path};
use walkdir::WalkDir;

use crate::Cli;

/// The words after which a shell expects a command.
const SEPARATORS: [&str; 7] = ["|", "||", "&&", ";", "&", "do", "then"];

/// Lists the `rondo` commands of a shell script that the parser refuses, each with the reason.
pub(crate) fn refusals(script: &str) -> Vec<String> {
    let mut parser = Cli::command();
    let mut refused = Vec::new();
    for command in commands(script) {
        let Err(error) = parser.try_get_matches_from_mut(&command) else { continue };
        let has_placeholder = command.iter().any(|word| is_placeholder(word));
        if error.use_stderr() && !(has_placeholder && error.kind() == ErrorKind::ValueValidation) {
            refused.push(format!("{}: {}", command.join(" "), error.kind()));
        }
    }
    refused
}

/// Tells whether the shell or the reader puts something else in a word's place.
fn is_placeholder(word: &str) -> bool {
    word.contains(['$', '~']) || word.chars().all(|letter| letter.is_ascii_uppercase())
}

/// Finds the `rondo` commands of a script, as lists of words.
fn commands(script: &str) -> Vec<Vec<String>> {
    let script = script.replace("\\\n", " ").replace("=$(", "= ; ").replace("; ", " ; ");
    let mut found = Vec::new();
    let mut pending = String::new();
    for line in script.lines() {
        if pending.is_empty() && !line.contains("rondo ") {
            continue;
        }
        pending = format!("{pending}{line}\n");
        // A line that cannot be split has a quotation that goes on in the next one.
        let Some(words) = shlex::split(&pending) else { continue };
        pending.clear();
        for command in words.split(|word| SEPARATORS.contains(&word.as_str())) {
            let command = command.strip_prefix(&["sudo", "-u", "rondo"].map(str::to_owned)).unwrap_or(command);
            let is_redirection = |word: &String| word.trim_start_matches('2').starts_with(['<', '>']);
            let words = command.iter().skip_while(|word| word.contains('=')).take_while(|word| !is_redirection(word));
            let words: Vec<String> = words.map(|word| word.trim_end_matches(')').to_owned()).collect();
            if words.first().is_some_and(|program| program == "rondo") {
                found.push(words);
            }
        }
    }
    found
}

/// Tells whether a command in running text has a subcommand or a flag that does not exist. Its arguments may be
/// missing, or be placeholders.
fn names_something_unknown(program: &clap::Command, mention: &str) -> bool {
    let mut command = program;
    for word in mention.split_whitespace().skip(1).take_while(|word| !SEPARATORS.contains(word)) {
        if let Some(flag) = word.strip_prefix("--").filter(|flag| flag.starts_with(char::is_alphabetic)) {
            if !command.get_arguments().any(|argument| argument.get_long() == flag.split('=').next()) {
                return true;
            }
        } else if command.has_subcommands() && word.chars().all(|letter| letter.is_ascii_lowercase()) {
            let Some(subcommand) = command.find_subcommand(word) else { return true };
            command = subcommand;
        }
    }
    false
}

/// Gives the program's definition, with the shared flags copied to every command.
fn built_program() -> clap::Command {
    let mut program = Cli::command();
    program.build();
    program
}

#[test]
fn a_wrong_command_is_found_wherever_a_script_or_a_sentence_has_it() {
    let script =
        "rondo ls\nA=1 rondo lz | cat\nid=$(rondo fire)\ntrue && rondo reply task 'a\nb' --loud > file # rondo x";
    assert_eq!(refusals(script).len(), 3, "{:#?}", refusals(script));
    let mentions = ["rondo keys add NAME --user", "rondo keys new", "rondo gc --all", "rondo {command} --json"];
    assert_eq!(mentions.map(|it| names_something_unknown(&built_program(), it)), [false, true, true, false]);
}

#[test]
fn the_parser_takes_every_command_in_the_manual() {
    let program = built_program();
    let mut refused = Vec::new();
    for page in pages() {
        let scripts = page.blocks.iter().filter(|block| block.language == "sh");
        let in_scripts = scripts.flat_map(|block| refusals(&block.text));
        let mentions = page.inline_code.iter().filter(|code| code.starts_with("rondo "));
        let in_text = mentions.filter(|mention| names_something_unknown(&program, mention)).cloned();
        refused.extend(in_scripts.chain(in_text).map(|command| format!("{}: {command}", page.path)));
    }
    assert!(refused.is_empty(), "{refused:#?}");
}

#[test]
fn every_command_that_a_message_suggests_exists() {
    let program = built_program();
    let mut unknown = Vec::new();
    let files = WalkDir::new(project_path("crates")).into_iter().map(|entry| entry.unwrap().into_path());
    for file in files.filter(|file| file.extension().is_some_and(|ending| ending == "rs")) {
        let source = fs::read_to_string(&file).unwrap();
        let lines = source.lines().filter(|line| !line.trim_start().starts_with("//"));
        let mentions = lines.flat_map(|line| line.split('`').skip(1).step_by(2)).filter(|it| it.starts_with("rondo "));
        let wrong = mentions.filter(|mention| names_something_unknown(&program, mention));
        unknown.extend(wrong.map(|mention| format!("{}: {mention}", file.display())));
    }
    assert!(unknown.is_empty(), "{unknown:#?}");
}
