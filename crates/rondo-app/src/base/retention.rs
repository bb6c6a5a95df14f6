//! How long each thing that grows is kept.

use std::{fs, io::ErrorKind, path::Path, time::Duration};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

const DAY: Duration = Duration::from_hours(24);
/// A server records its retention here, so that the commands which work on its data folder remove nothing that it
/// keeps.
const FILE: &str = "retention.json";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Retention {
    /// How many of a loop's latest runs keep their transcript.
    pub transcripts: u32,
    /// How many of a loop's latest runs have their `carried.patch` stored whole. The others are made on request.
    pub carried_patches: u32,
    /// How long a cached setup, an install or a mirror may go unused.
    pub caches: Duration,
    /// How long the files that no patch could hold are kept.
    pub workspaces: Duration,
    /// How long after a run's end a message can still resume its agent's conversation.
    pub conversations: Duration,
    /// How long model calls are kept one by one. After that only each run's sums are.
    pub calls: Duration,
    pub audit: Duration,
    /// How long a finished run is kept with all its artifacts. With none, it is kept for ever.
    pub records: Option<Duration>,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            transcripts: 1000,
            carried_patches: 1,
            caches: 14 * DAY,
            workspaces: 30 * DAY,
            conversations: 14 * DAY,
            calls: 90 * DAY,
            audit: 400 * DAY,
            records: None,
        }
    }
}

impl Retention {
    /// Gives the retention of the server that last used a data folder, or else the default.
    pub fn recorded_in(data: &Path) -> Result<Self> {
        let path = data.join(FILE);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            read => read.map_err(anyhow::Error::from).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        }
        .with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn record_in(&self, data: &Path) -> Result<()> {
        let draft = tempfile::NamedTempFile::new_in(data)?;
        serde_json::to_writer(&draft, self)?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(data.join(FILE)).map(drop)?)
    }
}
