//! The loops that a user can start from. Each template has a built-in skill of the same name as its task.

use serde_json::Value;

use crate::{
    definition::{LoopFile, file_with_keys},
    problem::{Problem, suggest},
};

pub const ALL: [(&str, &str); 8] = [
    ("implement", include_str!("../../templates/implement.md")),
    ("plan-and-build", include_str!("../../templates/plan-and-build.md")),
    ("shepherd", include_str!("../../templates/shepherd.md")),
    ("conformance", include_str!("../../templates/conformance.md")),
    ("dependency-updates", include_str!("../../templates/dependency-updates.md")),
    ("flaky-tests", include_str!("../../templates/flaky-tests.md")),
    ("issue-triage", include_str!("../../templates/issue-triage.md")),
    ("changelog", include_str!("../../templates/changelog.md")),
];

/// The task of a first loop, which suits any repository that has tests.
pub const FIRST_TASK: &str = "\
Run the project's tests. If any fail, fix the cause in the code, not in the test.
If they all pass, find one real bug or unhandled edge case, fix it, and add a test that fails without your fix.
Keep the change small. If you find nothing worth changing, change nothing.";

/// Gives the text of a template, with its comments and with the keys that name it.
pub fn file(name: &str) -> Result<String, Problem> {
    file_with(name, &keys(name)?)
}

/// Gives the file of a template whose keys have been changed, in the template's own layout.
pub fn file_with(name: &str, keys: &Value) -> Result<String, Problem> {
    let written = ALL.iter().find(|(known, _)| *known == name).map(|(_, file)| *file);
    file_with_keys(written, keys)
}

/// Gives the keys of a template.
pub fn keys(name: &str) -> Result<Value, Problem> {
    let unknown = || Problem::new(format!("there is no template `{name}`"), suggest(name, &ALL.map(|(name, _)| name)));
    let (_, file) = ALL.iter().find(|(known, _)| *known == name).ok_or_else(unknown)?;
    let file = LoopFile::parse(file.as_bytes(), name);
    let mut keys = file.map_err(|mut problems| problems.remove(0))?.definition.keys().clone();
    keys["template"] = name.into();
    Ok(keys)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{catalog::skills, definition::write_file, events::ForgeKind};

    #[test]
    fn each_template_suits_every_forge_has_its_skill_and_survives_being_written() {
        for (name, _) in &ALL {
            let keys = keys(name).unwrap();
            assert!(keys["skill"] == *name && skills::built_in(name).is_some(), "{name}");
            let read = LoopFile::parse(write_file(&keys).unwrap().as_bytes(), "other").unwrap();
            assert_eq!(read.definition.keys(), &keys);
            for pattern in read.definition.triggers.iter().flat_map(|trigger| trigger.patterns()) {
                let forges = [ForgeKind::Github, ForgeKind::Gitea, ForgeKind::Gitlab];
                assert!(forges.iter().all(|forge| forge.sends(pattern)), "{pattern}");
            }
        }
    }
}
