//! Where blobs are kept.
//!
//! A blob is first a file below the data folder, which a person can open. Publishing makes it last: where it is, or in
//! the bucket if there is one.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read},
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, anyhow};
use futures_util::{TryStreamExt, stream};
use tempfile::{NamedTempFile, TempPath};
use walkdir::WalkDir;

use super::{blob::Blob, bucket::Bucket};
use crate::Result;

/// The name of a file begins with this until the file is whole.
pub const DRAFT: &str = ".draft";
const UPLOADS_AT_ONCE: usize = 8;

#[derive(Clone, Debug)]
pub struct Blobs {
    root: PathBuf,
    bucket: Option<Bucket>,
}

/// A blob as a file of this machine, for as long as this is held.
pub struct LocalCopy {
    pub path: PathBuf,
    _download: Option<TempPath>,
}

impl Blobs {
    pub fn new(root: PathBuf, bucket: Option<Bucket>) -> Self {
        Self { root, bucket }
    }

    pub fn is_remote(&self) -> bool {
        self.bucket.is_some()
    }

    /// Gives the file that holds a blob until it is published, and for good if there is no bucket.
    pub fn path(&self, key: &str) -> PathBuf {
        self.root.join(key)
    }

    /// Writes a blob whole or not at all. Returns its size.
    pub fn put(&self, key: &str, mut bytes: impl Read) -> Result<u64> {
        self.put_with(key, |file| Ok(io::copy(&mut bytes, file)?))
    }

    pub fn put_with<T>(&self, key: &str, write: impl FnOnce(&mut File) -> anyhow::Result<T>) -> Result<T> {
        let is_inside = Path::new(key).components().all(|part| matches!(part, Component::Normal(_)));
        if !is_inside || key.is_empty() {
            return Err(anyhow!("{key:?} cannot name a blob").into());
        }
        let path = self.path(key);
        let folder = path.parent().unwrap_or(&self.root);
        let put = || {
            fs::create_dir_all(folder)?;
            let mut file = NamedTempFile::new_in(folder)?;
            let written = write(file.as_file_mut())?;
            file.persist(&path)?;
            anyhow::Ok(written)
        };
        Ok(put().with_context(|| format!("cannot store {}", path.display()))?)
    }

    /// Makes a blob last, or a folder of them. Files that are synced together share the file system's one commit.
    pub async fn publish(&self, key: &str) -> Result<()> {
        let path = self.path(key);
        let depth = Path::new(key).components().count();
        let Some(bucket) = &self.bucket else {
            let sync = move || {
                for entry in WalkDir::new(&path).contents_first(true) {
                    File::open(entry?.path())?.sync_all()?;
                }
                path.ancestors().skip(1).take(depth - 1).try_for_each(|folder| Ok(File::open(folder)?.sync_all()?))
            };
            return tokio::task::spawn_blocking(sync).await?;
        };
        let upload = |key: String| async move { bucket.upload(&key, &self.path(&key)).await };
        stream::iter(self.files_below(key)?.into_iter().map(Ok))
            .try_for_each_concurrent(UPLOADS_AT_ONCE, upload)
            .await?;
        Ok(if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?)
    }

    /// Opens a blob to be read from `offset` on.
    pub async fn open(&self, key: &str, offset: u64) -> Result<Option<Blob>> {
        match &self.bucket {
            Some(bucket) => bucket.open(key, offset).await,
            None => Blob::of_file(&self.path(key), offset).await,
        }
    }

    pub async fn local_copy(&self, key: &str) -> Result<Option<LocalCopy>> {
        let Some(bucket) = &self.bucket else {
            return Ok(Some(LocalCopy { path: self.path(key), _download: None }).filter(|own| own.path.exists()));
        };
        let Some(mut blob) = bucket.open(key, 0).await? else { return Ok(None) };
        let (file, download) = tempfile::Builder::new().prefix(DRAFT).tempfile_in(&self.root)?.into_parts();
        tokio::io::copy(&mut blob.reader, &mut tokio::fs::File::from(file)).await?;
        Ok(Some(LocalCopy { path: download.to_path_buf(), _download: Some(download) }))
    }

    /// Lists the keys of all blobs below a folder.
    pub async fn list(&self, folder: &str) -> Result<Vec<String>> {
        match &self.bucket {
            Some(bucket) => bucket.list(folder).await,
            None => self.files_below(folder),
        }
    }

    /// Removes a blob. It is no error if there is none.
    pub async fn remove(&self, key: &str) -> Result<()> {
        match &self.bucket {
            Some(bucket) => bucket.remove(key).await,
            None => match fs::remove_file(self.path(key)) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                removed => Ok(removed?),
            },
        }
    }

    /// Removes the blobs below a folder, those that were never published included.
    pub async fn remove_folder(&self, folder: &str) -> Result<()> {
        for key in self.list(folder).await? {
            self.remove(&key).await?;
        }
        match fs::remove_dir_all(self.path(folder)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => Ok(removed?),
        }
    }

    /// Copies a folder of this machine's into the bucket, if there is one, and reads each blob back. Gives their number.
    pub async fn import(&self, folder: &str) -> Result<u64> {
        let Some(bucket) = &self.bucket else { return Ok(0) };
        let copy = |key: String| async move {
            bucket.upload(&key, &self.path(&key)).await?;
            let original = Blob::of_file(&self.path(&key), 0).await?;
            let copy = bucket.open(&key, 0).await?;
            let (original, copy) = original.zip(copy).with_context(|| format!("the copy of {key} is missing"))?;
            let is_same = original.digest().await? == copy.digest().await?;
            Ok(is_same.then_some(()).with_context(|| format!("the copy of {key} differs from the original"))?)
        };
        let keys = self.files_below(folder)?;
        let count = keys.len() as u64;
        stream::iter(keys.into_iter().map(Ok)).try_for_each_concurrent(UPLOADS_AT_ONCE, copy).await.map(|()| count)
    }

    fn files_below(&self, key: &str) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        for entry in Some(self.path(key)).filter(|path| path.exists()).into_iter().flat_map(WalkDir::new) {
            let entry = entry?;
            if entry.file_type().is_file() {
                keys.push(entry.path().strip_prefix(&self.root).unwrap_or(entry.path()).to_string_lossy().into_owned());
            }
        }
        Ok(keys)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blob_is_replaced_whole_and_stays_in_its_folder() {
        let root = tempfile::tempdir().unwrap();
        let blobs = Blobs::new(root.path().join("blobs"), None);
        assert_eq!(blobs.put("a/b.txt", &b"first"[..]).unwrap(), 5);
        let failing = Read::chain(&b"half"[..], File::open(root.path()).unwrap());
        assert!(blobs.put("a/b.txt", failing).is_err());
        assert_eq!(fs::read(blobs.path("a/b.txt")).unwrap(), b"first");
        assert_eq!(blobs.files_below("a").unwrap(), ["a/b.txt"]);
        assert!(["a/../../x", "/x", ""].iter().all(|key| blobs.put(key, io::empty()).is_err()));
    }
}
