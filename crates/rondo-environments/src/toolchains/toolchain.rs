//! A toolchain that is ready for use, and what a sandbox needs in order to use it.

use std::path::PathBuf;

use rondo_core::{
    run::provisions::Provisions,
    toolchain::{Language, Version},
};

/// The folder in which a sandbox sees the packages of conda-forge.
const PREFIXES: &str = "/rondo/toolchains";

#[derive(Clone, Debug)]
pub struct Toolchain {
    /// The version, unless it is not made of numbers alone.
    pub version: Option<Version>,
    pub(super) place: Place,
}

#[derive(Clone, Debug)]
pub(super) enum Place {
    /// The host's toolchain, as `PATH` and the host's version manager choose it.
    HostDefault,
    /// The host's toolchain whose programs are in this folder.
    HostFolder(String),
    Conda {
        package: String,
        folder: PathBuf,
    },
}

/// Gives the path at which a sandbox sees an install. Its programs hold that path, so it is the same while installing.
pub(super) fn prefix_of(install: &str) -> String {
    format!("{PREFIXES}/{install}")
}

impl Toolchain {
    /// Says where the toolchain came from, for a run's record.
    pub fn source(&self) -> String {
        let origin = match &self.place {
            Place::HostDefault | Place::HostFolder(_) => "host".to_owned(),
            Place::Conda { package, .. } => format!("conda:{package}"),
        };
        self.version.as_ref().map_or(origin.clone(), |version| format!("{origin}@{version}"))
    }

    /// Gives the folder of an installed toolchain, and its path in a sandbox.
    pub fn mount(&self) -> Option<(PathBuf, String)> {
        let Place::Conda { folder, .. } = &self.place else { return None };
        Some((folder.clone(), prefix_of(&folder.file_name()?.to_string_lossy())))
    }

    /// Gives the folder in which a sandbox finds the toolchain's own programs, if that is known.
    pub fn programs(&self) -> Option<String> {
        match &self.place {
            Place::HostDefault => None,
            Place::HostFolder(folder) => Some(folder.clone()),
            Place::Conda { .. } => self.mount().map(|(_, prefix)| format!("{prefix}/programs")),
        }
    }

    /// Mounts an installed toolchain, and puts its programs on `PATH`.
    pub fn add_to(&self, provisions: &mut Provisions) {
        if let Some((folder, prefix)) = self.mount() {
            provisions.path.extend(self.programs());
            provisions.fallback_path.push(format!("{prefix}/bin"));
            provisions.mounts.push((folder, prefix));
        }
    }

    /// Adds the toolchain of a language, and makes that language's own tools use it. `has_compiler` says whether the
    /// sandbox has a C compiler.
    pub fn add_as(&self, language: Language, has_compiler: bool, provisions: &mut Provisions) {
        let home = match (&self.place, self.mount()) {
            (Place::HostFolder(folder), _) => folder.trim_end_matches("/bin").to_owned(),
            (_, Some((_, prefix))) => match language {
                Language::Java => format!("{prefix}/lib/jvm"),
                Language::Go => format!("{prefix}/go"),
                Language::Node | Language::Python | Language::Ruby | Language::Rust => prefix,
            },
            (_, None) => return,
        };
        match (&self.place, home.split_once("/toolchains/")) {
            // Told by its variable, rustup still understands `cargo +nightly`.
            (Place::HostFolder(_), Some((_, name))) if language == Language::Rust => {
                provisions.set("RUSTUP_TOOLCHAIN", name)
            }
            // The system's folders are on `PATH` already, and would hide every toolchain if they came first.
            (Place::HostFolder(folder), _) if ["/usr/bin", "/usr/local/bin"].contains(&folder.as_str()) => {}
            (Place::HostFolder(folder), _) => provisions.path.push(folder.clone()),
            (Place::HostDefault | Place::Conda { .. }, _) => self.add_to(provisions),
        }
        match language {
            Language::Java => provisions.set("JAVA_HOME", home),
            Language::Go => {
                provisions.set("GOROOT", home);
                if has_compiler && self.mount().is_some() {
                    // The package is built with cgo off, and `go test -race` needs it.
                    for (name, value) in [("CGO_ENABLED", "1"), ("CC", "cc"), ("CXX", "c++")] {
                        provisions.set(name, value);
                    }
                }
            }
            Language::Python => {
                // Without the exact version, uv would look for the pinned one, of which this may be only the nearest.
                if let Some(version) = &self.version {
                    provisions.set("UV_PYTHON", version.to_string());
                }
                provisions.set("POETRY_VIRTUALENVS_PREFER_ACTIVE_PYTHON", "true");
            }
            Language::Node | Language::Ruby | Language::Rust => {}
        }
    }
}
