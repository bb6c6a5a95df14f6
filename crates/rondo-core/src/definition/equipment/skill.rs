//! The ways to name a skill.

use std::{fmt, path::PathBuf, str::FromStr};

use crate::{definition::reader::Field, problem::Problem, text::is_word};

#[derive(Clone, Debug, PartialEq)]
pub enum SkillRef {
    /// A folder, from the top of the repository. If it is a plugin with several skills, `name` says which.
    Repository { folder: PathBuf, name: Option<String> },
    /// A skill that was uploaded to the org, or is built in. `version` is a number, or `sha256:` and the start of a
    /// digest.
    Named { name: String, version: Option<String> },
    /// A skill as another registry names it. The org's latest upload of `name` stands for it.
    Published { name: String, reference: String },
    /// A skill that was uploaded for one loop, and is found by the digest of its archive.
    Bundle { name: String, digest: String },
}

impl FromStr for SkillRef {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let remedy = "give NAME, NAME@VERSION or a folder of the repository, like ./skills/review";
        Self::parse(text, is_word).ok_or_else(|| Problem::new(format!("`{text}` is not a skill"), remedy))
    }
}

impl SkillRef {
    pub(crate) fn read(field: &Field<'_>) -> Option<Self> {
        field.parse_or_keep(str::parse, |text| Self::parse(text, |part, _| !part.is_empty()))
    }

    /// Parses a reference. `is_valid` judges each name in it, and is told which punctuation that name may have.
    fn parse(text: &str, is_valid: fn(&str, &str) -> bool) -> Option<Self> {
        let (place, inner) = text.split_once('#').map_or((text, None), |(place, name)| (place, Some(name)));
        let plain = |name: &str| is_valid(name, "_-").then(|| name.to_owned());
        if let Some(plugin) = place.strip_prefix("registry:").filter(|plugin| is_valid(plugin, "._-/@+^~")) {
            let name = plain(inner.or(plugin.split('@').next()?.rsplit('/').next())?)?;
            return Some(Self::Published { name, reference: text.strip_prefix("registry:")?.to_owned() });
        }
        if place.contains('/') {
            let parts = place.trim_end_matches("SKILL.md").split('/').filter(|part| !["", "."].contains(part));
            let folder: PathBuf = parts.collect();
            let is_inside = !place.starts_with('/') && !folder.iter().any(|part| part == "..");
            let name = inner.map_or(Some(None), |name| plain(name).map(Some))?;
            return is_inside.then_some(Self::Repository { folder, name });
        }
        let (name, version) = text.split_once('@').map_or((text, None), |(name, version)| (name, Some(version)));
        match version.and_then(|version| version.strip_prefix("bundle:")) {
            Some(digest) => Some(Self::Bundle { name: plain(name)?, digest: plain(digest)? }),
            None if version.is_some_and(|version| !is_valid(version, ":")) => None,
            None => Some(Self::Named { name: plain(name)?, version: version.map(str::to_owned) }),
        }
    }
}

impl fmt::Display for SkillRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Repository { folder, name: Some(name) } => write!(f, "./{}#{name}", folder.display()),
            Self::Repository { folder, name: None } => write!(f, "./{}", folder.display()),
            Self::Named { name, version: Some(version) } => write!(f, "{name}@{version}"),
            Self::Named { name, version: None } => name.fmt(f),
            Self::Published { reference, .. } => write!(f, "registry:{reference}"),
            Self::Bundle { name, digest } => write!(f, "{name}@bundle:{digest}"),
        }
    }
}
