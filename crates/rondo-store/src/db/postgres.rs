//! Connections to PostgreSQL that stand outside the pools, because they listen or hold a lock for long.

use std::time::Duration;

use anyhow::Context;
use rondo_core::problem::Problem;
use sqlx::{ConnectOptions, PgConnection, postgres::PgConnectOptions};
use url::Url;

use super::{error::Result, store::Store};

pub(crate) const CONNECT_TIME: Duration = Duration::from_secs(10);

pub(crate) fn address(store: &Store) -> Result<&Url> {
    Ok(store.address.as_deref().context("only PostgreSQL can be shared")?)
}

pub(crate) async fn connect(url: &Url) -> Result<PgConnection> {
    // Waiting for a lock would be logged as a slow statement.
    let open = async { PgConnectOptions::from_url(url)?.disable_statement_logging().connect().await };
    let cause = match tokio::time::timeout(CONNECT_TIME, open).await {
        Ok(Ok(connection)) => return Ok(connection),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "it does not answer".to_owned(),
    };
    let message = format!("cannot connect to PostgreSQL at {}: {cause}", shown(url));
    Err(Problem::new(message, "check --database, and that the server runs").into())
}

/// Gives the address without its login and its options, either of which may hold a password.
pub(super) fn shown(url: &Url) -> String {
    format!("{}:{}{}", url.host_str().unwrap_or("localhost"), url.port().unwrap_or(5432), url.path())
}
