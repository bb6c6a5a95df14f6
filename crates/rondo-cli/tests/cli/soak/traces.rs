//! A repository with a cached setup, whose sandboxes leave traces everywhere and first look for those of others.
//!
//! Workspaces are used again, so this shows that nothing which one sandbox wrote reaches a check or another run.

use std::fs;

use serde_json::{Value, json};

use super::{Campaign, Site, requests::Request, text};
use crate::support::{FIX, FIXED, Project};

/// The branch that has only `status.txt`, for the loops that are to stay cheap.
pub(super) const SMALL_BRANCH: &str = "small";
const FOLDERS: usize = 15;
const FILES_IN_A_FOLDER: usize = 20;
/// The setup's input changes with one commit in so many, so that its cache is made again.
const COMMITS_PER_LOCK: usize = 3;
/// What `look.sh` prints for each trace, and what `leave.sh` prints where a folder can be copied but not renamed.
const ALARMS: [&str; 2] = ["SAW A TRACE", "Invalid cross-device link"];

pub(super) fn fill_repository(project: &Project) {
    project.git(&["branch", SMALL_BRANCH]);
    for folder in 0..FOLDERS {
        for file in 0..FILES_IN_A_FOLDER {
            project.write(&format!("repo/src/{folder}/{file}"), format!("file {file} of folder {folder}\n"));
        }
    }
    project.commit(&[
        (".gitignore", "/deps/\n/ignored/\n"),
        ("lock.txt", "0\n"),
        ("added-0/file", "added\n"),
        ("setup.sh", include_str!("scripts/setup.sh")),
        ("look.sh", include_str!("scripts/look.sh")),
        ("leave.sh", include_str!("scripts/leave.sh")),
    ]);
}

pub(super) fn keys() -> Value {
    json!({
        "environment": {"setup": ["sh setup.sh lock.txt"]},
        "command": format!("sh look.sh agent && sh leave.sh trace-$RONDO_INPUT_MARK src/0 && {FIX}"),
        "checks": format!("sh look.sh check && sh leave.sh trace-of-a-check src/1 && {FIXED}"),
    })
}

impl<S: Site> Campaign<S> {
    /// Commits an edit, a deletion and an addition, all of which a workspace that is used again must follow.
    pub(super) fn commit(&mut self) {
        self.counts.commits += 1;
        let number = self.counts.commits;
        let edited = format!("src/{}/{}", self.rng.usize(..FOLDERS), self.rng.usize(..FILES_IN_A_FOLDER));
        let project = self.site.project();
        fs::remove_dir_all(project.path(&format!("repo/added-{}", number - 1))).unwrap();
        project.write(&format!("repo/added-{number}/file"), "added\n");
        project.write(&format!("repo/{edited}"), format!("commit {number}\n"));
        project.write("repo/lock.txt", format!("{}\n", number / COMMITS_PER_LOCK));
        project.commit(&[]);
    }

    /// Reads the transcripts too, since a later attempt or a stop can hide from a run's record what an earlier one saw.
    pub(super) fn check_no_trace_was_seen(&self, runs: &[&Value]) {
        for run in runs {
            let path = format!("/v1/runs/{}/artifacts/transcript.log", text(run, "id"));
            let (status, transcript) = self.send(&Request::get(&path));
            // A run that never began has no transcript, and a full disk can cost one its own.
            assert!(status == 200 || status == 404, "{path} gave {status}: {transcript}");
            let said = format!("{run}\n{}", transcript.as_str().unwrap_or_default());
            assert!(!ALARMS.iter().any(|alarm| said.contains(*alarm)), "{said}");
        }
    }
}
