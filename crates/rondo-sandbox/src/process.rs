//! The one place that starts processes on the host. Each begins with an empty environment, so no key can leak into it.

use std::{
    ffi::OsStr,
    io,
    path::Path,
    process::{ExitStatus, Stdio},
};

use anyhow::{Context, Result, bail};
use rondo_core::text;
use tokio::process::Command;

/// A command that has only the host's `PATH`, and that the terminal's Ctrl-C does not reach.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    #[expect(clippy::disallowed_methods)]
    let mut command = Command::new(program);
    command.env_clear().envs(inherited(&["PATH"])).stdin(Stdio::null()).process_group(0).kill_on_drop(true);
    command
}

/// Those of the named variables that are set on the host.
pub fn inherited(names: &[&str]) -> Vec<(String, String)> {
    names.iter().filter_map(|name| Some((name.to_string(), std::env::var(name).ok()?))).collect()
}

/// What a trusted program printed, or its complaint as the error.
pub async fn output(command: &mut Command) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let output = command.output().await.with_context(|| format!("cannot start {program}"))?;
    if !output.status.success() {
        bail!(complaint(&output.stderr, output.status));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
}

pub(crate) fn complaint(stderr: &[u8], status: ExitStatus) -> String {
    match text::one_line(&String::from_utf8_lossy(stderr), 1000) {
        said if said.is_empty() => status.to_string(),
        said => said,
    }
}

/// Removes a folder that a sandbox has written to, once nothing in it runs.
///
/// `rm` and `chmod` follow no link inside it, and cope with nesting that would exhaust a recursive remover's stack.
pub async fn remove_tree(path: &Path) -> Result<()> {
    let remove = || async { output(command("rm").args(["-rf", "--"]).arg(path)).await };
    if path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) || remove().await.is_ok() {
        return Ok(());
    }
    // Folders without write permission, such as Go's module cache, stop an ordinary user.
    output(command("chmod").args(["-R", "u+rwX", "--"]).arg(path)).await?;
    remove().await.map(drop)
}
