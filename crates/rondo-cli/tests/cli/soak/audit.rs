//! The promises, checked against what the server has stored and what the model double has seen.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
};

use serde_json::{Value, json};
use walkdir::WalkDir;

use super::{Campaign, Kind, SoakLoop, TOTAL_RUNS, TOTAL_TOKENS, faults::TOKENS_A_CALL};
use crate::support::KEY;

/// An idle server has its database, its listener, its log and little else open.
const MOST_DESCRIPTORS: usize = 40;

impl Campaign {
    /// Lets the runs finish, asserts the promises, and gives how many runs ended for each reason.
    pub(super) fn audit(&mut self) -> BTreeMap<String, usize> {
        let server = &self.server;
        let event_fires = || self.fires_of(&self.loops[0]).iter().filter(|fire| fire["source"] == "event").count();
        server
            .patience
            .wait_until(&format!("all {} events have fired", self.events), event_fires, |count| *count == self.events);
        for loop_ in self.loops.iter().filter(|loop_| loop_.stopped_at.is_none()) {
            server.call(&server.key, &format!("POST {}/drain", loop_.path), json!({}));
        }
        let patience = server.patience;
        let unfinished = || {
            self.decide();
            // A run may begin to wait while the lists are read.
            ["waiting", "queued", "running", "waiting"]
                .map(|status| self.server.get(&format!("/v1/runs?status={status}"))["runs"].take())
        };
        patience.wait_until("every run has finished", unfinished, |lists| lists.iter().all(|runs| *runs == json!([])));

        let server = &self.server;
        let runs = server.all("/v1/runs?", "runs");
        let stored: HashSet<&str> = runs.iter().map(|run| run["id"].as_str().unwrap()).collect();
        assert_eq!(
            self.acknowledged.iter().find(|run| !stored.contains(run.as_str())),
            None,
            "an acknowledged run is lost"
        );
        for loop_ in &self.loops {
            let own: Vec<&Value> = runs.iter().filter(|run| run["loop_name"] == loop_.name).collect();
            self.check_bounded(loop_, &own);
            self.check_green_is_earned(loop_, &own);
            loop_.stopped_at.iter().for_each(|_| self.check_still_stopped(loop_));
            assert_eq!(server.get(&loop_.path)["finished_runs"], own.len());
            let slots: Vec<Value> =
                self.fires_of(loop_).iter().map(|fire| fire["slot"].clone()).filter(Value::is_string).collect();
            assert_eq!(slots.iter().collect::<HashSet<_>>().len(), slots.len(), "a slot has fired twice");
        }
        self.check_messages(&runs);
        self.check_decisions(&runs);
        self.check_no_key_was_seen();
        self.check_nothing_has_leaked(&runs);
        runs.iter().fold(BTreeMap::new(), |mut reasons, run| {
            *reasons.entry(run["reason"].as_str().unwrap().to_owned()).or_default() += 1;
            reasons
        })
    }

    pub(super) fn fires_of(&self, loop_: &SoakLoop) -> Vec<Value> {
        self.server.all(&format!("{}/fires?", loop_.path), "fires")
    }

    pub(super) fn check_still_stopped(&self, loop_: &SoakLoop) {
        let mut now = self.server.get(&loop_.path);
        assert_eq!(now["status"], "stopped");
        assert_eq!(Some((now["finished_runs"].take(), self.calls_of(loop_))), loop_.stopped_at, "{}", loop_.name);
    }

    fn check_bounded(&self, loop_: &SoakLoop, runs: &[&Value]) {
        let metered: u64 = runs.iter().map(|run| run["spend"]["tokens"].as_u64().unwrap()).sum();
        let served = self.calls_of(loop_) as u64 * TOKENS_A_CALL;
        assert!(
            served <= metered && metered <= TOTAL_TOKENS,
            "{} was served {served}, and metered {metered}",
            loop_.name
        );
        let begun = runs.iter().filter(|run| run["started_at"].is_string()).count() as u64;
        assert!(loop_.kind != Kind::Counted || begun <= TOTAL_RUNS, "{} has begun {begun} runs", loop_.name);
    }

    fn check_green_is_earned(&self, loop_: &SoakLoop, runs: &[&Value]) {
        for run in runs.iter().filter(|run| run["outcome"] == "verified") {
            let patch = self.server.get(&format!("/v1/runs/{}/artifacts/changes.patch", run["id"].as_str().unwrap()));
            assert!(loop_.kind == Kind::Green && patch.as_str().unwrap().contains("+fixed\n"), "{run}");
        }
    }

    /// Searches all that the server has stored for the key. One kind of agent prints all that it was given.
    fn check_no_key_was_seen(&self) {
        assert_eq!(self.model.count(|request| request.key() != KEY), 0);
        let files =
            WalkDir::new(self.server.project.path("data")).into_iter().flatten().filter(|it| it.file_type().is_file());
        for file in files {
            assert!(!String::from_utf8_lossy(&fs::read(file.path()).unwrap_or_default()).contains(KEY), "{file:?}");
        }
    }

    fn check_nothing_has_leaked(&self, runs: &[Value]) {
        let server = &self.server;
        let data = self.server.project.path("data");
        let names = |folder: &str| {
            fs::read_dir(folder).unwrap().flatten().map(|entry| entry.file_name().into_string().unwrap())
        };
        let is_a_sandbox = |pid: &String| {
            let line =
                String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default()).into_owned();
            line.contains(data.join("runs").to_str().unwrap())
        };
        assert_eq!(names("/proc").find(is_a_sandbox), None);
        let descriptors = || names(&format!("/proc/{}/fd", server.process.pid())).count();
        server.patience.wait_until("the descriptors are closed", descriptors, |count| *count <= MOST_DESCRIPTORS);

        // A folder may stay only where its run says that it has work which is in no patch.
        let may_stay = |id: &String| runs.iter().any(|run| run["id"] == *id && run["detail"].to_string().contains(id));
        let stray_folders = || names(data.join("runs").to_str().unwrap()).filter(|id| !may_stay(id)).collect();
        server.patience.wait_until("the folders of runs are removed", stray_folders, Vec::is_empty);
        let is_an_orphan = |name: &str| self.killed.iter().any(|pid| name.starts_with(&format!("rondo-{pid}-")));
        let orphans = || {
            let cgroups = WalkDir::new("/sys/fs/cgroup").into_iter().flatten();
            cgroups.filter(|entry| is_an_orphan(&entry.file_name().to_string_lossy())).collect()
        };
        server.patience.wait_until("the cgroups of killed servers are removed", orphans, Vec::is_empty);
    }
}
