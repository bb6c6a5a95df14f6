//! Starts git so that the caller's environment and hooks cannot redirect it.

use std::path::Path;

use anyhow::Result;
use rondo_sandbox::process;
use tokio::process::Command;

/// Faults of old commits and trees that git itself lives with, and that famous repositories have. The checks for `.git`,
/// `..` and `.gitmodules` stay, because those guard against attacks.
#[rustfmt::skip]
const HARMLESS_FAULTS: [&str; 26] = [
    "badDate", "badDateOverflow", "badEmail", "badFilemode", "badName", "badTagName", "badTimezone", "duplicateEntries",
    "extraHeaderEntry", "fullPathname", "gitattributesLarge", "gitattributesLineLength", "largePathname",
    "missingAuthor", "missingCommitter", "missingEmail", "missingNameBeforeEmail", "missingSpaceBeforeDate",
    "missingSpaceBeforeEmail", "missingTaggerEntry", "multipleAuthors", "nulInCommit", "nullSha1", "treeNotSorted",
    "zeroPaddedDate", "zeroPaddedFilemode",
];

/// The options with which a fetch into a mirror checks and stores what it gets.
pub(crate) fn fetch_options() -> Vec<String> {
    let ignored = HARMLESS_FAULTS.iter().map(|fault| format!("fetch.fsck.{fault}=ignore"));
    ignored.chain(["fetch.unpackLimit=1".to_owned()]).flat_map(|setting| ["-c".to_owned(), setting]).collect()
}

pub(crate) async fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    git_with(folder, &[], arguments).await
}

pub(crate) async fn git_with(folder: &Path, env: &[(&str, &str)], arguments: &[&str]) -> Result<String> {
    process::output(&mut command(folder, env, arguments)).await
}

/// For a transfer, which must not go on after a stop.
pub(crate) async fn git_tethered(folder: &Path, env: &[(&str, &str)], arguments: &[&str]) -> Result<String> {
    let (git, _tether) = process::tethered("git")?;
    process::output(&mut prepared(git, folder, env, arguments)).await
}

pub(crate) fn command(folder: &Path, env: &[(&str, &str)], arguments: &[&str]) -> Command {
    prepared(process::command("git"), folder, env, arguments)
}

fn prepared(mut git: Command, folder: &Path, env: &[(&str, &str)], arguments: &[&str]) -> Command {
    // The user's own settings are kept for `safe.directory`.
    git.envs(process::inherited(&["HOME", "XDG_CONFIG_HOME", "SUDO_UID"]))
        .envs(env.iter().copied())
        .env("GIT_TERMINAL_PROMPT", "0")
        .env("LC_ALL", "C")
        .arg("-C")
        .arg(folder);
    for setting in ["core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false"] {
        git.args(["-c", setting]);
    }
    git.arg("--no-optional-locks").args(arguments);
    git
}
