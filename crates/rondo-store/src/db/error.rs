//! Why the store could not do something, in the kinds between which callers must choose.

use std::{error::Error, io};

use object_store::Error::{Generic, PermissionDenied, Unauthenticated};
use rondo_core::problem::Problem;

const SQLITE_FULL: &str = "13";
/// PostgreSQL's codes for a lost connection, a shutdown, a full disk, too many connections, the end of an idle
/// transaction, a server that is read-only during a failover, and a write that was undone to end a deadlock.
const POSTGRES_OUTAGES: [&str; 7] = ["08", "57P", "53100", "53300", "25P03", "25006", "40P01"];

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The database or the bucket is out of reach or full. A later try may work, and a commit may have happened.
    #[error(transparent)]
    Unavailable(anyhow::Error),
    /// The run has been assigned anew, or this worker's lease has lapsed. Nothing was written.
    #[error("the run is no longer this worker's")]
    Superseded,
    /// The operator can mend it, as when a secret was sealed with another key.
    #[error(transparent)]
    Misconfigured(#[from] Problem),
    /// Anything else, such as a row that cannot be read.
    #[error(transparent)]
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for StoreError {
    fn from(error: anyhow::Error) -> Self {
        // An I/O error leaves what it wraps out of its chain.
        let wrapped =
            error.chain().filter_map(|cause| Some(cause.downcast_ref::<io::Error>()?.get_ref()? as &dyn Error));
        if error.chain().chain(wrapped).any(is_outage) { Self::Unavailable(error) } else { Self::Failed(error) }
    }
}

macro_rules! from_errors {
    ($($error:ty),*) => {$(
        impl From<$error> for StoreError {
            fn from(error: $error) -> Self {
                anyhow::Error::from(error).into()
            }
        }
    )*};
}

from_errors!(
    io::Error,
    object_store::Error,
    object_store::path::Error,
    serde_json::Error,
    sqlx::Error,
    tokio::task::JoinError,
    walkdir::Error
);

fn is_outage(cause: &(dyn Error + 'static)) -> bool {
    match cause.downcast_ref::<sqlx::Error>() {
        Some(sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut) => true,
        Some(sqlx::Error::Database(refusal)) => refusal.code().is_some_and(|code| {
            code == SQLITE_FULL || (code.len() == 5 && POSTGRES_OUTAGES.iter().any(|class| code.starts_with(class)))
        }),
        _ => matches!(cause.downcast_ref(), Some(Generic { .. } | PermissionDenied { .. } | Unauthenticated { .. })),
    }
}
