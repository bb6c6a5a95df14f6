//! A skill is a folder with a `SKILL.md`, whose front matter names and describes it.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    definition::{front_matter, plain_name},
    ids::SkillId,
    problem::Problem,
    text::filled,
};

pub const FILE: &str = "SKILL.md";
/// The task of a loop that names no skill, for the APIs in which every loop has one.
pub const FOLLOW_INSTRUCTIONS: &str = "follow-instructions";
/// The name and the text of each skill that comes with Rondo.
pub const BUILT_IN: [(&str, &str); 9] = [
    ("changelog", include_str!("../../skills/changelog.md")),
    ("conformance", include_str!("../../skills/conformance.md")),
    ("dependency-updates", include_str!("../../skills/dependency-updates.md")),
    ("flaky-tests", include_str!("../../skills/flaky-tests.md")),
    (FOLLOW_INSTRUCTIONS, include_str!("../../skills/follow-instructions.md")),
    ("implement", include_str!("../../skills/implement.md")),
    ("issue-triage", include_str!("../../skills/issue-triage.md")),
    ("plan-and-build", include_str!("../../skills/plan-and-build.md")),
    ("shepherd", include_str!("../../skills/shepherd.md")),
];

/// The front matter of a `SKILL.md`.
#[derive(Debug, PartialEq)]
pub struct SkillFrontMatter {
    pub name: String,
    pub description: String,
}

impl SkillFrontMatter {
    /// Reads the name and the description. Other keys are for the agent, and are left alone.
    pub fn parse(file: &[u8]) -> Result<Self, Problem> {
        let read = || {
            let keys = front_matter(file)?;
            let text = |key: &str| filled(key, keys[key].as_str().unwrap_or_default(), 4096);
            let name = plain_name(&text("name")?).map_err(|problem| problem.at_key("name"))?;
            Ok(Self { name, description: text("description")? })
        };
        read().map_err(|problem: Problem| {
            let key = problem.key.map(|key| format!("{key}: ")).unwrap_or_default();
            let remedy = "begin it with a `name` like code-review and a `description`, as YAML between two `---` lines";
            Problem::new(format!("{FILE}: {key}{}", problem.message), remedy)
        })
    }
}

pub fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, file)| *file)
}

/// One version of a skill that has been uploaded to the server.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct UploadedSkill {
    pub id: SkillId,
    pub name: String,
    pub version: u64,
    /// The digest of the skill's files, as `sha256:` and 64 hex digits.
    pub digest: String,
    pub description: String,
    pub uploaded_by: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heading_is_read_however_the_file_was_saved() {
        for (name, file) in BUILT_IN {
            let front_matter = SkillFrontMatter::parse(file.as_bytes()).unwrap();
            let from_windows = format!("\u{feff}\r\n{}", file.replace('\n', "\r\n").replace("name:", "Name:"));
            assert_eq!(
                (front_matter.name.as_str(), &SkillFrontMatter::parse(from_windows.as_bytes()).unwrap()),
                (name, &front_matter)
            );
        }
        let refusal = SkillFrontMatter::parse(b"---\nname: ../x\ndescription: d\n---\n").unwrap_err();
        assert_eq!(refusal.message, "SKILL.md: name: `../x` is not a plain name");
    }
}
