//! Writes the files that hold a key.

use std::{io::Write, path::Path};

use anyhow::Result;
use tempfile::NamedTempFile;

/// Writes a file atomically, and makes it readable only by its owner.
pub(crate) fn write_private(path: &Path, line: &str) -> Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    writeln!(file, "{line}")?;
    Ok(file.persist(path)?.sync_all()?)
}
