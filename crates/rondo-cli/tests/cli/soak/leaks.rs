//! The audit that no key got out, and that no process, descriptor, folder or cgroup is left.

use std::{fs, path::Path};

use serde_json::Value;
use walkdir::WalkDir;

use super::{Campaign, Site, text};
use crate::support::KEY;

impl<S: Site> Campaign<S> {
    /// Searches every data folder for the key. One kind of agent prints all that it was given.
    pub(super) fn check_no_key_was_seen(&self) {
        assert_eq!(self.provider.model.count(|request| request.key() != KEY), 0);
        for (_, data) in self.site.processes() {
            for file in WalkDir::new(data).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
                assert!(!String::from_utf8_lossy(&fs::read(file.path()).unwrap_or_default()).contains(KEY), "{file:?}");
            }
        }
    }

    pub(super) fn check_nothing_has_leaked(&mut self, runs: &[Value]) {
        let patience = self.site.api().patience;
        for (process, data) in self.site.processes() {
            let folder = data.join("runs").display().to_string();
            let sandbox = || command_lines().into_iter().find(|line| line.contains(&folder));
            patience.wait_until("no run has a sandbox", sandbox, Option::is_none);
            let descriptors = || names_in(Path::new(&format!("/proc/{}/fd", process.pid()))).len();
            patience.wait_until("the descriptors are closed", descriptors, |count| *count <= S::MOST_DESCRIPTORS);
        }

        self.site.hasten_sweep();
        // A folder may stay only where its run says that it has work which is in no patch.
        let keeps_its_folder = |run: &&Value| run["detail"].to_string().contains(text(run, "id"));
        let may_stay: Vec<&str> = runs.iter().filter(keeps_its_folder).map(|run| text(run, "id")).collect();
        for (_, data) in self.site.processes() {
            let stray_folders = || -> Vec<String> {
                names_in(&data.join("runs")).into_iter().filter(|name| !may_stay.contains(&name.as_str())).collect()
            };
            patience.wait_until("the folders of runs are removed", stray_folders, Vec::is_empty);
        }

        let is_an_orphan = |name: &str| self.killed.iter().any(|pid| name.starts_with(&format!("rondo-{pid}-")));
        let orphans = || -> Vec<walkdir::DirEntry> {
            let cgroups = WalkDir::new("/sys/fs/cgroup").into_iter().flatten();
            cgroups.filter(|entry| is_an_orphan(&entry.file_name().to_string_lossy())).collect()
        };
        patience.wait_until("the cgroups of killed processes are removed", orphans, Vec::is_empty);
    }
}

/// Gives the command line of each process on the machine, with a zero byte after each word.
pub(super) fn command_lines() -> Vec<String> {
    let read = |pid: String| fs::read(format!("/proc/{pid}/cmdline")).ok();
    let lines = names_in(Path::new("/proc")).into_iter().filter_map(read);
    lines.map(|line| String::from_utf8_lossy(&line).into_owned()).collect()
}

/// Lists a folder. One that is missing is empty, as `runs` may be for a server that has workers.
pub(super) fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}
