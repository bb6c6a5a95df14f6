//! The result of a `rondo` process that has exited.

use std::{fs, io, path::PathBuf, sync::Arc};

use serde_json::Value;
use tempfile::TempDir;

pub struct Ran {
    pub exit: i32,
    pub stdout: String,
    pub stderr: String,
    /// The standard output as JSON, or null if it is not JSON.
    pub run: Value,
    /// The folder of its artifacts, if it was a run that `Project::start` began.
    pub out: PathBuf,
    pub(super) _project: Arc<TempDir>,
}

impl Ran {
    /// Asserts the outcome and the reason of the run, and the exit code that goes with them.
    #[track_caller]
    pub fn ended(self, outcome: &str, reason: &str) -> Self {
        let exit = i32::from(!["verified", "unverified", "nothing_to_do"].contains(&outcome));
        let ending = (self.exit, self.text("outcome"), self.text("reason"));
        assert_eq!(
            ending,
            (exit, outcome, reason),
            "\n{}\n{}\n{:.3000}",
            self.stdout,
            self.stderr,
            self.read("transcript.log").unwrap_or_default()
        );
        self
    }

    /// Asserts that the input was refused with a message that holds each of `words`.
    #[track_caller]
    pub fn refused(self, words: &[&str]) {
        assert!(
            self.exit == 2 && words.iter().all(|word| self.stderr.contains(word)),
            "exit {}: {}",
            self.exit,
            self.stderr
        );
    }

    /// Gives a text field of the run, or an empty text if the field is missing or is no text.
    pub fn text(&self, key: &str) -> &str {
        self.run[key].as_str().unwrap_or_default()
    }

    /// Gives the text of an artifact, and fails if there is none of that name.
    #[track_caller]
    pub fn file(&self, name: &str) -> String {
        match self.read(name) {
            Ok(text) => text,
            Err(error) => panic!("cannot read the artifact {name}: {error}\n{}\n{}", self.stdout, self.stderr),
        }
    }

    pub fn has_file(&self, name: &str) -> bool {
        self.out.join(name).exists()
    }

    fn read(&self, name: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.out.join(name))?).into_owned())
    }

    #[track_caller]
    pub fn patch(&self) -> String {
        self.file("changes.patch")
    }

    /// Gives all the notes of the run as one text.
    pub fn notes(&self) -> String {
        self.run["notes"].as_array().unwrap().iter().map(|note| format!("{}\n", note.as_str().unwrap())).collect()
    }

    /// Gives the paths of the files that the run changed.
    pub fn changed(&self) -> Vec<&str> {
        self.run["changes"]["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()).collect()
    }
}
