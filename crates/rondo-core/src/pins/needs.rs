//! Puts a repository's pins and the loop's own `tools` together, as one requirement for each language.

use std::{collections::BTreeMap, path::Path};

use super::files::{FILES, Pins};
use crate::{
    definition::{Package, ToolchainRef},
    problem::Problem,
    text,
    toolchain::{Constraint, Language, Requirement},
};

/// The folders of a workspace whose pins count, in groups. An earlier group's pins hide those of the later ones.
pub struct PinFolders(Vec<Vec<String>>);

/// The toolchains that a run needs.
#[derive(Debug, Default)]
pub struct Needs {
    pub languages: BTreeMap<Language, Requirement>,
    /// The package manager that the repository pins for Node.
    pub package_manager: Option<Package>,
    /// The languages that are pinned to something that only the host's version manager could have, such as nightly Rust.
    pub left_to_host: Vec<Language>,
    pub uses_maven: bool,
    /// What the repository asks for and does not get.
    pub notes: Vec<String>,
}

impl PinFolders {
    /// Takes `workdir` and each folder above it, and then, as one group, the `others` and the folders into which the
    /// loop's shell `lines` change. That is how a monorepo's parts are found.
    pub fn new<'a>(workdir: &str, others: Vec<String>, lines: impl Iterator<Item = &'a String>) -> Self {
        let above = Path::new(workdir).ancestors().map(|folder| vec![folder.display().to_string()]);
        let mut further = others;
        for line in lines {
            let words: Vec<&str> = line.split(|c: char| c.is_whitespace() || "();&".contains(c)).collect();
            let targets = words.windows(2).filter(|pair| pair[0] == "cd").map(|pair| pair[1].trim_matches(['"', '\'']));
            further.extend(targets.map(|target| resolve(workdir, target)));
        }
        further.sort();
        further.dedup();
        Self(above.chain([further]).collect())
    }

    /// Lists the paths of all files that may hold a pin.
    pub fn files(&self) -> Vec<String> {
        self.0.iter().flatten().flat_map(|folder| FILES.map(|name| resolve(folder, name))).collect()
    }
}

impl Needs {
    /// Works out the needs. `files` has those of [`PinFolders::files`] that exist. A language that the loop names
    /// with a version is not looked for in them. An image brings its own toolchains, so there the pins count only for
    /// the languages that the loop names.
    pub fn read(
        folders: &PinFolders,
        files: &BTreeMap<String, Vec<u8>>,
        of_loop: &[ToolchainRef],
        is_in_image: bool,
    ) -> Result<Self, Problem> {
        let mut needs = Self::default();
        let groups: Vec<Pins> = folders.0.iter().map(|group| needs.read_group(group, files)).collect();
        for language in Language::ALL {
            let named = of_loop.iter().rfind(|named| named.language() == Some(language));
            let is_used = groups.iter().flat_map(|pins| &pins.languages).any(|(used, _)| *used == language);
            let requirement = match named {
                Some(ToolchainRef::Language(_, Some(version))) => {
                    Requirement::of_key(Some(language), Some(version), "environment.tools")
                }
                Some(ToolchainRef::OfHost(_)) => continue,
                None if !is_used => continue,
                None if is_in_image => Requirement { language: Some(language), constraints: Vec::new() },
                Some(_) | None => needs.combine(language, &groups)?,
            };
            needs.languages.insert(language, requirement);
        }
        if is_in_image && of_loop.is_empty() {
            needs.notes.clear();
        }
        needs.package_manager = groups.iter().find_map(|pins| pins.package_managers.first().cloned());
        Ok(needs)
    }

    fn read_group(&mut self, folders: &[String], files: &BTreeMap<String, Vec<u8>>) -> Pins {
        let mut pins = Pins::default();
        for (folder, name) in folders.iter().flat_map(|folder| FILES.map(|name| (folder, name))) {
            let path = resolve(folder, name);
            match files.get(&path).map(|bytes| text::decode(bytes)) {
                Some(Ok(text)) => pins.read(name, &path, &text),
                Some(Err(problem)) => pins.notes.push(format!("{path} is not used: {problem}")),
                None => continue,
            }
            self.uses_maven |= name == "pom.xml";
        }
        self.notes.append(&mut pins.notes);
        pins
    }

    /// Takes the pins of the nearest group that has any, and the ranges of that group and the nearer ones.
    fn combine(&mut self, language: Language, groups: &[Pins]) -> Result<Requirement, Problem> {
        let mut requirement = Requirement { language: Some(language), constraints: Vec::new() };
        for pins in groups {
            if let Some((_, problem)) = pins.problems.iter().find(|(about, _)| *about == language) {
                return Err(problem.clone());
            }
            if pins.left_to_host.contains(&language) {
                self.left_to_host.push(language);
                break;
            }
            let of_language = pins.languages.iter().filter(|(used, _)| *used == language);
            for constraint in of_language.filter_map(|(_, constraint)| constraint.clone()) {
                self.add(language, &mut requirement, constraint)?;
            }
            if requirement.pinned().is_some() {
                break;
            }
        }
        Ok(requirement)
    }

    fn add(&mut self, language: Language, requirement: &mut Requirement, new: Constraint) -> Result<(), Problem> {
        for old in &requirement.constraints {
            let excludes = |one: &Constraint, other: &Constraint| {
                one.pinned().is_some_and(|pin| !other.admits_line(&requirement.line_of(pin)))
            };
            if excludes(old, &new) || excludes(&new, old) {
                return Err(Problem::new(
                    format!("the repository asks for {language} {old}, but also for {new}"),
                    format!("make them agree, or choose with `{language}@VERSION` in `environment.tools`"),
                ));
            }
            if let Some((first, second)) = old.pinned().zip(new.pinned())
                && !first.is_within(second)
                && !second.is_within(first)
            {
                self.notes.push(format!("the repository asks for {language} {old} and for {new}; the first counts"));
                return Ok(());
            }
        }
        requirement.constraints.push(new);
        Ok(())
    }
}

/// Gives the path, from the top of the workspace, that `path` means in `folder`.
fn resolve(folder: &str, path: &str) -> String {
    let whole = path.strip_prefix("/work/").map_or_else(|| format!("{folder}/{path}"), str::to_owned);
    let mut parts = Vec::new();
    for part in whole.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    parts.join("/")
}
