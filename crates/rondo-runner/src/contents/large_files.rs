//! Fetches the LFS objects of one repository, from the user's checkout, from the loop's earlier runs, or else
//! from its server.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rondo_app::{App, is_cut_off};
use rondo_core::{
    repository::Pointer,
    run::LFS_OBJECTS,
    text::{self, counted},
    units::{GIB, show_size},
};
use rondo_forge::LfsObjects;
use rondo_store::{self as store, runs::StoredRun};

use super::source::Source;
use crate::{logs::Journal, workspace::Workspace};

const LARGEST_OBJECT: u64 = 2 * GIB;
const MOST_FILES: usize = 50_000;
const MOST_FILES_NAMED: usize = 5;

/// The LFS files of one run, and how many more of them it may have.
pub(super) struct LargeFiles<'a> {
    pub(super) app: &'a App,
    pub(super) run: &'a StoredRun,
    pub(super) workspace: &'a Workspace,
    pub(super) journal: &'a Journal,
    /// What all files together may still take.
    pub(super) bytes_left: u64,
    pub(super) files_taken: usize,
}

impl LargeFiles<'_> {
    /// Puts the files' objects where the run's sandboxes find them. Gives a sentence for each group that is missing.
    pub(super) async fn fetch(
        &mut self,
        source: &Source,
        objects: &LfsObjects,
        files: Vec<(String, Pointer)>,
    ) -> Result<Vec<String>> {
        let (wanted, too_large): (Vec<_>, Vec<_>) = files.into_iter().partition(|(_, pointer)| self.take_room(pointer));
        let mut lacking: BTreeSet<&Pointer> =
            wanted.iter().map(|(_, pointer)| pointer).filter(|it| !objects.has(it)).collect();
        if let Some(checkout) = source.checkout.as_ref().filter(|_| !lacking.is_empty()) {
            let folder = checkout.git_folder().await?;
            for pointer in &lacking {
                let file = folder.join(pointer.path_in_repository());
                if file.is_file() {
                    objects.add_file(file).await?;
                }
            }
            lacking.retain(|pointer| !objects.has(pointer));
        }
        if self.run.definition.carry && !lacking.is_empty() {
            self.add_carried(&lacking, objects).await?;
            lacking.retain(|pointer| !objects.has(pointer));
        }
        let mut cause = "the object is gone".to_owned();
        if !lacking.is_empty() {
            let lacking: Vec<Pointer> = lacking.into_iter().cloned().collect();
            let size = show_size(lacking.iter().map(|pointer| pointer.size).sum());
            self.journal.step(&format!("Fetching {} of Git LFS, {size}", counted(lacking.len() as u64, "file")));
            match async { source.lfs_server(self.app, self.run.home).await?.download(&lacking, objects).await }.await {
                Err(error) if is_cut_off(&error) => return Err(error),
                Err(error) => cause = text::one_line(&format!("{error:#}"), 200),
                Ok(()) => {}
            }
        }
        let mut unfetched = Vec::new();
        for (path, pointer) in wanted {
            if !objects.export(&pointer, &self.workspace.lfs_objects())? {
                unfetched.push((path, pointer));
            }
        }
        let limits = format!(
            "a run gets up to {MOST_FILES} files of {} each, and half of limits.run.disk in all",
            show_size(LARGEST_OBJECT)
        );
        Ok([describe(&too_large, &limits), describe(&unfetched, &cause)].into_iter().flatten().collect())
    }

    /// No server has the objects of the work that a loop carries. They are among the artifacts of its earlier runs.
    async fn add_carried(&self, pointers: &BTreeSet<&Pointer>, objects: &LfsObjects) -> Result<()> {
        let made = store::runs::artifacts::lfs_objects(&mut self.app.read(), self.run.loop_id).await?;
        let keys: BTreeMap<String, String> = made.into_iter().collect();
        for key in pointers.iter().filter_map(|pointer| keys.get(&format!("{LFS_OBJECTS}/{}", pointer.oid))) {
            if let Some(copy) = self.app.blobs.local_copy(key).await? {
                objects.add_file(copy.path.clone()).await?;
            }
        }
        Ok(())
    }

    fn take_room(&mut self, pointer: &Pointer) -> bool {
        let fits = pointer.size <= LARGEST_OBJECT.min(self.bytes_left) && self.files_taken < MOST_FILES;
        if fits {
            self.bytes_left -= pointer.size;
            self.files_taken += 1;
        }
        fits
    }
}

fn describe(files: &[(String, Pointer)], cause: &str) -> Option<String> {
    let named: Vec<String> = files.iter().take(MOST_FILES_NAMED).map(|(path, _)| text::one_line(path, 80)).collect();
    let more =
        if files.len() > named.len() { format!(" and {} more", files.len() - named.len()) } else { String::new() };
    (!files.is_empty())
        .then(|| format!("these files of Git LFS are only pointers: {}{more} ({cause})", named.join(", ")))
}
