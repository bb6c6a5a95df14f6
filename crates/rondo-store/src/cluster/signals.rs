//! How processes that share a database wake each other and take turns.

use std::time::Duration;

use rondo_core::ids::LoopId;
use sqlx::{Executor, PgConnection, postgres::PgListener};

use crate::{
    Result, Store, Tx,
    db::{postgres, sql::sql},
};

#[derive(Clone, Copy)]
pub enum Channel {
    /// It tells workers that a run has been told to end, or has lost its worker.
    Workers,
    /// It tells servers that a slot has come free, or that a loop has changed.
    Changes,
}

/// A signal can be lost, so whoever listens also looks by the clock.
pub struct Listener(PgListener);

/// A lock that one process at a time may hold. It ends when this is dropped, or with its connection.
pub struct NamedLock(PgConnection);

impl Channel {
    fn name(self) -> &'static str {
        match self {
            Self::Workers => "rondo_workers",
            Self::Changes => "rondo_changes",
        }
    }
}

/// The signal is sent when the transaction commits. With SQLite there is one server, and nobody to tell.
pub async fn send(tx: &mut Tx, channel: Channel, about: Option<LoopId>) -> Result<()> {
    if tx.is_shared {
        sql!("SELECT 1 FROM pg_notify($1, COALESCE($2, ''))", channel.name(), about).run(tx).await?;
    }
    Ok(())
}

impl Listener {
    pub async fn open(store: &Store, channel: Channel) -> Result<Self> {
        let mut listener = PgListener::connect_with(&store.database()?.pool(1)?).await?;
        listener.listen(channel.name()).await?;
        Ok(Self(listener))
    }

    /// Waits for a signal, and gives the loop that it is about, if there is one.
    pub async fn next(&mut self) -> Result<Option<LoopId>> {
        Ok(self.0.recv().await?.payload().parse().ok())
    }
}

impl NamedLock {
    /// Waits for the lock. A holder that has not called [`Self::is_held`] for `longest` loses it.
    pub async fn acquire(store: &Store, name: &str, longest: Duration) -> Result<Self> {
        let mut connection = store.database()?.connect().await?;
        let limit = sqlx::query("SELECT set_config('idle_session_timeout', $1, false)");
        connection.execute(limit.bind(longest.as_millis().to_string())).await?;
        connection.execute(sqlx::query("SELECT pg_advisory_lock(2, hashtext($1))").bind(name)).await?;
        Ok(Self(connection))
    }

    pub async fn is_held(&mut self) -> bool {
        matches!(tokio::time::timeout(postgres::CONNECT_TIME, postgres::check_writable(&mut self.0)).await, Ok(Ok(())))
    }
}
