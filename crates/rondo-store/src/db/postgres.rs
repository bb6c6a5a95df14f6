//! Connects to PostgreSQL as it is usually deployed: behind a pooler, with a private CA, and with a standby to fail over to.

use std::time::Duration;

use rondo_core::problem::Problem;
use sqlx::{
    ConnectOptions, Executor, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use url::Url;

use super::error::Result;

pub(crate) const CONNECT_TIME: Duration = Duration::from_secs(10);
/// A connection that was at work a moment ago is used untested, which spares a busy process every other round trip.
const TRUSTED_FOR: Duration = Duration::from_millis(20);
/// A process that freezes while it holds a lock must hold up the others only briefly.
const SETTINGS: &str = "SET idle_in_transaction_session_timeout = '10s'";
const READ_ONLY: &str = "it is read-only, as a standby is";

/// A PostgreSQL database, and how a process uses it.
#[derive(Clone)]
pub struct Database {
    pub url: Url,
    /// How long a query waits for a database that is down.
    pub patience: Duration,
    /// The most connections for queries. Those that listen or hold a lock for long come on top.
    pub connections: u32,
}

impl Database {
    /// Makes a pool that holds only connections which can write. After a failover, the old primary may live on as a
    /// standby, and the pool then waits until the address leads to the new one.
    pub(crate) fn pool(&self, size: u32) -> Result<PgPool> {
        let options = PgPoolOptions::new()
            .max_connections(size)
            .acquire_timeout(self.patience)
            .test_before_acquire(false)
            .after_connect(|connection, _| {
                Box::pin(async move {
                    connection.execute(SETTINGS).await?;
                    check_writable(connection).await
                })
            })
            .before_acquire(|connection, about| {
                Box::pin(async move { Ok(about.idle_for < TRUSTED_FOR || check_writable(connection).await.is_ok()) })
            });
        Ok(options.connect_lazy_with(self.options()?))
    }

    /// Opens a connection that stands outside the pools. It says what is wrong, where a pool would only give up.
    pub(crate) async fn connect(&self) -> Result<PgConnection> {
        let open = async {
            // Waiting for a lock would be logged as a slow statement.
            let mut connection = self.options()?.disable_statement_logging().connect().await?;
            check_writable(&mut connection).await.map(|()| connection)
        };
        let cause = match tokio::time::timeout(CONNECT_TIME, open).await {
            Ok(Ok(connection)) => return Ok(connection),
            Ok(Err(sqlx::Error::InvalidArgument(cause))) => cause,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it does not answer".to_owned(),
        };
        let remedy = match cause.as_str() {
            READ_ONLY => "give --database the address that always leads to the primary",
            _ if cause.contains("UnknownIssuer") => {
                "add `sslrootcert=FILE` with its CA's certificate to the URL, or make this machine trust that CA"
            }
            _ => "check --database, and that the server runs",
        };
        Err(Problem::new(format!("cannot connect to PostgreSQL at {}: {cause}", self.shown()), remedy).into())
    }

    /// Gives the address without its login and its options, either of which may hold a password.
    pub(super) fn shown(&self) -> String {
        let url = &self.url;
        format!("{}:{}{}", url.host_str().unwrap_or("localhost"), url.port().unwrap_or(5432), url.path())
    }

    fn options(&self) -> sqlx::Result<PgConnectOptions> {
        // PgBouncer refuses a client that sets this, and Rondo stores no floats.
        Ok(PgConnectOptions::from_url(&self.url)?.extra_float_digits(None))
    }
}

pub(crate) async fn check_writable(connection: &mut PgConnection) -> sqlx::Result<()> {
    let is_read_only = sqlx::query_scalar("SELECT current_setting('transaction_read_only') = 'on'");
    match is_read_only.fetch_one(connection).await? {
        true => Err(sqlx::Error::InvalidArgument(READ_ONLY.to_owned())),
        false => Ok(()),
    }
}
