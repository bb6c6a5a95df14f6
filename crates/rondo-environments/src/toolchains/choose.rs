//! Chooses between the host's toolchains and those of conda-forge.

use anyhow::{Result, bail};
use rondo_core::{
    problem::Problem,
    run::provisions::Provisions,
    toolchain::{Language, Requirement, Version},
};

use super::{
    conda, host,
    toolchain::{Place, Toolchain},
};
use crate::installs::{Installs, Observer};

const MOST_LINES_NAMED: usize = 8;

#[derive(Clone)]
pub struct Toolchains(pub Installs);

/// Gives the package of conda-forge that holds a language's toolchain.
fn package_of(language: Language) -> &'static str {
    match language {
        Language::Node => "nodejs",
        Language::Python => "python",
        // The package `go` would bring a C compiler of several hundred megabytes.
        Language::Go => "go-nocgo",
        Language::Java => "openjdk",
        Language::Ruby => "ruby",
        Language::Rust => "rust",
    }
}

/// Gives the program that knows where a language's packages come from.
fn package_manager_of(language: Language) -> &'static str {
    match language {
        Language::Node => "npm",
        Language::Python => "python3",
        Language::Go => "go",
        Language::Java => "mvn",
        Language::Ruby => "gem",
        Language::Rust => "cargo",
    }
}

impl Toolchains {
    /// Gives a toolchain that meets the requirement, or else the nearest of its line.
    pub async fn language(
        &self,
        language: Language,
        wanted: &Requirement,
        observer: Observer<'_>,
    ) -> Result<Toolchain> {
        let of_host = host::toolchains(&self.0, language, observer).await?;
        let best_of_host = |fits: &dyn Fn(&Version) -> bool| {
            of_host.iter().find(|toolchain| toolchain.version.as_ref().is_some_and(fits)).cloned()
        };
        if let Some(toolchain) = best_of_host(&|version| wanted.is_met_by(version)) {
            return Ok(toolchain);
        }
        let package = package_of(language);
        let near_on_host = best_of_host(&|version| wanted.admits_line_of(version));
        let installed = async {
            let version = self.choose_version(package, wanted, observer).await?;
            match &near_on_host {
                Some(near) if !version.as_ref().is_some_and(|version| wanted.is_met_by(version)) => Ok(near.clone()),
                _ => conda::install(&self.0, package, version.as_ref(), observer).await,
            }
        };
        match (installed.await, near_on_host.clone()) {
            (Err(error), Some(near)) if error.is::<Problem>() => Ok(near),
            (installed, _) => installed,
        }
    }

    /// Gives a language's toolchain from conda-forge, whatever the host has. An image has none of the host's.
    pub async fn installed(
        &self,
        language: Language,
        wanted: &Requirement,
        observer: Observer<'_>,
    ) -> Result<Toolchain> {
        self.package(package_of(language), wanted, observer).await
    }

    pub async fn package(&self, package: &str, wanted: &Requirement, observer: Observer<'_>) -> Result<Toolchain> {
        let version = self.choose_version(package, wanted, observer).await?;
        conda::install(&self.0, package, version.as_ref(), observer).await
    }

    /// Gives the host's toolchain just as its version manager chooses it, if the host has one.
    pub fn host_default(&self, language: Language) -> Option<Toolchain> {
        let has_it = self.0.sandboxes.host().has_program(host::main_program(language));
        has_it.then_some(Toolchain { version: None, place: Place::HostDefault })
    }

    /// Makes `network: registries` cover those of a language's package manager, where the host has no such program.
    /// `provisions` hold the toolchain.
    pub async fn open_registries(
        &self,
        language: Language,
        provisions: &Provisions,
        observer: Observer<'_>,
    ) -> Result<()> {
        if self.host_knows_registries(language, observer).await? {
            return Ok(());
        }
        // An image may be the repository's choice, so it has no say in which hosts are registries.
        let without_image = Provisions { image: None, ..provisions.clone() };
        host::report_registries(&self.0, package_manager_of(language), &without_image, observer).await
    }

    /// Does the same for a language that an image brings. A toolchain is installed only to be asked.
    pub async fn open_registries_for_image(&self, language: Language, observer: Observer<'_>) -> Result<()> {
        if self.host_knows_registries(language, observer).await? {
            return Ok(());
        }
        let any = Requirement { language: Some(language), constraints: Vec::new() };
        let mut provisions = Provisions::default();
        self.installed(language, &any, observer).await?.add_as(language, false, &mut provisions);
        if language == Language::Java {
            self.package("maven", &Requirement::default(), observer).await?.add_to(&mut provisions);
        }
        self.open_registries(language, &provisions, observer).await
    }

    async fn host_knows_registries(&self, language: Language, observer: Observer<'_>) -> Result<bool> {
        Ok(match language {
            // A distribution's Python may come without pip.
            Language::Python => !host::toolchains(&self.0, language, observer).await?.is_empty(),
            _ => self.0.sandboxes.host().has_program(package_manager_of(language)),
        })
    }

    /// Chooses among the channel's versions. One that is installed serves in place of a newer one of its line. Gives
    /// `None` for a package whose versions are not plain numbers.
    async fn choose_version(
        &self,
        package: &str,
        wanted: &Requirement,
        observer: Observer<'_>,
    ) -> Result<Option<Version>> {
        let mut installed = conda::installed(&self.0, package);
        installed.retain(|version| wanted.is_met_by(version));
        installed.sort();
        let pins_line =
            wanted.pinned().is_some_and(|pin| installed.iter().all(|it| pin.is_within(&wanted.line_of(it))));
        if pins_line && !installed.is_empty() {
            return Ok(installed.pop());
        }
        let offered = conda::offered(&self.0, package, observer).await?;
        match wanted.choose(&offered) {
            Some(best) => {
                let of_line = installed.into_iter().rfind(|version| wanted.line_of(version) == wanted.line_of(best));
                Ok(Some(of_line.unwrap_or_else(|| best.clone())))
            }
            None if wanted.constraints.is_empty() => Ok(None),
            None => {
                let mut lines: Vec<String> = offered.iter().rev().map(|it| wanted.line_of(it).to_string()).collect();
                lines.dedup();
                lines.truncate(MOST_LINES_NAMED);
                let name = wanted.language.map_or(package.to_owned(), |language| language.to_string());
                bail!(Problem::new(
                    format!("conda-forge has no {name} {wanted}, and its newest lines are {}", lines.join(", ")),
                    "ask for one of those, or use an `environment.image` that has this version",
                ))
            }
        }
    }
}
