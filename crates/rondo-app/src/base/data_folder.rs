//! The data folder, and where the records and the blobs are: in it, or shared between machines.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use rondo_core::{prices::Prices, problem::Problem};
use rondo_sandbox::{lock, remove_tree};
use rondo_store::{
    Cipher, Database, Store,
    blobs::{Blobs, Bucket, DRAFT},
};

/// A server holds a lock on this file for as long as it lives, and servers that share a database share the lock.
pub const SERVER_LOCK: &str = "server.lock";
/// Where processes may share the data folder, a younger draft may be another's.
const LONGEST_TRANSFER: Duration = Duration::from_hours(24);
/// How long a server waits to share the lock, which a command may be holding for a moment.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

const USE_ANOTHER_FOLDER: &str = "run Rondo as the folder's owner, or choose another data folder with --data";

const PRICES: &str = "prices.toml";
const LARGEST_PRICES: u64 = 4 << 20;

#[derive(Clone)]
pub enum Storage {
    /// SQLite and files, in the data folder.
    Embedded,
    /// PostgreSQL. With no bucket, the processes share the data folder too.
    Shared { database: Database, bucket: Option<Bucket> },
}

#[derive(Clone, Debug)]
pub struct DataFolder(pub PathBuf);

impl Storage {
    pub async fn open(self, data: &DataFolder) -> super::error::Result<(Store, Blobs)> {
        let cipher = Cipher::from_file(&data.secrets_key())?;
        Ok(match self {
            Self::Embedded => (Store::sqlite(&data.database(), cipher).await?, Blobs::new(data.0.clone(), None)),
            Self::Shared { database, bucket } => {
                (Store::postgres(database, cipher).await?, Blobs::new(data.0.clone(), bucket))
            }
        })
    }
}

impl DataFolder {
    pub const BLOB_FOLDERS: [&str; 6] =
        ["artifacts", "objects", "packed-skills", "carried", "checkpoints", "conversations"];
    pub(crate) const DATABASE: &str = "database/rondo.db";

    /// Makes the folder if it is missing, with only the place for the database in it.
    pub fn create(path: &Path) -> Result<Self, Problem> {
        let given = Self(path.to_owned());
        given.make_folder("database")?;
        // Another user's folder would fail later, at whichever file is written first. A full disk is no reason to stop.
        if let Err(error) = tempfile::tempfile_in(path)
            && error.kind() == ErrorKind::PermissionDenied
        {
            return Err(given.unusable(&error));
        }
        path.canonicalize().map(Self).map_err(|error| given.unusable(&error))
    }

    /// Makes a folder that is closed to other users, whatever the folder around it allows.
    pub fn make_folder(&self, name: &str) -> Result<PathBuf, Problem> {
        let folder = self.0.join(name);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(|error| self.unusable(&error))?;
        Ok(folder)
    }

    pub fn database(&self) -> PathBuf {
        self.0.join(Self::DATABASE)
    }

    pub fn secrets_key(&self) -> PathBuf {
        self.0.join("secrets.key")
    }

    pub fn skills(&self) -> PathBuf {
        self.0.join("skills")
    }

    /// This file exists once the installation has moved to PostgreSQL.
    pub fn migration_mark(&self) -> PathBuf {
        self.0.join("migrated")
    }

    /// Keeps every other server out of the folder, for as long as the file is held.
    pub fn lock_alone(&self) -> Result<File> {
        let lock = lock::try_acquire(&self.0.join(SERVER_LOCK))?.ok_or_else(|| self.taken())?;
        // If the folder went on being served, the same loops would fire in two places.
        let mark = self.migration_mark();
        let remedy = format!("give `rondo serve` --database and --temporal, or remove {} to go back", mark.display());
        ensure!(!mark.exists(), Problem::new("this installation has moved to PostgreSQL", remedy));
        Ok(lock)
    }

    pub async fn lock_shared(&self) -> Result<File> {
        let shared = tokio::time::timeout(LOCK_PATIENCE, lock::share(&self.0.join(SERVER_LOCK))).await;
        Ok(shared.map_err(|_| self.taken())??)
    }

    /// Removes what transfers left behind when an earlier process was killed.
    pub async fn remove_drafts(&self, is_shared: bool) -> Result<()> {
        let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        for folder in [self.0.clone(), self.0.join("objects"), self.skills()] {
            for entry in fs::read_dir(folder)?.flatten() {
                let is_left = !is_shared || age(&entry).is_some_and(|age| age > LONGEST_TRANSFER);
                if is_left && entry.file_name().to_string_lossy().starts_with(DRAFT) {
                    remove_tree(&entry.path()).await?;
                }
            }
        }
        Ok(())
    }

    fn taken(&self) -> Problem {
        let message = format!("another server is using {}", self.0.display());
        Problem::new(message, "stop it, or choose another folder with --data")
    }

    fn unusable(&self, error: &io::Error) -> Problem {
        Problem::new(format!("cannot use the data folder {}: {error}", self.0.display()), USE_ANOTHER_FOLDER)
    }
}

/// Reads the built-in prices, and those of `prices.toml` in the data folder.
pub fn read_prices(data: &Path) -> Result<Prices> {
    read_prices_and_file(data).map(|(prices, _)| prices)
}

/// Reads those prices, and also gives the bytes of the file that they came from.
pub fn read_prices_and_file(data: &Path) -> Result<(Prices, Vec<u8>)> {
    let file = read_price_file(data)?;
    let prices = Prices::with_overrides(&file).map_err(|problem| {
        let message = format!("{}:{}: {}", data.join(PRICES).display(), problem.line.unwrap_or(1), problem.message);
        Problem::new(message, problem.remedy)
    })?;
    Ok((prices, file))
}

/// Reads the bytes of `prices.toml`, of which there are none if the data folder has no such file.
fn read_price_file(data: &Path) -> Result<Vec<u8>> {
    let path = data.join(PRICES);
    let is_too_large = path.metadata().is_ok_and(|file| file.len() > LARGEST_PRICES);
    let remedy = "list only the models whose prices you add or change";
    ensure!(!is_too_large, Problem::new(format!("{} is over 4 MiB", path.display()), remedy));
    match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(Problem::new(format!("cannot read {}: {error}", path.display()), USE_ANOTHER_FOLDER).into()),
        Ok(bytes) => Ok(bytes),
    }
}
