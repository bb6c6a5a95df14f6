//! The output of a process, as a failed wait shows it.

use std::{
    fmt::{self, Debug},
    fs,
    path::PathBuf,
};

use rondo_testkit::TextEnd;

/// A file that is read only if the wait fails, since it may be large.
pub struct LogFile(pub PathBuf);

impl Debug for LogFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match fs::read(&self.0) {
            Ok(bytes) => TextEnd(String::from_utf8_lossy(&bytes).into_owned()).fmt(f),
            Err(error) => write!(f, "cannot read {}: {error}", self.0.display()),
        }
    }
}
