//! `rondo carried`: prints the `carried.patch` of an earlier foreground run, which is no longer stored whole.

use std::{io::Write, path::Path, process::ExitCode};

use anyhow::Result;
use rondo_app::{App, Options, runs::carried};
use rondo_core::{ids::RunId, problem::Problem};

#[derive(clap::Args)]
#[command(after_help = "For a server's run, use `rondo artifacts RUN carried.patch`.")]
pub(crate) struct Args {
    /// The run's id
    run: RunId,
}

pub(crate) async fn run(Args { run }: Args, data: &Path) -> Result<ExitCode> {
    let app = App::open(data, Options::default()).await?;
    let patch = carried::rebuild(&app, run).await;
    app.store.close().await;
    let missing = || Problem::new(format!("there is no run {run} with a carried.patch"), "check its id, and --data");
    std::io::stdout().write_all(&patch?.ok_or_else(missing)?)?;
    Ok(ExitCode::SUCCESS)
}
