//! Finds the tasks that check something in a folder's Makefile, justfile, Taskfile, poe and tox settings.

use super::{
    command::Purpose,
    files::Files,
    recipes::{self, Recipes},
    tox,
};

/// How deep a task's prerequisites are followed.
const DEEPEST: usize = 4;

pub(super) struct Task {
    pub(super) name: String,
    pub(super) purpose: Purpose,
    /// The program that runs the task, if a loop can call it. Otherwise only the task's lines are of use.
    pub(super) runner: Option<Runner>,
    /// Its lines, after those of its prerequisites.
    pub(super) lines: Vec<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Runner {
    pub(super) program: &'static str,
    /// The entry of `environment.tools` that provides it.
    pub(super) tool: &'static str,
}

/// Lists the tasks that check something.
pub(super) fn read(files: Files<'_>) -> Vec<Task> {
    let first_of = |names: &[&'static str]| names.iter().copied().find(|name| files.has(name)).unwrap_or_default();
    let sources = [
        (
            Some(Runner { program: "make", tool: "conda:make" }),
            recipes::of_makefile(&files.read(first_of(&["GNUmakefile", "Makefile", "makefile"]))),
        ),
        (
            Some(Runner { program: "just", tool: "conda:just" }),
            recipes::of_makefile(&files.read(first_of(&["justfile", "Justfile", ".justfile"]))),
        ),
        (
            Some(Runner { program: "task", tool: "conda:go-task" }),
            recipes::of_taskfile(files, first_of(&["Taskfile.yml", "Taskfile.yaml"])),
        ),
        (None, recipes::of_poe(files)),
        (None, tox::recipes(files)),
    ];
    let mut tasks = Vec::new();
    for (runner, recipes) in sources {
        for name in recipes.keys() {
            let purpose = Purpose::of_name(name).or((name == "check").then_some(Purpose::Test));
            let Some(purpose) = purpose.filter(|purpose| *purpose != Purpose::Build) else { continue };
            tasks.push(Task { name: name.clone(), purpose, runner, lines: lines_of(name, &recipes, 0) });
        }
    }
    // Of several tasks for one purpose, the one with the plainest name is the main one.
    tasks.sort_by_key(|task| (task.runner.is_none(), task.name == "check", task.name.len()));
    tasks
}

fn lines_of(name: &str, recipes: &Recipes, depth: usize) -> Vec<String> {
    let Some((prerequisites, lines)) = recipes.get(name).filter(|_| depth <= DEEPEST) else { return Vec::new() };
    prerequisites
        .iter()
        .take(10)
        .flat_map(|earlier| lines_of(earlier, recipes, depth + 1))
        .chain(lines.clone())
        .collect()
}
