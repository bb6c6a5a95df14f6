//! One folder of a repository in one language, and the choice of its checks.
//!
//! What CI runs counts first, then what a task runner offers, and then the language's usual command.

use std::{collections::BTreeSet, path::Path};

use rondo_core::toolchain::Language;

use super::{
    command::{Check, Purpose, hides_failure, is_fit, is_special_test, needs_more_than_a_sandbox, script_started_by},
    files::Files,
    tasks::Task,
    workflows::Job,
};

pub(super) const UNFIT: &str = "it needs more than a sandbox has, or changes files";
const HIDES_FAILURE: &str = "it passes even when it fails";

/// The names of a script that runs a project's tests, without dashes and underscores.
const TEST_SCRIPTS: [&str; 5] = ["test", "tests", "runtest", "runtests", "unittests"];
/// The words in a script's path that suggest that it checks something.
const CHECK_WORDS: [&str; 8] = ["test", "tests", "check", "checks", "lint", "verify", "ci", "cibuild"];

/// The programs that a task may call only if the part's setup has installed them.
#[rustfmt::skip]
const MUST_BE_INSTALLED: [&str; 14] = [
    "tox", "nox", "hatch", "poetry", "pipenv", "pdm", "uv", "uvx", "pre-commit", "gotestsum", "ginkgo", "gosec",
    "govulncheck", "cargo-nextest",
];

/// What is known about the folder that a part lies in.
#[derive(Clone, Copy)]
pub(super) struct Sources<'a> {
    pub(super) files: Files<'a>,
    pub(super) jobs: &'a [Job],
    pub(super) tasks: &'a [Task],
}

#[derive(Default)]
pub(super) struct Part {
    pub(super) setup: Vec<String>,
    pub(super) checks: Vec<(Purpose, String)>,
    pub(super) tools: BTreeSet<String>,
    /// The hosts that it needs beyond the machine's registries.
    pub(super) hosts: BTreeSet<String>,
    /// Each command that the project has and the loop does not, with the reason.
    pub(super) left_out: Vec<(String, &'static str)>,
}

/// What a language's setup provides.
pub(super) struct Toolbox<'a> {
    /// The language, unless it is one that is not known here.
    pub(super) language: Option<Language>,
    /// Tells whether setup installs a program.
    pub(super) has: &'a dyn Fn(&str) -> bool,
    /// Tells whether a check gives the same verdict next month, which that of a linter in any version does not.
    pub(super) is_stable: &'a dyn Fn(&Check) -> bool,
    /// The test command to use where the project names none, or nothing.
    pub(super) usual_test: &'a str,
}

impl<'a> Sources<'a> {
    /// Lists the lines that CI runs in the folder.
    pub(super) fn lines_of_ci(self) -> impl Iterator<Item = &'a str> {
        let steps = self.jobs.iter().filter(|job| !job.is_experimental).flat_map(|job| &job.steps);
        steps.filter(move |step| step.folder == self.files.folder).map(|step| step.line.as_str())
    }

    fn task_called_by(self, line: &str) -> Option<&'a Task> {
        let words: Vec<&str> = line.split(' ').collect();
        let is_called = |task: &&Task| match task.runner {
            Some(runner) => words[0] == runner.program && words[1..].contains(&&*task.name),
            None => words.last() == Some(&&*task.name) && (words.contains(&"poe") || words.contains(&"tox")),
        };
        self.tasks.iter().find(is_called)
    }
}

impl Part {
    pub(super) fn new(setup: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { setup: setup.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub(super) fn has(&self, purpose: Purpose) -> bool {
        self.checks.iter().any(|(own, _)| *own == purpose)
    }

    pub(super) fn with_checks(mut self, sources: Sources<'_>, toolbox: &Toolbox<'_>) -> Self {
        for line in sources.lines_of_ci() {
            match sources.task_called_by(line) {
                Some(task) => self.offer_task(task, toolbox),
                None => self.offer_line(line, toolbox),
            }
        }
        for task in sources.tasks {
            if !self.has(task.purpose) {
                self.offer_task(task, toolbox);
            }
        }
        if !self.has(Purpose::Test) && !toolbox.usual_test.is_empty() {
            self.checks.push((Purpose::Test, toolbox.usual_test.to_owned()));
        }
        self
    }

    /// Looks at the project's own scripts that CI runs as checks. Nothing tells what such a script needs, so one is
    /// taken only if the project `needs_tests`, and its name leaves no doubt.
    pub(super) fn of_own_scripts(sources: Sources<'_>, needs_tests: bool) -> Self {
        let mut part = Self::default();
        for line in sources.lines_of_ci().filter(|line| Check::of_line(line).is_none()) {
            let Some(script) = script_started_by(line).filter(|script| sources.files.has(script)) else { continue };
            let script = script.to_lowercase();
            let name = Path::new(&script).file_stem().unwrap_or_default().to_string_lossy().replace(['-', '_'], "");
            let is_main_test = TEST_SCRIPTS.contains(&name.as_str()) && is_fit(line) && !hides_failure(line);
            if is_main_test && needs_tests && !part.has(Purpose::Test) {
                part.checks.push((Purpose::Test, line.to_owned()));
            } else if is_main_test || script.split(['/', '-', '_', '.']).any(|word| CHECK_WORDS.contains(&word)) {
                part.left_out.push((line.to_owned(), "it is not known what this script does or needs"));
            }
        }
        part
    }

    /// Takes a task whole if all of it can run, and otherwise those of its lines that can.
    pub(super) fn offer_task(&mut self, task: &Task, toolbox: &Toolbox<'_>) {
        let checks: Vec<Check> = task.lines.iter().filter_map(|line| Check::of_line(line)).collect();
        let lacks_program = |line: &String| {
            line.split([' ', '\t', '/', ';']).any(|word| MUST_BE_INSTALLED.contains(&word) && !(toolbox.has)(word))
        };
        let reason = match checks.iter().find_map(|check| objection(check, toolbox)) {
            _ if checks.iter().any(|check| Some(check.language) != toolbox.language) => return,
            _ if task.lines.iter().any(|line| needs_more_than_a_sandbox(line)) => Some(UNFIT),
            _ if checks.iter().any(|check| hides_failure(&check.line)) => Some(HIDES_FAILURE),
            _ if task.lines.iter().any(|line| line.contains("venv/bin/")) => {
                Some("it expects a virtual environment in the repository")
            }
            _ if task.lines.iter().any(lacks_program) => Some("setup does not install its program"),
            objection => objection,
        };
        match (task.runner, reason) {
            _ if task.lines.is_empty() || self.has(task.purpose) => {}
            (Some(runner), None) => {
                self.checks.push((task.purpose, format!("{} {}", runner.program, task.name)));
                self.tools.extend((!is_on_host(runner.program)).then(|| runner.tool.to_owned()));
            }
            (Some(runner), Some(reason)) if checks.is_empty() => {
                self.left_out.push((format!("{} {}", runner.program, task.name), reason))
            }
            _ => task.lines.iter().for_each(|line| self.offer_line(line, toolbox)),
        }
    }

    /// Takes the first test command, and the first line for each other program and purpose.
    fn offer_line(&mut self, line: &str, toolbox: &Toolbox<'_>) {
        let Some(check) = Check::of_line(line).filter(|check| Some(check.language) == toolbox.language) else { return };
        let is_like = |(purpose, line): &(Purpose, String)| {
            *purpose == check.purpose
                && (check.purpose == Purpose::Test || Check::of_line(line).is_none_or(|it| it.program == check.program))
        };
        let reason = match objection(&check, toolbox) {
            _ if self.checks.iter().any(|(_, line)| *line == check.line) => return,
            _ if self.checks.iter().any(is_like) && check.purpose == Purpose::Test => {
                "only the first test command is taken"
            }
            _ if self.checks.iter().any(is_like) => return,
            _ if hides_failure(&check.line) => HIDES_FAILURE,
            _ if !is_fit(&check.line) => UNFIT,
            _ if check.purpose == Purpose::Test && is_special_test(&check.line) => {
                "it does not look like the main tests"
            }
            Some(reason) => reason,
            None => return self.checks.push((check.purpose, check.line)),
        };
        self.left_out.push((check.line, reason));
    }
}

fn objection(check: &Check, toolbox: &Toolbox<'_>) -> Option<&'static str> {
    if !(toolbox.has)(&check.program) {
        Some("setup does not install its program")
    } else if check.purpose != Purpose::Test && !(toolbox.is_stable)(check) {
        Some("its version is not pinned, so a new release could fail every run")
    } else {
        None
    }
}

fn is_on_host(program: &str) -> bool {
    program == "make" && Path::new("/usr/bin/make").exists()
}
