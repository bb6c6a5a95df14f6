//! The handle on the database, and its transactions.
//!
//! Invariant: a fenced store commits nothing once its run has been assigned anew or its worker's lease has lapsed.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use futures_util::future::BoxFuture;
use rondo_core::{
    cluster::Assignment,
    ids::{Home, ProjectId},
};
use sqlx::{Any, AnyPool, AssertSqlSafe, Executor, Transaction};
use url::Url;

use super::{
    cipher::Cipher,
    error::{Result, StoreError},
};

#[derive(Clone)]
pub struct Store {
    pub(super) reader: AnyPool,
    pub(super) writer: AnyPool,
    pub(super) cipher: Cipher,
    /// The address of a PostgreSQL database, for what needs a connection of its own. SQLite has none.
    pub(super) address: Option<Arc<Url>>,
    pub(super) fence: Option<Fence>,
}

/// What a transaction locks. Two transactions that could touch the same rows take turns, so a rule that is decided in
/// one sees the effects of all earlier ones. SQLite has one writer, whatever the scope.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// The transaction reads or writes what projects share: an org, the capacity, the queue or the workers.
    Installation,
    /// The transaction keeps to one project's rows, so other projects may write at the same time.
    Project(ProjectId),
}

/// Where statements go: into a transaction, or else to any free connection.
pub struct Conn {
    pub(super) link: Link,
    pub(crate) cipher: Cipher,
    pub(crate) is_shared: bool,
}

pub(super) enum Link {
    Pool(AnyPool),
    Transaction(Transaction<'static, Any>),
}

/// A transaction that may write. Dropping it without a commit rolls it back.
pub struct Tx(Conn);

/// The check that lets only one worker act for a run.
#[derive(Clone)]
pub(super) struct Fence {
    assignment: Assignment,
    is_leased: Arc<dyn Fn() -> bool + Send + Sync>,
}

impl Store {
    pub fn read(&self) -> Conn {
        self.conn(Link::Pool(self.reader.clone()))
    }

    /// Waits for the lock of `scope`, and begins a transaction that holds it.
    pub fn write(&self, scope: Scope) -> BoxFuture<'_, Result<Tx>> {
        self.begin(match scope {
            _ if !self.is_shared() => "BEGIN IMMEDIATE".into(),
            Scope::Installation => "BEGIN; SELECT pg_advisory_xact_lock(1)".into(),
            Scope::Project(ProjectId(id)) => {
                format!("BEGIN; SELECT pg_advisory_xact_lock_shared(1); SELECT pg_advisory_xact_lock(3, {id})")
            }
        })
    }

    /// Gives the same store for a worker's run. It checks the assignment and the lease in every write.
    pub fn fenced(&self, assignment: Assignment, is_leased: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { fence: Some(Fence { assignment, is_leased: Arc::new(is_leased) }), ..self.clone() }
    }

    pub fn assignment(&self) -> Option<Assignment> {
        self.fence.as_ref().map(|fence| fence.assignment)
    }

    pub fn cipher(&self) -> &Cipher {
        &self.cipher
    }

    /// Whether other machines may use the database too.
    pub fn is_shared(&self) -> bool {
        self.address.is_some()
    }

    pub async fn check_reachable(&self) -> Result<()> {
        Ok(self.reader.execute("SELECT 1").await.map(drop)?)
    }

    /// Waits for the connections to close, which lets SQLite fold its log into the database file.
    pub async fn close(&self) {
        self.reader.close().await;
        self.writer.close().await;
    }

    /// Prepares for one statement that takes no lock. Only a fenced store needs the two round trips of a transaction.
    pub(crate) async fn write_unlocked(&self) -> Result<Tx> {
        match self.fence {
            Some(_) => self.begin("BEGIN".into()).await,
            None => Ok(Tx(self.conn(Link::Pool(self.writer.clone())))),
        }
    }

    fn begin(&self, statement: String) -> BoxFuture<'_, Result<Tx>> {
        Box::pin(async move {
            let mut transaction = self.writer.begin_with(AssertSqlSafe(statement)).await?;
            if let Some(Fence { assignment, is_leased }) = &self.fence {
                // This locks the run's row, so that the run is not taken away before the transaction ends.
                let sql = "SELECT id FROM runs WHERE id = $1 AND epoch = $2 AND worker IS NOT NULL FOR NO KEY UPDATE";
                let query = sqlx::query(sql).bind(assignment.run.to_string()).bind(assignment.epoch.cast_signed());
                if query.fetch_optional(&mut *transaction).await?.is_none() || !is_leased() {
                    return Err(StoreError::Superseded);
                }
            }
            Ok(Tx(self.conn(Link::Transaction(transaction))))
        })
    }

    fn conn(&self, link: Link) -> Conn {
        Conn { link, cipher: self.cipher.clone(), is_shared: self.is_shared() }
    }
}

impl From<Home> for Scope {
    fn from(home: Home) -> Self {
        Self::Project(home.project())
    }
}

impl From<ProjectId> for Scope {
    fn from(project: ProjectId) -> Self {
        Self::Project(project)
    }
}

impl Tx {
    pub fn commit(self) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move {
            match self.0.link {
                Link::Transaction(transaction) => Ok(transaction.commit().await?),
                Link::Pool(_) => Ok(()),
            }
        })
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
