//! `rondo backup` and `rondo restore`: write a data folder to one archive, and fill an empty one from it.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use rondo_app::operator::backup;
use rondo_core::{text::counted, units::show_size};
use serde_json::json;

use crate::show;

#[derive(clap::Args)]
pub(crate) struct BackupArgs {
    /// The archive to write, like rondo.tar.gz. It holds the keys to every secret
    file: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct RestoreArgs {
    /// An archive from `rondo backup`
    file: PathBuf,
    /// Pause every active loop, because a backup knows nothing of later stops and spend. This is the default
    #[arg(long)]
    paused: bool,

    /// Leave active the loops that were active at the backup, even if they have been stopped since
    #[arg(long, conflicts_with = "paused")]
    active: bool,
}

pub(crate) async fn write(BackupArgs { file }: BackupArgs, data: &Path, json: bool) -> Result<ExitCode> {
    let bytes = backup::write(data, &file).await?;
    if json {
        show::json(&json!({"bytes": bytes}));
    } else {
        show::out(format_args!(
            "Wrote {} ({}). It opens every secret, so keep it safe.",
            show::quoted(&file),
            show_size(bytes)
        ));
    }
    Ok(ExitCode::SUCCESS)
}

pub(crate) async fn restore(
    RestoreArgs { file, active, .. }: RestoreArgs,
    data: &Path,
    json: bool,
) -> Result<ExitCode> {
    let restored = backup::restore(&file, data, !active).await?;
    if json {
        show::json(&restored);
    } else {
        let runs = counted(restored.interrupted_runs, "run");
        let loops = counted(restored.paused_loops, "loop");
        show::out(format_args!(
            "Restored into {}. Ended {runs} that had been under way, and paused {loops}.",
            show::quoted(data)
        ));
    }
    if restored.paused_loops > 0 {
        show::note("resume each loop that should run again, with `rondo resume NAME`");
    }
    Ok(ExitCode::SUCCESS)
}
