//! A `rondo` process that a test has started. It is killed when it is dropped.

use std::{
    fs,
    path::PathBuf,
    process::{Child, ExitStatus},
    sync::Arc,
};

use rondo_testkit::Patience;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::ran::Ran;
use crate::support::log_file::LogFile;

pub struct Running {
    pub(super) child: Child,
    /// The folder that holds its standard output, its standard error and its artifacts.
    pub(super) folder: PathBuf,
    pub(super) project: Arc<TempDir>,
    pub patience: Patience,
}

impl Running {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(self.folder.join("stdout")).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.folder.join("stderr")).unwrap()
    }

    /// Gives the most memory that Rondo itself has held so far, in KiB, less the pages of the program's own file.
    pub fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let field =
            |name| status.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap();
        field("VmHWM:") - field("RssFile:")
    }

    /// Waits until its standard error holds the words.
    #[track_caller]
    pub fn until_it_says(&self, words: &str) {
        self.patience.wait_for_words(words, || self.stderr());
    }

    #[track_caller]
    pub fn until_exited(&mut self) -> ExitStatus {
        let look = || self.child.try_wait().unwrap().ok_or_else(|| LogFile(self.folder.join("stderr")));
        self.patience.wait_until("rondo exits", look, Result::is_ok).unwrap()
    }

    #[track_caller]
    pub fn wait(mut self) -> Ran {
        let status = self.until_exited();
        let stdout = fs::read_to_string(self.folder.join("stdout")).unwrap();
        let run = serde_json::from_str(&stdout).unwrap_or_default();
        Ran {
            exit: status.code().unwrap_or(-1),
            stdout,
            stderr: self.stderr(),
            run,
            out: self.folder.join("out"),
            _project: self.project.clone(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            self.stderr().lines().filter(|line| !line.contains("INFO")).take(20).for_each(|line| eprintln!("{line}"));
        }
    }
}
