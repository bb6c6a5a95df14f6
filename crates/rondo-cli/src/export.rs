//! Writes a run's artifacts into a folder of the user's choice.

use std::{
    fs::{self, File},
    io,
    path::{Component, Path},
};

use anyhow::{Context, Result};
use rondo_core::{
    problem::Problem,
    run::{self, Run},
};
use serde::Deserialize;

/// The part of a run's record that tells which files it wrote. It is small, so that any release's record can be read.
#[derive(Deserialize)]
struct EarlierRecord {
    /// A field that tells a run's record from another file of the same name.
    #[serde(rename = "loop_id")]
    _loop_id: String,
    artifacts: Vec<EarlierArtifact>,
}

#[derive(Deserialize)]
struct EarlierArtifact {
    name: String,
}

/// Makes sure, before anything is spent, that the folder can be written and that no file of the user's is in the way.
pub(crate) fn prepare(folder: &Path) -> Result<(), Problem> {
    let replaceable = earlier_names(folder);
    let is_in_the_way = |name: &&str| {
        folder.join(name).symlink_metadata().is_ok() && !replaceable.iter().any(|old| Path::new(old).starts_with(name))
    };
    if let Some(name) = run::OWN_NAMES.into_iter().find(is_in_the_way) {
        let message = format!("{} is in the way, and no earlier run wrote it", folder.join(name).display());
        return Err(Problem::new(message, "move it, or choose another folder for --out"));
    }
    fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).map(drop).map_err(|error| {
        Problem::new(format!("cannot write to {}: {error}", folder.display()), "choose another folder for --out")
    })
}

/// Copies the artifacts from `stored` into `folder`, in place of what an earlier run wrote there. An agent chooses its
/// files' names, so they may overwrite nothing else. Returns the names that were not written for that reason.
pub(crate) fn write(run: &Run, stored: &Path, folder: &Path) -> Result<Vec<String>> {
    // A patch left from an earlier run must not pass for this one's.
    for name in earlier_names(folder).into_iter().filter(|name| stays_inside(folder, name)) {
        let _ = fs::remove_file(folder.join(&name));
        // Only a folder that is now empty can be removed.
        for parent in Path::new(&name).ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty()) {
            let _ = fs::remove_dir(folder.join(parent));
        }
    }

    let mut written = Run { artifacts: Vec::new(), ..run.clone() };
    let mut skipped = Vec::new();
    for artifact in &run.artifacts {
        let target = folder.join(&artifact.name);
        let create = || target.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create_new(&target));
        match stays_inside(folder, &artifact.name).then(create) {
            Some(Ok(mut file)) => {
                io::copy(&mut File::open(stored.join(&artifact.name))?, &mut file)
                    .with_context(|| cannot_write(&target))?;
                written.artifacts.push(artifact.clone());
            }
            _ => skipped.push(artifact.name.clone()),
        }
    }
    let record = folder.join(run::RECORD);
    fs::write(&record, serde_json::to_string_pretty(&written)? + "\n").with_context(|| cannot_write(&record))?;
    Ok(skipped)
}

/// Lists the files that an earlier run wrote into the folder, according to the record that it left there.
fn earlier_names(folder: &Path) -> Vec<String> {
    let bytes = fs::read(folder.join(run::RECORD)).unwrap_or_default();
    let Ok(record) = serde_json::from_slice::<EarlierRecord>(&bytes) else { return Vec::new() };
    record.artifacts.into_iter().map(|artifact| artifact.name).chain([run::RECORD.to_owned()]).collect()
}

/// Tells whether `name` stays inside the folder and passes through no symbolic link.
fn stays_inside(folder: &Path, name: &str) -> bool {
    let name = Path::new(name);
    name.components().all(|part| matches!(part, Component::Normal(_)))
        && name.ancestors().skip(1).all(|parent| parent.as_os_str().is_empty() || !folder.join(parent).is_symlink())
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
