//! Puts together what a first loop needs to know about a project, from all of its parts.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use rondo_core::{
    pins::{Needs, PinFolders},
    text::one_line,
    toolchain::{Language, Requirement, Version},
};

use super::{
    command::Purpose,
    ecosystems::{self, MANIFESTS},
    files::{Files, quote},
    part::{Part, Sources, Toolbox},
    services::Services,
    tasks,
    workflows::{self, Job},
};

const MOST_PARTS: usize = 8;
/// The folders whose projects are not the repository's own product.
#[rustfmt::skip]
const SIDE_FOLDERS: [&str; 20] = [
    "example", "examples", "sample", "samples", "demo", "doc", "docs", "website", "site", "test", "tests", "testdata",
    "e2e", "bench", "benchmarks", "fuzz", "vendor", "third_party", "scripts", "tools",
];

#[derive(Default)]
pub(super) struct Project {
    /// The folder in which the loop works, from the top of the repository.
    pub(super) workdir: String,
    pub(super) tools: BTreeSet<String>,
    pub(super) services: Services,
    /// The lines of the environment's cached `setup`.
    pub(super) setup: Vec<String>,
    pub(super) checks: Vec<String>,
    /// The hosts that it needs beyond the machine's registries.
    pub(super) hosts: BTreeSet<String>,
    /// A sentence for each thing that the project has and the loop does not.
    pub(super) left_out: Vec<String>,
}

/// A part, with the folder that it lies in and its language, if that is known.
struct FoundPart<'a> {
    language: Option<Language>,
    folder: &'a str,
    part: Part,
}

impl Project {
    /// Looks at the project that holds the folder `here`, which is named from the top.
    pub(super) fn detect<'a>(top: Files<'a>, here: &'a str) -> Self {
        let jobs = workflows::jobs(top);
        let files = top.at(here).upwards().find(|it| is_project(*it) && !is_side_folder(it.folder)).unwrap_or(top);
        let mut project =
            Self { workdir: files.folder.to_owned(), services: Services::detect(top, &jobs), ..Self::default() };
        let mut parts = find_parts(files, &jobs);
        for FoundPart { folder, .. } in parts.drain(MOST_PARTS.min(parts.len())..) {
            let folder = one_line(folder, 100);
            project.left_out.push(format!("the project in {folder}: a first loop takes only {MOST_PARTS}"));
        }
        let needs_tests = !parts.iter().any(|found| found.part.has(Purpose::Test));
        for FoundPart { language, folder, part } in parts {
            if let Some(language) = language.filter(|_| !part.setup.is_empty()) {
                project.choose_version(language, top.at(folder), &jobs, &part);
            }
            project.add(folder, part);
        }
        project.add(files.folder, Part::of_own_scripts(Sources { files, jobs: &jobs, tasks: &[] }, needs_tests));
        project.name_the_rest(top, &jobs);
        project
    }

    fn add(&mut self, folder: &str, mut part: Part) {
        let inner = Path::new(folder).strip_prefix(&self.workdir).unwrap_or(Path::new("")).to_string_lossy();
        let in_folder = |line: String| if inner.is_empty() { line } else { format!("cd {} && {line}", quote(&inner)) };
        part.checks.sort_by_key(|(purpose, _)| *purpose);
        for line in part.setup {
            // What only installs into the home folder is the same for every part.
            let is_shared = line.ends_with("-m venv ~/.venv") || line.starts_with("cd /work");
            push_new(&mut self.setup, if is_shared { line } else { in_folder(line) });
        }
        for (_, line) in part.checks {
            push_new(&mut self.checks, in_folder(line));
        }
        for (line, reason) in part.left_out {
            let line = in_folder(line);
            if !self.checks.contains(&line) {
                push_new(&mut self.left_out, format!("`{}`: {reason}", one_line(&line, 120)));
            }
        }
        self.tools.extend(part.tools);
        self.hosts.extend(part.hosts);
    }

    /// Names the version that CI uses, unless the repository's own files say enough.
    fn choose_version(&mut self, language: Language, files: Files<'_>, jobs: &[Job], part: &Part) {
        let folders = PinFolders::new(files.folder, Vec::new(), [].iter());
        let top = files.at("");
        let pins: BTreeMap<String, Vec<u8>> = folders
            .files()
            .into_iter()
            .filter(|path| top.has(path))
            .map(|path| (path.clone(), top.read(&path).into()))
            .collect();
        let wanted = match Needs::read(&folders, &pins, &[], false) {
            Ok(mut needs) => needs
                .languages
                .remove(&language)
                .unwrap_or(Requirement { language: Some(language), constraints: Vec::new() }),
            Err(problem) => return self.left_out.push(format!("the toolchains: {problem}")),
        };
        let mut of_ci: Vec<Version> = jobs
            .iter()
            .flat_map(|job| &job.versions)
            .filter(|(own, _)| *own == language)
            .flat_map(|(_, versions)| versions.clone())
            .collect();
        of_ci.retain(|version| wanted.admits_line_of(version));
        of_ci.sort();
        of_ci.dedup();
        let has_only_tests = part.checks.iter().all(|(purpose, _)| *purpose == Purpose::Test);
        let is_settled = match language {
            Language::Go | Language::Rust => true,
            // A library is tested on many Pythons, and its range names them all. Its types may hold only on a recent one.
            Language::Python if of_ci.len() > 1 && !wanted.constraints.is_empty() && has_only_tests => true,
            _ => wanted.pinned().is_some(),
        };
        let any = Requirement { constraints: Vec::new(), ..wanted };
        if !is_settled && !self.tools.iter().any(|tool| tool.starts_with(&format!("{language}@"))) {
            self.tools.extend(any.choose(&of_ci).map(|version| format!("{language}@{version}")));
        }
    }

    fn name_the_rest(&mut self, top: Files<'_>, jobs: &[Job]) {
        if top.has(".pre-commit-config.yaml") {
            self.left_out
                .push("pre-commit: it fetches its hooks from a forge, which `network` would have to allow".into());
        }
        let mut lines = jobs.iter().flat_map(|job| &job.steps).map(|step| &step.line);
        if let Some(line) = lines.find(|line| line.contains("apt") && line.contains(" install ")) {
            self.left_out
                .push(format!("`{}`: a sandbox has no root, so add `conda:PACKAGE` to `tools`", one_line(line, 120)));
        }
        for image in BTreeSet::from_iter(&self.services.unknown) {
            self.left_out.push(format!(
                "the service {}: describe it in `services` as {{ name, run, ready }}",
                one_line(image, 100)
            ));
        }
    }
}

fn push_new(list: &mut Vec<String>, item: String) {
    if !list.contains(&item) {
        list.push(item);
    }
}

fn is_project(files: Files<'_>) -> bool {
    MANIFESTS.iter().any(|name| files.has(name))
}

fn is_side_folder(folder: &str) -> bool {
    folder.split('/').any(|name| name.starts_with('.') || SIDE_FOLDERS.contains(&name.to_lowercase().as_str()))
}

/// Lists the parts of a folder, and those of the projects below it in the languages that it does not test itself.
fn find_parts<'a>(files: Files<'a>, jobs: &[Job]) -> Vec<FoundPart<'a>> {
    let has_tests = |found: &FoundPart<'_>| found.part.has(Purpose::Test);
    let mut parts = parts_of(files, jobs);
    let tested: Vec<_> = parts.iter().filter(|found| has_tests(found)).map(|found| found.language).collect();
    for folder in inner_projects(files) {
        let inner = parts_of(files.at(folder), jobs).into_iter();
        parts.extend(inner.filter(|found| has_tests(found) && !tested.contains(&found.language)));
    }
    if parts.iter().any(has_tests) {
        // A manifest that has no checks of its own is mostly there for the docs, or for a git hook.
        parts.retain(|found| !found.part.checks.is_empty());
    } else {
        parts.push(part_in_any_language(files, jobs));
    }
    parts
}

fn parts_of<'a>(files: Files<'a>, jobs: &[Job]) -> Vec<FoundPart<'a>> {
    let tasks = tasks::read(files);
    let sources = Sources { files, jobs, tasks: &tasks };
    let in_language = |language| {
        let part = ecosystems::detect(language, sources)?;
        Some(FoundPart { language: Some(language), folder: files.folder, part })
    };
    Language::ALL.into_iter().filter_map(in_language).collect()
}

/// Gives what a task runner offers, for a project in a language that is not known here.
fn part_in_any_language<'a>(files: Files<'a>, jobs: &[Job]) -> FoundPart<'a> {
    let toolbox = Toolbox { language: None, has: &|_| false, is_stable: &|_| true, usual_test: "" };
    let part = Part::default().with_checks(Sources { files, jobs, tasks: &tasks::read(files) }, &toolbox);
    FoundPart { language: None, folder: files.folder, part }
}

/// Lists the projects that lie one or two folders down, and not within another such project.
fn inner_projects(files: Files<'_>) -> Vec<&str> {
    let manifests =
        files.at("").all().filter_map(|path| path.rsplit_once('/')).filter(|(_, name)| MANIFESTS.contains(name));
    let is_near = |folder: &&str| {
        Path::new(folder).strip_prefix(files.folder).is_ok_and(|inner| (1..=2).contains(&inner.iter().count()))
    };
    let all: BTreeSet<&str> =
        manifests.map(|(folder, _)| folder).filter(is_near).filter(|folder| !is_side_folder(folder)).collect();
    all.iter().copied().filter(|folder| folder.rsplit_once('/').is_none_or(|(outer, _)| !all.contains(outer))).collect()
}
