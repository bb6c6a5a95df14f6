//! What a run's sandboxes are given so that its repository works: an image, toolchains and services.
//!
//! It is stored with a run's progress, so its serialised names must stay.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Provisions {
    pub image: Option<PulledImage>,
    /// Each read-only folder of the host, with its path in a sandbox.
    pub mounts: Vec<(PathBuf, String)>,
    /// The folders that come before the system's on `PATH`.
    pub path: Vec<String>,
    /// The folders that come after them. They hold the programs that the toolchains merely depend on.
    pub fallback_path: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub services: Vec<ServiceCommands>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PulledImage {
    /// The image's name, with its digest.
    pub pinned: String,
    /// The folder of the host into which it is unpacked.
    pub root: PathBuf,
    pub variables: Vec<(String, String)>,
}

/// The shell lines that start a service, and that tell whether it is ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceCommands {
    pub name: String,
    pub run: String,
    pub ready: String,
}

impl Provisions {
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.variables.push((name.to_owned(), value.into()));
    }
}
