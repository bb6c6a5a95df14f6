//! Provides file locks between Rondo's processes. The kernel releases one when its file is closed or its holder dies.

use std::{
    fs::{File, TryLockError},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
    time::Duration,
};

const POLL: Duration = Duration::from_millis(20);

/// Takes an exclusive lock, or gives `None` if someone else holds it.
pub fn try_acquire(path: &Path) -> io::Result<Option<File>> {
    let file = File::create(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Waits for an exclusive lock. It polls, because a thread blocked on the lock could not be cancelled.
pub async fn acquire(path: &Path) -> io::Result<File> {
    loop {
        if let Some(lock) = try_acquire(path)? {
            return Ok(lock);
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Waits for a shared lock, which keeps out whoever wants an exclusive one. Taking it updates the file's time.
pub async fn share(path: &Path) -> io::Result<File> {
    loop {
        let file = File::create(path)?;
        match file.try_lock_shared() {
            // The last holder may have removed the file.
            Ok(()) if file.metadata()?.nlink() > 0 => return Ok(file),
            Ok(()) | Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}
