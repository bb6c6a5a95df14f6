//! Remembers when each install was last used, and removes those that have long been unused.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use rondo_sandbox::{lock, remove_tree, time_since_change};

/// The folder with what toolchains and registries have answered.
pub(crate) const ANSWERS: &str = ".answers";

pub(crate) fn record_use(install: &Path) {
    // Without the mark, the install only counts as unused for longer.
    let _ = File::create(beside(install, "used"));
}

pub(crate) async fn remove_unused(root: &Path, age: Duration) -> Result<()> {
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        let name = entry.file_name().display().to_string();
        let install = entry.path();
        // An install that was interrupted has left its draft behind.
        if name.ends_with(".draft")
            && let Some(_lock) = lock::try_acquire(&install.with_extension("lock"))?
        {
            remove_tree(&install).await?;
        }
        if name.starts_with('.') || name == "logs" {
            continue;
        }
        match time_since_change(&beside(&install, "used")) {
            None => record_use(&install),
            Some(unused_for) if unused_for >= age => {
                // It is renamed first, because a folder under its own name counts as whole.
                let old = beside(&install, "old");
                remove_tree(&old).await?;
                fs::rename(&install, &old)?;
                for path in [old, beside(&install, "used"), root.join(format!("logs/{name}.log"))] {
                    remove_tree(&path).await?;
                }
            }
            Some(_) => {}
        }
    }
    for answer in fs::read_dir(root.join(ANSWERS)).into_iter().flatten().flatten() {
        if time_since_change(&answer.path()).is_some_and(|own| own >= age) {
            remove_tree(&answer.path()).await?;
        }
    }
    Ok(())
}

/// Gives the path of a hidden file that belongs to an install.
fn beside(install: &Path, ending: &str) -> PathBuf {
    install.with_file_name(format!(".{}.{ending}", install.file_name().unwrap_or_default().display()))
}
