//! The handle on the database, and the locks and the fence under which it writes.
//!
//! Invariant: a fenced store commits nothing once its run has been assigned anew or its worker's lease has lapsed.

use std::sync::Arc;

use anyhow::Context;
use futures_util::future::BoxFuture;
use rondo_core::{
    cluster::Assignment,
    ids::{Home, ProjectId},
};

use super::{
    cipher::Cipher,
    columns::FromRow,
    conn::{Conn, Tx},
    error::{Result, StoreError},
    pool::{Link, Pool},
    postgres::Database,
    shared_sync::SharedSync,
    sql::{Sql, sql},
};

#[derive(Clone)]
pub struct Store {
    pub(super) reader: Pool,
    pub(super) writer: Pool,
    pub(super) cipher: Cipher,
    /// The PostgreSQL database, for what needs a connection of its own. SQLite has none.
    pub(super) database: Option<Arc<Database>>,
    pub(super) sync: Option<Arc<SharedSync>>,
    pub(super) fence: Option<Fence>,
}

/// What a transaction locks. Two transactions that could touch the same rows take turns, so a rule that is decided in
/// one sees the effects of all earlier ones. SQLite has one writer, whatever the scope.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// The transaction reads or writes what projects share: an org, the order of the queue, or the workers.
    Installation,
    /// The transaction keeps to one project's rows, so other projects may write at the same time.
    Project(ProjectId),
}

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
        self.database.is_some()
    }

    pub async fn check_reachable(&self) -> Result<()> {
        sql!("SELECT 1").exists(&mut self.read()).await.map(drop)
    }

    /// Waits for the connections to close, which lets SQLite fold its log into the database file.
    pub async fn close(&self) {
        self.reader.close().await;
        self.writer.close().await;
    }

    /// Prepares for one statement that takes no lock. Only a fenced store needs the round trips of a transaction.
    pub(crate) async fn write_unlocked(&self) -> Result<Tx> {
        match self.fence {
            Some(_) => self.begin("BEGIN".into()).await,
            None => Ok(Tx(self.conn(Link::Pool(self.writer.clone())))),
        }
    }

    /// Prepares for two writes that are joined by `Sql::then`. They must check the fence themselves.
    pub(crate) async fn write_joined(&self) -> Result<Tx> {
        match &self.fence {
            Some(fence) if !(fence.is_leased)() => Err(StoreError::Superseded),
            _ if self.is_shared() => Ok(Tx(self.conn(Link::Pool(self.writer.clone())))),
            _ => self.write(Scope::Installation).await,
        }
    }

    pub(crate) fn database(&self) -> Result<&Database> {
        Ok(self.database.as_deref().context("only PostgreSQL can be shared")?)
    }

    fn begin(&self, statement: String) -> BoxFuture<'_, Result<Tx>> {
        Box::pin(async move {
            let mut tx = Tx(self.conn(self.writer.begin(statement).await?));
            if let Some(Fence { assignment: Assignment { run, epoch }, is_leased }) = &self.fence {
                // This locks the run's row, so that the run is not taken away before the transaction ends.
                let text = "SELECT id FROM runs WHERE id = $1 AND epoch = $2 AND worker IS NOT NULL FOR NO KEY UPDATE";
                if !sql!(text, run, epoch).exists(&mut tx).await? || !is_leased() {
                    return Err(StoreError::Superseded);
                }
            }
            Ok(tx)
        })
    }

    fn conn(&self, link: Link) -> Conn {
        Conn {
            link,
            cipher: self.cipher.clone(),
            is_shared: self.is_shared(),
            sync: self.sync.clone(),
            has_written: false,
        }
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

impl Sql {
    /// Runs a write that takes no lock. Gives the rows of its `RETURNING`, if it has one.
    pub(crate) async fn alone<T: FromRow>(self, store: &Store) -> Result<Vec<T>> {
        let mut tx = store.write_unlocked().await?;
        let returned = self.all(&mut tx).await?;
        tx.commit().await.map(|()| returned)
    }

    pub(crate) async fn run_alone(self, store: &Store) -> Result<()> {
        self.alone::<String>(store).await.map(drop)
    }
}
