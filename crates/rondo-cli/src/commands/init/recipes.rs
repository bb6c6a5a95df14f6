//! Reads the named tasks of make, just, Task and poe into one form.

use std::collections::BTreeMap;

use super::files::{Files, entries, items, scalar};

/// Each task's prerequisites and lines, by its name.
pub(super) type Recipes = BTreeMap<String, (Vec<String>, Vec<String>)>;

/// Reads a Makefile or a justfile, with the plain variables filled in.
pub(super) fn of_makefile(text: &str) -> Recipes {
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

pub(super) fn of_taskfile(files: Files<'_>, name: &str) -> Recipes {
    let texts = |value| items(value).iter().filter_map(scalar).collect::<Vec<_>>();
    let file = files.yaml(name);
    entries(&file["tasks"])
        .map(|(name, task)| (name.clone(), (texts(&task["deps"]), texts(task.get("cmds").unwrap_or(task)))))
        .collect()
}

pub(super) fn of_poe(files: Files<'_>) -> Recipes {
    let project = files.toml("pyproject.toml");
    let tasks = entries(&project["tool"]["poe"]["tasks"]).map(|(name, task)| {
        let steps = items(["sequence", "shell"].into_iter().find_map(|key| task.get(key)).unwrap_or(task));
        let lines: Vec<String> = steps.iter().filter_map(|step| scalar(step.get("cmd").unwrap_or(step))).collect();
        (name.clone(), (lines.clone(), lines))
    });
    tasks.collect()
}
