//! This is the one place that starts processes on the host. Each begins with an empty environment, so no key can leak
//! into it.

use std::{
    ffi::OsStr,
    fs,
    io::{self, PipeWriter},
    path::Path,
    process::{ExitStatus, Stdio},
};

use anyhow::{Context, Result, bail};
use rondo_core::text;
use tokio::process::Command;
use walkdir::WalkDir;

/// The most entries that are removed in this process, which for so few is quicker than starting `rm`.
const SMALL_TREE: usize = 64;

/// Makes a command that has only the host's `PATH`, and that the terminal's Ctrl-C does not reach.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    // Given a bare name and a changed `PATH`, the standard library would fork, which costs milliseconds.
    let path = which::which(&program).unwrap_or_else(|_| program.as_ref().into());
    #[expect(clippy::disallowed_methods)]
    let mut command = Command::new(path);
    command.env_clear().envs(inherited(&["PATH"])).stdin(Stdio::null()).process_group(0).kill_on_drop(true);
    command
}

/// Makes a [`command`] for a program that has outside effects. The program and all its children are killed once the
/// returned pipe, its tether, is closed, as it is when Rondo is killed.
pub fn tethered(program: &str) -> io::Result<(Command, PipeWriter)> {
    let script =
        r#"exec 3<&0 </dev/null; { read -r _ <&3; kill -KILL 0; } & "$@" 3<&-; code=$?; kill $!; wait; exit $code"#;
    let (held, tether) = io::pipe()?;
    let mut command = command("sh");
    command.args(["-c", script, "sh", program]).stdin(held);
    Ok((command, tether))
}

/// Gives those of the named variables that are set on the host.
pub fn inherited(names: &[&str]) -> Vec<(String, String)> {
    names.iter().filter_map(|name| Some((name.to_string(), std::env::var(name).ok()?))).collect()
}

/// Runs a trusted program, and gives its stdout without the final line ends. If it fails, its stderr is the error.
pub async fn output(command: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&exact_output(command).await?).trim_end_matches('\n').to_owned())
}

/// Runs a trusted program as [`output`] does, but gives its stdout byte for byte.
pub async fn exact_output(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.as_std().get_program().display().to_string();
    let output = command.output().await.with_context(|| format!("cannot start {program}"))?;
    if !output.status.success() {
        bail!(failure_message(&output.stderr, output.status));
    }
    Ok(output.stdout)
}

/// Gives a failed program's stderr on one line, or its exit status if it printed nothing.
pub(crate) fn failure_message(stderr: &[u8], status: ExitStatus) -> String {
    match text::one_line(&String::from_utf8_lossy(stderr), 1000) {
        message if message.is_empty() => status.to_string(),
        message => message,
    }
}

/// Gives a folder its final name once all in it is on disk. Otherwise a power cut could leave that name on empty files.
pub async fn rename_synced(draft: &Path, name: &Path) -> Result<()> {
    output(command("sync").arg("-f").arg(draft)).await?;
    Ok(fs::rename(draft, name)?)
}

/// Removes a folder that a sandbox has written to, once nothing in it runs.
///
/// `rm` and `chmod` follow no link inside it, and cope with nesting that would exhaust a recursive remover's stack.
pub async fn remove_tree(path: &Path) -> Result<()> {
    let remove = || async { output(command("rm").args(["-rf", "--"]).arg(path)).await };
    let is_gone = path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
    if is_gone || remove_small_tree(path).is_ok() || remove().await.is_ok() {
        return Ok(());
    }
    // Folders without write permission, such as Go's module cache, stop an ordinary user.
    output(command("chmod").args(["-R", "u+rwX", "--"]).arg(path)).await?;
    remove().await.map(drop)
}

fn remove_small_tree(path: &Path) -> io::Result<()> {
    let entries = WalkDir::new(path).follow_root_links(false).into_iter().take(SMALL_TREE + 1);
    let entries = entries.collect::<Result<Vec<_>, _>>()?;
    if entries.len() > SMALL_TREE {
        return Err(io::ErrorKind::DirectoryNotEmpty.into());
    }
    entries.iter().rev().try_for_each(|entry| match entry.file_type().is_dir() {
        true => fs::remove_dir(entry.path()),
        false => fs::remove_file(entry.path()),
    })
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn a_tethered_program_and_its_children_end_with_the_tether() {
        let (mut shell, _tether) = tethered("sh").unwrap();
        assert_eq!(output(shell.args(["-c", "echo no >&2; exit 3"])).await.unwrap_err().to_string(), "no");

        let (mut shell, tether) = tethered("sh").unwrap();
        let mut child = shell.args(["-c", "sleep 999 & echo; wait"]).stdout(Stdio::piped()).spawn().unwrap();
        let mut printed = child.stdout.take().unwrap();
        printed.read_u8().await.unwrap();
        drop(tether);
        assert_eq!(printed.read(&mut [0]).await.unwrap(), 0);
    }
}
