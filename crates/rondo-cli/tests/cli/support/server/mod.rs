//! `rondo serve` on a free port of loopback.
//!
//! With `RONDO_TEST_DRIVER=temporal` it runs on PostgreSQL, Temporal and S3, and has a worker that shares its fate.

mod api;

use std::{fs, ops::Deref};

use rondo_testkit::Patience;
use rustix::process::Signal;
use serde_json::Value;
use walkdir::WalkDir;

pub use self::api::Api;
use super::{Project, Running, patience, services::Installation};

pub struct Server {
    pub project: Project,
    pub process: Running,
    worker: Option<Running>,
    installation: Option<Installation>,
    api: Api,
    flags: Vec<String>,
}

impl Deref for Server {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Server {
    pub fn new() -> Self {
        Self::start(Project::new(), &[])
    }

    /// Starts a server on the driver that `RONDO_TEST_DRIVER` names. The server may use the project's repository.
    pub fn start(project: Project, flags: &[&str]) -> Self {
        match std::env::var("RONDO_TEST_DRIVER").as_deref().unwrap_or("embedded") {
            "embedded" => Self::on(None, project, flags),
            "temporal" => Self::on(Some(Installation::new()), project, flags),
            other => panic!("there is no driver {other}"),
        }
    }

    /// Starts a server on the installation, or an embedded one if there is none.
    pub fn on(installation: Option<Installation>, project: Project, flags: &[&str]) -> Self {
        let project = installation.iter().fold(project, |project, installation| installation.configure(project));
        let flags: Vec<String> = ["--allow-repo", "."].iter().chain(flags).map(|flag| flag.to_string()).collect();
        let (process, worker, url) = launch(&project, &flags, installation.is_some());
        let key = fs::read_to_string(project.path("data/admin.key")).unwrap().trim().to_owned();
        let api = Api::new(url, &key).with_patience(project.patience);
        Self { project, process, worker, installation, flags, api }
    }

    /// Raises the patience of every wait for this server and its project. It never lowers it.
    pub fn with_patience(mut self, patience: Patience) -> Self {
        self.raise_patience(patience);
        self
    }

    fn raise_patience(&mut self, patience: Patience) {
        let patience = self.project.patience.max(patience);
        self.project.patience = patience;
        self.api.patience = patience;
        self.worker.iter_mut().chain([&mut self.process]).for_each(|process| process.patience = patience);
    }

    /// Once a worker has ended, its runs may have to wait for its lease and for Temporal's timeouts.
    fn allow_for_failover(&mut self) {
        if self.installation.is_some() {
            self.raise_patience(patience::FAILOVER);
        }
    }

    pub fn kill(&mut self) {
        self.worker.iter_mut().chain([&mut self.process]).for_each(Running::kill);
    }

    /// Kills the server unless it has exited, and starts it again.
    pub fn restart(&mut self) {
        self.kill();
        self.allow_for_failover();
        (self.process, self.worker, self.api.url) = launch(&self.project, &self.flags, self.installation.is_some());
    }

    #[track_caller]
    pub fn terminate(&self) {
        for process in self.worker.iter().chain([&self.process]) {
            process.signal(Signal::TERM);
            process.until_it_says("waiting for the live runs");
        }
    }

    #[track_caller]
    pub fn until_exited(&mut self) {
        self.allow_for_failover();
        for process in self.worker.iter_mut().chain([&mut self.process]) {
            process.until_exited();
        }
    }

    /// Gives the keys of the blobs that the server has stored below a folder.
    pub fn blobs(&self, folder: &str) -> Vec<String> {
        if let Some(installation) = &self.installation {
            return installation.blobs(folder);
        }
        let data = self.project.path("data");
        let files = WalkDir::new(data.join(folder)).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        files.map(|file| file.path().strip_prefix(&data).unwrap().display().to_string()).collect()
    }

    /// Runs a command that must succeed, and gives its JSON.
    #[track_caller]
    pub fn rondo(&self, arguments: &[&str]) -> Value {
        let ran = self.project.rondo(&[arguments, &["--json"]].concat());
        assert_eq!(ran.exit, 0, "{}", ran.stderr);
        ran.run
    }

    /// Counts the entries of a folder below the data folder.
    pub fn files(&self, folder: &str) -> usize {
        fs::read_dir(self.project.path("data").join(folder)).unwrap().count()
    }
}

/// Starts the server and perhaps a worker. `flags` are pairs of a flag and its value, and each process gets those that
/// it knows.
fn launch(project: &Project, flags: &[String], has_worker: bool) -> (Running, Option<Running>, String) {
    let line = |command: &[&str], has: &dyn Fn(&str) -> bool| -> Vec<String> {
        let own = flags.chunks(2).filter(|pair| has(&pair[0])).flatten().cloned();
        command.iter().map(|word| word.to_string()).chain(own).collect()
    };
    let serve = line(&["serve", "--listen", "127.0.0.1:0"], &|flag| !has_worker || flag != "--capacity");
    let work = line(&["worker"], &|flag| flag == "--capacity" || flag.starts_with("--allow"));
    let process = project.daemon(&serve, "listening");
    let worker = has_worker.then(|| project.daemon(&work, "ready for runs"));
    (process, worker, fs::read_to_string(project.path("data/server.url")).unwrap().trim().to_owned())
}
