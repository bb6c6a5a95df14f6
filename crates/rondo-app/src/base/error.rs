//! Why a use case failed, in the kinds that an API answers differently.

use std::fmt;

use rondo_core::identity::access::Denied;
use rondo_store::StoreError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// It converts to and from `anyhow::Error` without losing its kind. That is why it is not a `std::error::Error` itself,
/// which `anyhow` would wrap whole.
#[derive(Debug)]
pub enum Error {
    /// The request was refused, and nothing of it has been stored. The caller may be told why.
    Denied(Denied),
    /// The database or the bucket is out of reach, or this worker no longer has its run. A later try may work.
    Unavailable(StoreError),
    /// Anything else. The cause is for the log, and not for the caller.
    Internal(anyhow::Error),
}

/// Whether an error only means that this process cannot reach the store, or no longer speaks for its run.
pub fn is_cut_off(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(StoreError::Unavailable(_) | StoreError::Superseded))
}

impl From<Denied> for Error {
    fn from(denied: Denied) -> Self {
        Self::Denied(denied)
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable(_) | StoreError::Superseded => Self::Unavailable(error),
            StoreError::Misconfigured(problem) => Self::Internal(problem.into()),
            StoreError::Failed(error) => Self::Internal(error),
        }
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        match is_cut_off(&error) {
            true => error.downcast::<StoreError>().map_or_else(Self::Internal, Self::Unavailable),
            false => error.downcast::<Denied>().map_or_else(Self::Internal, Self::Denied),
        }
    }
}

impl From<Error> for anyhow::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Denied(denied) => denied.into(),
            Error::Unavailable(error) => error.into(),
            Error::Internal(error) => error,
        }
    }
}

macro_rules! internal_errors {
    ($($error:ty),*) => {$(
        impl From<$error> for Error {
            fn from(error: $error) -> Self {
                Self::Internal(error.into())
            }
        }
    )*};
}

internal_errors!(jiff::Error, serde_json::Error, std::io::Error, tokio::task::JoinError);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Denied(denied) => denied.fmt(f),
            Self::Unavailable(StoreError::Unavailable(error)) | Self::Internal(error) => error.fmt(f),
            Self::Unavailable(error) => error.fmt(f),
        }
    }
}
