//! Locks between Rondo's processes. The kernel releases one when its file is closed or its holder dies.

use std::{
    fs::{File, TryLockError},
    io,
    path::Path,
    time::Duration,
};

/// The lock, unless someone else has it.
pub fn try_acquire(path: &Path) -> io::Result<Option<File>> {
    let file = File::create(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Polls, because a thread blocked on the lock could not be cancelled.
pub async fn acquire(path: &Path) -> io::Result<File> {
    loop {
        if let Some(lock) = try_acquire(path)? {
            return Ok(lock);
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
