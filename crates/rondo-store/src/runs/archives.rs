//! The archives that a run keeps for going on later or elsewhere. They are sealed, because they may hold secrets.

use std::{fs::File, path::Path};

use jiff::Timestamp;
use rondo_core::ids::RunId;
use tempfile::TempPath;
use uuid::Uuid;

use crate::{Conn, Result, Store, blobs::Blobs, db::sql::sql};

/// A kind of archive, of which a run or a candidate has at most one. Each has a column, and a folder of blobs.
#[derive(Clone, Copy)]
pub enum Archive {
    /// All that an unfinished run needs in order to go on with another worker.
    Checkpoint,
    /// The same for the candidate of this number.
    CandidateCheckpoint(u64),
    /// The agent's own record of its conversation, from which a message lets it go on.
    Conversation,
}

impl Archive {
    fn column(self) -> &'static str {
        match self {
            Self::Checkpoint | Self::CandidateCheckpoint(_) => "checkpoint",
            Self::Conversation => "conversation",
        }
    }

    /// Gives the table that has the column, and the condition for the row of the run `$1`.
    fn row(self) -> (&'static str, String) {
        match self {
            Self::Checkpoint | Self::Conversation => ("runs", "id = $1".to_owned()),
            Self::CandidateCheckpoint(number) => ("candidates", format!("run_id = $1 AND number = {number}")),
        }
    }

    pub fn folder(self, run: RunId) -> String {
        format!("{}s/{run}", self.column())
    }

    /// Replaces the run's earlier archive of this kind.
    pub async fn save(self, store: &Store, blobs: &Blobs, run: RunId, archive: File) -> Result<()> {
        let key = format!("{}/{}", self.folder(run), Uuid::now_v7());
        let _removed_unless_sent = blobs.is_remote().then(|| TempPath::try_from_path(blobs.path(&key))).transpose()?;
        let writer = blobs.clone();
        let cipher = store.cipher().clone();
        let label = key.clone();
        let seal = move || writer.put_with(&label, |sealed| Ok(cipher.seal_stream(&label, archive, sealed)?));
        tokio::task::spawn_blocking(seal).await??;
        blobs.publish(&key).await?;
        let earlier = self.key(store, run).await?;
        let (table, row) = self.row();
        sql!(format!("UPDATE {table} SET {} = $2 WHERE {row}", self.column()), run, key).run_alone(store).await?;
        if let Some(earlier) = earlier { blobs.remove(&earlier).await } else { Ok(()) }
    }

    /// Writes the run's archive to a file, and tells whether it has one.
    pub async fn load(self, store: &Store, blobs: &Blobs, run: RunId, into: &Path) -> Result<bool> {
        let Some(key) = self.key(store, run).await? else { return Ok(false) };
        let Some(sealed) = blobs.local_copy(&key).await? else { return Ok(false) };
        let cipher = store.cipher().clone();
        let source = File::open(&sealed.path)?;
        let archive = File::create(into)?;
        tokio::task::spawn_blocking(move || cipher.open_stream(&key, source, archive)).await?.map(|()| true)
    }

    /// Gives the key of the blob that holds the run's archive, if it has one.
    pub async fn key(self, store: &Store, run: RunId) -> Result<Option<String>> {
        let (table, row) = self.row();
        sql!(format!("SELECT {} FROM {table} WHERE {row}", self.column()), run).one(&mut store.read()).await
    }
}

/// Lists the next runs that finished before `time`, and still have their conversation.
pub async fn with_conversation_from_before(db: &mut Conn, time: Timestamp) -> Result<Vec<RunId>> {
    sql!("SELECT id FROM runs WHERE conversation IS NOT NULL AND finished_at < $1 LIMIT 100", time).all(db).await
}

/// The blob goes first, so that a crash in between leaves none that no row names.
pub async fn delete_conversation(store: &Store, blobs: &Blobs, run: RunId) -> Result<()> {
    blobs.remove_folder(&Archive::Conversation.folder(run)).await?;
    sql!("UPDATE runs SET conversation = NULL WHERE id = $1", run).run_alone(store).await
}
