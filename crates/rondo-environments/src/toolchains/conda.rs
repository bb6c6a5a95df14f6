//! Lists and installs the packages of conda-forge.
//!
//! A package may have install scripts, so micromamba runs in a sandbox that reaches only the channel. No two installs
//! share a download cache, so that one package's script cannot change another's files.

use std::{fs, time::Duration};

use anyhow::{Result, bail};
use rondo_core::{
    catalog::resources::RegistryAccess,
    definition::{HostRule, Network},
    problem::Problem,
    toolchain::Version,
};

use super::{
    micromamba,
    toolchain::{Place, Toolchain, prefix_of},
};
use crate::installs::{Answer, Draft, Installs, Observer, Reach};

const LIST_KEPT_FOR: Duration = Duration::from_hours(24);

/// Gives the versions that the channel has of a package. An old list serves while the channel cannot be reached.
pub(super) async fn offered(installs: &Installs, package: &str, observer: Observer<'_>) -> Result<Vec<Version>> {
    let question = format!("versions of {package} at {}", micromamba::channel(installs)?);
    let ask = installs.in_draft(package, observer, |draft| async move {
        observer.step(&format!("Looking up conda:{package}"));
        let list = run(installs, &draft, &["list_versions", package], "listing").await?;
        if list.trim().is_empty() {
            bail!(Problem::new(
                format!("conda-forge has no package `{package}` for this machine"),
                "check its name in `environment.tools`"
            ));
        }
        Ok(list)
    });
    let list = match installs.answer(&question, LIST_KEPT_FOR, ask).await? {
        Answer::Current(list) => list,
        // It is saved anew, so that not every run waits for a channel that does not answer.
        Answer::Outdated(list) => installs.save_answer(&question, &list).map(|()| list)?,
    };
    Ok(list.lines().filter_map(|version| version.parse().ok()).collect())
}

/// Gives the versions of a package that are installed.
pub(super) fn installed(installs: &Installs, package: &str) -> Vec<Version> {
    let names = fs::read_dir(&installs.root).into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter_map(|name| name.to_str()?.strip_prefix(package)?.strip_prefix('@')?.parse().ok()).collect()
}

/// Installs a package, unless it is installed already. With no version, it takes the newest.
pub(super) async fn install(
    installs: &Installs,
    package: &str,
    version: Option<&Version>,
    observer: Observer<'_>,
) -> Result<Toolchain> {
    let name = &version.map_or(package.to_owned(), |version| format!("{package}@{version}"));
    let make = |draft| async move {
        observer.step(&format!("Installing conda:{name}"));
        let exact = version.map(Version::to_string).unwrap_or_default();
        run(installs, &draft, &["install", package, &exact], name).await.map(drop)
    };
    let folder = installs.ensure(package, name, observer, make).await?;
    Ok(Toolchain { version: version.cloned(), place: Place::Conda { package: package.to_owned(), folder } })
}

async fn run(installs: &Installs, draft: &Draft<'_>, arguments: &[&str], name: &str) -> Result<String> {
    let installer = micromamba::ensure(installs, draft.observer).await?;
    let channel = micromamba::channel(installs)?;
    let prefix = prefix_of(name);
    let argv = [&["bash", "-c", include_str!("../scripts/conda.sh"), "bash"], arguments].concat();
    let spec = draft.spec(&argv, &prefix).read_only(installer, "/rondo/installer");
    // The channel is the machine's own setting, so it may be at a private address and has the machine's login.
    let reach = Reach {
        network: Network { hosts: Vec::from_iter(HostRule::of(&channel)), ..Network::default() },
        is_operators: true,
        registries: RegistryAccess { has_machine_logins: true, ..RegistryAccess::default() },
    };
    let done = draft.run(spec.env("PREFIX", prefix).env("CHANNEL", channel.as_str()), reach, None).await?;
    Ok(done.map_err(|failure| {
        let message =
            format!("conda:{} could not be installed ({}):\n    {}", arguments[1], failure.ending, failure.output);
        Problem::new(message, format!("check that this machine reaches {channel}, or choose another version"))
    })?)
}
