//! This module starts git so that the caller's environment and hooks cannot redirect it.

use std::path::Path;

use anyhow::Result;
use rondo_sandbox::process;
use tokio::process::Command;

/// The fsck messages that a fetch ignores. git itself tolerates these faults, and the old commits of well-known
/// repositories have them. The checks for `.git`, `..` and `.gitmodules` stay on, because they guard against attacks.
#[rustfmt::skip]
const IGNORED_FSCK_MESSAGES: [&str; 26] = [
    "badDate", "badDateOverflow", "badEmail", "badFilemode", "badName", "badTagName", "badTimezone", "duplicateEntries",
    "extraHeaderEntry", "fullPathname", "gitattributesLarge", "gitattributesLineLength", "largePathname",
    "missingAuthor", "missingCommitter", "missingEmail", "missingNameBeforeEmail", "missingSpaceBeforeDate",
    "missingSpaceBeforeEmail", "missingTaggerEntry", "multipleAuthors", "nulInCommit", "nullSha1", "treeNotSorted",
    "zeroPaddedDate", "zeroPaddedFilemode",
];

/// Gives the options with which a fetch into a mirror checks and stores what it gets.
pub(super) fn fetch_options() -> Vec<String> {
    let ignored = IGNORED_FSCK_MESSAGES.iter().map(|fault| format!("fetch.fsck.{fault}=ignore"));
    ignored.chain(["fetch.unpackLimit=1".to_owned()]).flat_map(|setting| ["-c".to_owned(), setting]).collect()
}

pub(super) async fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    git_with_env(folder, &[], arguments).await
}

pub(super) async fn git_with_env(folder: &Path, env: &[(&str, &str)], arguments: &[&str]) -> Result<String> {
    process::output(&mut command(folder, env, arguments)).await
}

/// Runs git so that it ends, with its children, when the future is dropped or Rondo is killed. A transfer needs this,
/// because it must not go on after a stop.
pub(super) async fn git_tethered(folder: &Path, env: &[(&str, &str)], arguments: &[&str]) -> Result<String> {
    let (git, _tether) = process::tethered("git")?;
    process::output(&mut configure(git, folder, env, arguments)).await
}

pub(super) fn command(folder: &Path, env: &[(&str, &str)], arguments: &[&str]) -> Command {
    configure(process::command("git"), folder, env, arguments)
}

fn configure(mut git: Command, folder: &Path, env: &[(&str, &str)], arguments: &[&str]) -> Command {
    // git still reads the user's own settings, because it needs their `safe.directory`.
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
