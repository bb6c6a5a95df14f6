//! Keeps this release's program available to sandboxes, even after an upgrade has replaced or removed its file.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use tempfile::TempPath;
use tokio::sync::Mutex;

/// This link leads to the running program whatever has happened to its name, but it cannot be mounted.
const RUNNING: &str = "/proc/self/exe";

pub(crate) struct Program {
    pub(crate) installed_at: PathBuf,
    /// The folder in which a copy is made if one is needed.
    folder: PathBuf,
    copy: Mutex<Option<TempPath>>,
}

impl Program {
    pub(crate) fn running(folder: PathBuf) -> io::Result<Self> {
        Ok(Self { installed_at: std::env::current_exe()?, folder, copy: Mutex::default() })
    }

    /// Gives the path of a file that holds the running program.
    pub(crate) async fn path(&self) -> io::Result<PathBuf> {
        if identity(&self.installed_at).ok() == Some(identity(Path::new(RUNNING))?) {
            return Ok(self.installed_at.clone());
        }
        let mut copy = self.copy.lock().await;
        if let Some(path) = copy.as_deref().filter(|path| path.exists()) {
            return Ok(path.to_owned());
        }
        tracing::info!("the program's file has been replaced, so sandboxes start from a copy of the running one");
        let folder = self.folder.clone();
        let made = tokio::task::spawn_blocking(move || copy_into(&folder)).await??;
        Ok(copy.insert(made).to_path_buf())
    }
}

fn identity(path: &Path) -> io::Result<(u64, u64)> {
    fs::metadata(path).map(|file| (file.dev(), file.ino()))
}

fn copy_into(folder: &Path) -> io::Result<TempPath> {
    let mut copy = tempfile::Builder::new().prefix("program-").tempfile_in(folder)?;
    io::copy(&mut File::open(RUNNING)?, copy.as_file_mut())?;
    copy.as_file().set_permissions(fs::Permissions::from_mode(0o755))?;
    Ok(copy.into_temp_path())
}
