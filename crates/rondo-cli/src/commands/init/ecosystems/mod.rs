//! Works out, for each language, how a folder installs its dependencies and is checked.
//!
//! A `setup` line names manifests and never packages, so that it stays right when the dependencies change.

mod node;
mod others;
mod python;

use rondo_core::toolchain::Language;

use super::part::{Part, Sources};

/// The files that make a folder a project of its own.
#[rustfmt::skip]
pub(super) const MANIFESTS: [&str; 11] = [
    "package.json", "pyproject.toml", "setup.py", "requirements.txt", "Pipfile", "Cargo.toml", "go.mod", "pom.xml",
    "build.gradle", "build.gradle.kts", "Gemfile",
];

/// Gives the part that a folder has in a language, if it has one.
pub(super) fn detect(language: Language, sources: Sources<'_>) -> Option<Part> {
    match language {
        Language::Node => node::detect(sources),
        Language::Python => python::detect(sources),
        Language::Go => others::go(sources),
        Language::Java => others::java(sources),
        Language::Ruby => others::ruby(sources),
        Language::Rust => others::rust(sources),
    }
}
