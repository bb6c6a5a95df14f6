//! A blob that is being read.

use std::{
    io::{ErrorKind, SeekFrom},
    path::Path,
    pin::Pin,
};

use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncSeekExt};

use crate::Result;

pub struct Blob {
    /// The number of bytes that are left to read.
    pub bytes: u64,
    pub reader: Pin<Box<dyn AsyncRead + Send>>,
}

impl Blob {
    pub async fn of_file(path: &Path, offset: u64) -> Result<Option<Self>> {
        let mut file = match tokio::fs::File::open(path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        file.seek(SeekFrom::Start(offset)).await?;
        Ok(Some(Self { bytes: file.metadata().await?.len().saturating_sub(offset), reader: Box::pin(file) }))
    }

    pub fn of_bytes(bytes: Vec<u8>, offset: u64) -> Self {
        let length = bytes.len() as u64;
        let mut reader = std::io::Cursor::new(bytes);
        reader.set_position(offset);
        Self { bytes: length.saturating_sub(offset), reader: Box::pin(reader) }
    }

    pub(super) async fn digest(mut self) -> Result<Vec<u8>> {
        let mut digest = Sha256::new();
        let mut chunk = vec![0; 1 << 18];
        while let length @ 1.. = self.reader.read(&mut chunk).await? {
            digest.update(&chunk[..length]);
        }
        Ok(digest.finalize().to_vec())
    }

    pub async fn read(self, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader.take(limit).read_to_end(&mut bytes).await?;
        Ok(bytes)
    }
}
