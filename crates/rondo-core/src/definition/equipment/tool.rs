//! The entries of an environment's `tools`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    definition::{agent::Agent, reader::Field},
    problem::Problem,
    text::is_word,
    toolchain::{Language, Version},
};

#[derive(Clone, Debug)]
pub enum ToolRef {
    Installed(Agent),
    /// A folder of the host, which is mounted into the sandbox.
    Folder(PathBuf),
    Toolchain(ToolchainRef),
}

/// A language's toolchain or a package of conda-forge, with the start of its version if one is asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToolchainRef {
    /// A language that is left as the host has it, whatever the repository pins.
    OfHost(Language),
    Language(Language, Option<Version>),
    Conda(String, Option<Version>),
}

impl ToolchainRef {
    pub fn language(&self) -> Option<Language> {
        match self {
            Self::Language(language, _) | Self::OfHost(language) => Some(*language),
            Self::Conda(..) => None,
        }
    }
}

impl ToolRef {
    pub(super) fn read(field: &Field<'_>) -> Option<Self> {
        let written = field.value.as_str().unwrap_or_default().trim().to_lowercase();
        if written.starts_with('/') {
            return field.text().map(|path| Self::Folder(path.into()));
        }
        let (name, version) = written.split_once(['@', '=']).unwrap_or((&written, "*"));
        let toolchain = match (name.trim().parse::<Language>(), name.strip_prefix("conda:")) {
            (Ok(language), _) if ["host", "system"].contains(&version) => Ok(ToolchainRef::OfHost(language)),
            (Ok(language), _) => {
                language.read_version(version).map(|version| ToolchainRef::Language(language, version))
            }
            (_, Some(package)) => conda_package(package.trim(), version),
            _ => return Agent::read(field).map(Self::Installed),
        };
        field.parse(|_| toolchain).map(Self::Toolchain)
    }
}

fn conda_package(name: &str, version: &str) -> Result<ToolchainRef, Problem> {
    if !is_word(name, "._-") {
        return Err(Problem::new(format!("`{name}` is not a package"), "give its bare name as conda-forge knows it"));
    }
    let version = (!["*", "latest"].contains(&version)).then(|| version.parse()).transpose()?;
    Ok(ToolchainRef::Conda(name.to_owned(), version))
}
