//! `rondo migrate`: moves an embedded installation to PostgreSQL and S3.

use std::{path::Path, process::ExitCode, time::Duration};

use anyhow::Result;
use rondo_app::Storage;
use rondo_core::text::counted;
use rondo_runner::migrate;

use crate::{cluster::StorageArgs, show};

/// How long a database that is down is waited for.
const DATABASE_WAIT: Duration = Duration::from_mins(1);

#[derive(clap::Args)]
#[command(
    after_help = "Stop the server first, and give a database that Rondo has not used. Nothing is removed from the data folder.",
    mut_arg("database", |database| database.required(true))
)]
pub(crate) struct Args {
    #[command(flatten)]
    storage: StorageArgs,
}

pub(crate) async fn run(args: Args, data: &Path, json: bool) -> Result<ExitCode> {
    let storage = args.storage.open(DATABASE_WAIT).await?;
    if matches!(storage, Storage::Shared { bucket: None, .. }) {
        show::note(
            "with no --blobs, every server and worker must share this data folder, and no bucket can be added later",
        );
    }
    let copied = migrate(data, storage).await?;
    if json {
        show::json(&copied);
    } else {
        let rows = counted(copied.rows, "row");
        let blobs = counted(copied.blobs, "blob");
        show::out(format_args!("Copied {rows} and {blobs}, and read each back."));
        if copied.unfinished_runs > 0 {
            show::out(format_args!("Workers will take up {}.", counted(copied.unfinished_runs, "unfinished run")));
        }
        let folder = show::quoted(data);
        show::out(format_args!(
            "Start the first server on {folder}. It writes join.json there, with which the others join."
        ));
    }
    Ok(ExitCode::SUCCESS)
}
