//! The handles through which statements are sent.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use futures_util::future::BoxFuture;

use super::{cipher::Cipher, error::Result, pool::Link, shared_sync::SharedSync};

/// Where statements go: into a transaction, or else to any free connection.
pub struct Conn {
    pub(super) link: Link,
    pub(crate) cipher: Cipher,
    pub(crate) is_shared: bool,
    /// What makes a commit durable, for SQLite.
    pub(super) sync: Option<Arc<SharedSync>>,
    /// Whether a statement may have changed a row.
    pub(super) has_written: bool,
}

/// A transaction that may write. Dropping it without a commit rolls it back.
pub struct Tx(pub(super) Conn);

impl Tx {
    /// Returns once the transaction is on disk.
    pub fn commit(self) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move {
            let Conn { link, sync, has_written, .. } = self.0;
            link.commit().await?;
            match sync.filter(|_| has_written) {
                Some(sync) => sync.after_commit().await,
                None => Ok(()),
            }
        })
    }

    /// Makes the commit wait for the disk even if nothing is written. On SQLite, rows can be read before they are on
    /// disk, so the answer to a repeated request needs this.
    pub fn require_sync(&mut self) {
        self.0.has_written = true;
    }

    /// Commits so that the transaction outlasts this process. On SQLite it only reaches the disk with the next one.
    pub(crate) async fn commit_with_next_sync(mut self) -> Result<()> {
        self.0.sync = None;
        self.commit().await
    }
}

impl Deref for Tx {
    type Target = Conn;

    fn deref(&self) -> &Conn {
        &self.0
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut Conn {
        &mut self.0
    }
}
