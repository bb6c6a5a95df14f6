//! Brings micromamba, the program that installs the packages of conda-forge.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use bzip2::read::MultiBzDecoder;
use rattler_conda_types::ChannelConfig;
use rondo_core::{problem::Problem, units::MIB};
use sha2::{Digest, Sha256};
use url::Url;

use crate::installs::{Draft, Installs, Observer};

const RELEASE: &str = "micromamba-2.9.0-0";
/// The folder of the channel for this processor, and the SHA-256 of the release's archive in it.
#[cfg(target_arch = "x86_64")]
const ARCHIVE: (&str, &str) = ("linux-64", "8761c382127e6363bd9e0a2451aa3ef90d071a79133f736e2f759a3bf13040dd");
#[cfg(target_arch = "aarch64")]
const ARCHIVE: (&str, &str) = ("linux-aarch64", "e705ffeed90ce0659eb546e4b1e1028c9eaf0bc9cc854867b19ac5ce0ba5852f");
const LARGEST_ARCHIVE: u64 = 64 * MIB;

/// Gives the address of conda-forge, or of the mirror that the host's settings name. It ends in no slash.
pub(super) fn channel(installs: &Installs) -> Result<Url> {
    let usual = || ChannelConfig::default_with_root_dir(PathBuf::new()).channel_alias.join("conda-forge");
    let channel = installs.sandboxes.host().registries.conda_forge.clone().map_or_else(usual, Ok)?;
    Ok(channel.as_str().trim_end_matches('/').parse()?)
}

/// Gives the folder that holds the program.
pub(super) async fn ensure(installs: &Installs, observer: Observer<'_>) -> Result<PathBuf> {
    // The name is none that a package could have.
    let name = format!("installer+{RELEASE}");
    installs.ensure(&name, &name, observer, |draft| download(installs, draft)).await
}

async fn download(installs: &Installs, draft: Draft<'_>) -> Result<()> {
    draft.observer.step("Fetching micromamba, which installs toolchains");
    let (platform, digest) = ARCHIVE;
    let url: Url = format!("{}/{platform}/{RELEASE}.tar.bz2", channel(installs)?).parse()?;
    let remedy = "let this machine reach conda-forge, or name a mirror of it with `channel_alias` in ~/.condarc";
    let archive = draft.observer.until_halted(installs.gateway.download(url.clone(), LARGEST_ARCHIVE)).await?;
    let archive = archive.map_err(|error| Problem::new(format!("cannot fetch {url}: {error:#}"), remedy))?;
    let is_genuine = hex::encode(Sha256::digest(&archive)) == digest;
    ensure!(is_genuine, Problem::new(format!("{url} is not the file that Rondo expects"), remedy));
    let program = draft.folder.join("made/micromamba");
    tokio::task::spawn_blocking(move || unpack(&archive, &program)).await?
}

fn unpack(archive: &[u8], program: &Path) -> Result<()> {
    let mut archive = tar::Archive::new(MultiBzDecoder::new(archive));
    let mut entry = archive.entries()?.flatten().find(|entry| entry.path_bytes().as_ref() == b"bin/micromamba");
    io::copy(entry.as_mut().context("the archive has no micromamba")?, &mut File::create(program)?)?;
    Ok(fs::set_permissions(program, Permissions::from_mode(0o755))?)
}
