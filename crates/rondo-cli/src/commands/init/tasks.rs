//! Reads the named tasks of a folder's Makefile, justfile, Taskfile, poe and tox settings.

use std::collections::BTreeMap;

use super::{
    command::Purpose,
    files::{Files, entries, items, scalar},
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

/// Each task's prerequisites and lines, by its name.
pub(super) type Recipes = BTreeMap<String, (Vec<String>, Vec<String>)>;

/// Lists the tasks that check something.
pub(super) fn read(files: Files<'_>) -> Vec<Task> {
    let first_of = |names: &[&'static str]| names.iter().copied().find(|name| files.has(name)).unwrap_or_default();
    let sources = [
        (
            Some(Runner { program: "make", tool: "conda:make" }),
            recipes(&files.read(first_of(&["GNUmakefile", "Makefile", "makefile"]))),
        ),
        (
            Some(Runner { program: "just", tool: "conda:just" }),
            recipes(&files.read(first_of(&["justfile", "Justfile", ".justfile"]))),
        ),
        (
            Some(Runner { program: "task", tool: "conda:go-task" }),
            taskfile(files, first_of(&["Taskfile.yml", "Taskfile.yaml"])),
        ),
        (None, poe(files)),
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

/// Reads a Makefile or a justfile, with the plain variables filled in.
fn recipes(text: &str) -> Recipes {
    let mut recipes = Recipes::new();
    let mut variables: Vec<(String, String)> = Vec::new();
    let mut current = None;
    for line in
        text.replace("\\\n", " ").lines().filter(|line| !line.trim().is_empty() && !line.trim().starts_with('#'))
    {
        if line.starts_with(char::is_whitespace) {
            let line = line.trim().trim_start_matches(['@', '-', ' ']);
            let filled = variables.iter().fold(line.to_owned(), |line, (name, value)| line.replace(name, value));
            if let Some((_, lines)) = current.as_ref().and_then(|name| recipes.get_mut(name)) {
                lines.push(filled);
            }
        } else if let Some((name, value)) =
            line.split_once('=').filter(|(name, _)| !name.trim_end_matches(':').contains(':'))
        {
            let name = name.trim_end_matches([':', '?']).trim();
            let is_plain = !value.contains('$') && variables.len() < 200;
            variables.extend(is_plain.then(|| (format!("$({name})"), value.trim().to_owned())));
            current = None;
        } else if let Some((names, prerequisites)) = line.split_once(':') {
            let name = names.split_whitespace().next().unwrap_or_default().trim_start_matches('@').to_owned();
            let prerequisites =
                prerequisites.split('#').next().unwrap_or_default().split_whitespace().map(str::to_owned);
            recipes.entry(name.clone()).or_default().0.extend(prerequisites);
            current = Some(name);
        }
    }
    recipes
}

fn taskfile(files: Files<'_>, name: &str) -> Recipes {
    let texts = |value| items(value).iter().filter_map(scalar).collect::<Vec<_>>();
    let file = files.yaml(name);
    entries(&file["tasks"])
        .map(|(name, task)| (name.clone(), (texts(&task["deps"]), texts(task.get("cmds").unwrap_or(task)))))
        .collect()
}

fn poe(files: Files<'_>) -> Recipes {
    let project = files.toml("pyproject.toml");
    let tasks = entries(&project["tool"]["poe"]["tasks"]).map(|(name, task)| {
        let steps = items(["sequence", "shell"].into_iter().find_map(|key| task.get(key)).unwrap_or(task));
        let lines: Vec<String> = steps.iter().filter_map(|step| scalar(step.get("cmd").unwrap_or(step))).collect();
        (name.clone(), (lines.clone(), lines))
    });
    tasks.collect()
}
