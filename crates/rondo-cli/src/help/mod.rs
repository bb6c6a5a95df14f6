//! Adds to clap's help what its derive cannot say: the commands grouped by task, and an example of each.

#[cfg(test)]
mod tests;

use std::fmt::Write;

use clap::Command;

/// Commands that serve one task.
pub(crate) struct Group {
    pub(crate) task: &'static str,
    pub(crate) commands: &'static [&'static str],
}

pub(crate) const GROUPS: [Group; 11] = [
    Group { task: "Write a loop", commands: &["init", "check", "try", "shell", "schema"] },
    Group { task: "Run a loop once", commands: &["run", "checkout", "carried"] },
    Group { task: "Run loops unattended", commands: &["serve", "apply", "rehearse", "fire", "open"] },
    Group {
        task: "See what happened",
        commands: &["ls", "show", "why", "runs", "logs", "artifacts", "pulls", "inbox"],
    },
    Group { task: "Answer and approve", commands: &["reply", "approve", "reject", "deliver", "redeliver"] },
    Group { task: "Stop and resume", commands: &["stop", "cancel", "pause", "drain", "resume", "archive"] },
    Group { task: "Keep loops in a repository", commands: &["sync", "repos", "move", "import", "export"] },
    Group { task: "Connect other services", commands: &["connections", "sources", "events", "mcp"] },
    Group {
        task: "Equip runs",
        commands: &[
            "secrets",
            "environments",
            "connectors",
            "skills",
            "agents",
            "objects",
            "roles",
            "contexts",
            "findings",
        ],
    },
    Group { task: "Share a server", commands: &["users", "keys", "projects", "orgs", "audit"] },
    Group {
        task: "Look after an installation",
        commands: &["doctor", "backup", "restore", "gc", "migrate", "worker", "workers", "completions"],
    },
];

/// One shell line for each example. A line is shown under the command that it runs.
const EXAMPLES: &str = include_str!("examples.txt");

/// Gives the program's definition with its full help.
pub(crate) fn add_to(program: Command) -> Command {
    let header = *program.get_styles().get_header();
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{}{header}Options:{header:#}\n{{options}}{{after-help}}",
        list_by_task(&program)
    );
    program.help_template(template).mut_subcommands(|command| add_examples(command, "rondo"))
}

/// Gives the examples of a command such as `rondo secrets`, with those of its own subcommands.
pub(crate) fn examples(command_line: &str) -> impl Iterator<Item = &'static str> {
    let words = format!("{command_line} ");
    EXAMPLES.lines().filter(move |line| format!("{line} ").contains(&words))
}

fn list_by_task(program: &Command) -> String {
    let (header, literal) = (program.get_styles().get_header(), program.get_styles().get_literal());
    let mut list = String::new();
    for group in &GROUPS {
        let _ = writeln!(list, "{header}{}:{header:#}", group.task);
        for name in group.commands {
            let about = program.find_subcommand(name).and_then(Command::get_about).cloned().unwrap_or_default();
            let _ = writeln!(list, "  {literal}{name:<12}{literal:#}  {about}");
        }
        list.push('\n');
    }
    list
}

fn add_examples(command: Command, parent: &str) -> Command {
    let command_line = format!("{parent} {}", command.get_name());
    let header = command.get_styles().get_header();
    let lines: String = examples(&command_line).map(|line| format!("\n  {line}")).collect();
    let remarks = command.get_after_help().map(|remarks| format!("{remarks}\n\n")).unwrap_or_default();
    let after_help = format!("{remarks}{header}Examples:{header:#}{lines}");
    command.after_help(after_help).mut_subcommands(|subcommand| add_examples(subcommand, &command_line))
}
