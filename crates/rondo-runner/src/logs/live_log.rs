//! Copies the transcript of a run on a worker into the database as it grows, for the servers and for the next worker.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use rondo_app::Blob;
use rondo_core::{ids::RunId, units::KIB};
use rondo_store::{Store, cluster::live_logs};
use tokio_util::task::AbortOnDropHandle;

const SHARED_EVERY: Duration = Duration::from_millis(500);
const LARGEST_PIECE: u64 = 64 * KIB;

/// Copies the transcript at intervals, until the handle is dropped.
pub(crate) fn share_continuously(store: Store, run: RunId, transcript: PathBuf) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        let mut shared = 0;
        loop {
            tokio::time::sleep(SHARED_EVERY).await;
            if transcript.metadata().is_ok_and(|file| file.len() > shared) {
                // The run's own steps report a database that fails.
                shared = share(&store, run, &transcript).await.unwrap_or(shared);
            }
        }
    }))
}

/// Copies the part of the transcript that the database lacks, and gives the number of bytes that the database then has.
pub(crate) async fn share(store: &Store, run: RunId, transcript: &Path) -> Result<u64> {
    let mut offset = live_logs::length(&mut store.read(), run).await?;
    while let Some(rest) = Blob::of_file(transcript, offset).await?.filter(|rest| rest.bytes > 0) {
        let piece = rest.read(LARGEST_PIECE).await?;
        live_logs::append(store, run, offset, &piece).await?;
        offset += piece.len() as u64;
    }
    Ok(offset)
}

/// Writes the database's copy of the transcript into a file.
pub(crate) async fn restore(store: &Store, run: RunId, transcript: &Path) -> Result<()> {
    let mut file = File::create(transcript)?;
    loop {
        match live_logs::read(&mut store.read(), run, file.metadata()?.len()).await? {
            piece if piece.is_empty() => return Ok(()),
            piece => file.write_all(&piece)?,
        }
    }
}
