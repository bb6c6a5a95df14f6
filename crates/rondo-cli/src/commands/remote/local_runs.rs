//! Answers the commands about runs from the data folder, for the runs of `rondo run`, which no server shows.
//!
//! Each function that answers a command tells whether the data folder had what was asked for.

use std::{path::Path, time::Duration};

use anyhow::Result;
use rondo_app::{App, DataFolder, Options, runs};
use rondo_core::{
    run::{Run, RunStatus},
    text,
};
use serde_json::json;

use super::{
    client::Answer,
    print::{self, Printer},
    runs::{ArtifactsArgs, LogsArgs, print_artifacts, print_runs},
};
use crate::show;

const LISTED: u64 = 20;
const CHUNK: u64 = 1 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Opens the data folder, unless it has no installation of its own or the commands are meant for another machine.
pub(super) async fn open(data: &Path) -> Result<Option<App>> {
    let folder = DataFolder(data.to_owned());
    if std::env::var_os("RONDO_URL").is_some() || !folder.database().exists() || folder.migration_mark().exists() {
        return Ok(None);
    }
    Ok(Some(App::open(data, Options::default()).await?))
}

pub(super) async fn list(app: &App, print: &Printer, loop_name: &str) -> Result<bool> {
    let Some(found) = runs::local::of_foreground_loop(app, loop_name, LISTED).await? else { return Ok(false) };
    print_runs(print, &found.iter().map(Answer::of).collect::<Vec<_>>()).map(|()| true)
}

pub(super) async fn logs(app: &App, print: &Printer, args: &LogsArgs) -> Result<bool> {
    let Some(Run { id, mut status, .. }) = runs::local::find(app, &args.run).await? else { return Ok(false) };
    let mut offset = 0;
    loop {
        let mut bytes = runs::artifacts::transcript(app, id, offset, CHUNK).await?;
        text::drop_partial_character(&mut bytes);
        offset += bytes.len() as u64;
        let text = String::from_utf8_lossy(&bytes);
        if bytes.is_empty() && (!args.follow || matches!(status, RunStatus::Waiting | RunStatus::Finished)) {
            return Ok(true);
        } else if bytes.is_empty() {
            tokio::time::sleep(POLL_INTERVAL).await;
            status = runs::view(app, id).await?.status;
        } else if print.json {
            show::out(json!({"log": text}));
        } else if print::write(text::plain(&text).as_bytes()).is_err() {
            return Ok(true);
        }
    }
}

pub(super) async fn artifacts(app: &App, print: &Printer, args: &ArtifactsArgs) -> Result<bool> {
    let Some(run) = runs::local::find(app, &args.run).await? else { return Ok(false) };
    match &args.name {
        None => print_artifacts(print, &Answer::of(&run))?,
        Some(name) => print::write_text(&runs::artifacts::open(app, run.id, name, 0).await?.read(u64::MAX).await?)?,
    }
    Ok(true)
}
