//! Servers and workers that share nothing but their services: each has a data folder of its own.

use std::{fs, path::PathBuf};

use serde_json::Value;

use super::{Project, Running, patience, server::Api, services::Installation};

pub struct Cluster {
    pub project: Project,
    pub installation: Installation,
    machines: u32,
}

pub struct ClusterServer {
    pub process: Running,
    pub api: Api,
    pub data: PathBuf,
    arguments: Vec<String>,
}

pub struct Worker {
    pub process: Running,
    pub name: String,
    pub data: PathBuf,
    arguments: Vec<String>,
}

impl Cluster {
    pub fn new(project: Project) -> Self {
        Self::on(Installation::new(), project)
    }

    pub fn on(installation: Installation, project: Project) -> Self {
        Self { project: installation.configure(project).with_patience(patience::FAILOVER), installation, machines: 0 }
    }

    /// Starts a server. The first process of a cluster has the project's own data folder, so that commands reach it.
    pub fn server(&mut self) -> ClusterServer {
        self.server_with("")
    }

    pub fn server_with(&mut self, flags: &str) -> ClusterServer {
        let (data, arguments) = self.machine(&format!("serve --listen 127.0.0.1:0 {flags}"));
        self.launch_server(data, arguments)
    }

    /// Kills a server unless it has exited, and starts it again. It then has another port.
    pub fn start_server_again(&self, server: &mut ClusterServer) {
        server.process.kill();
        *server = self.launch_server(server.data.clone(), server.arguments.clone());
    }

    fn launch_server(&self, data: PathBuf, arguments: Vec<String>) -> ClusterServer {
        let process = self.project.daemon(&arguments, "listening");
        let read = |file: PathBuf| fs::read_to_string(file).unwrap().trim().to_owned();
        let api = Api::new(read(data.join("server.url")), &read(self.project.path("data/admin.key")));
        ClusterServer { process, api: api.with_patience(self.project.patience), data, arguments }
    }

    pub fn worker(&mut self, flags: &str) -> Worker {
        let (data, arguments) = self.machine(&format!("worker {flags}"));
        let process = self.project.daemon(&arguments, "ready for runs");
        Worker { process, name: fs::read_to_string(data.join("worker.name")).unwrap().trim().into(), data, arguments }
    }

    pub fn start_again(&self, worker: &mut Worker) {
        worker.process.kill();
        worker.process = self.project.daemon(&worker.arguments, "ready for runs");
    }

    /// Makes the data folder of one more machine. Gives it, and the arguments that run `command` there. All but
    /// the first get their key, their prices and what they allow from that one.
    fn machine(&mut self, command: &str) -> (PathBuf, Vec<String>) {
        let first = self.project.path("data");
        let mut arguments: Vec<String> = command.split_whitespace().map(str::to_owned).collect();
        let data = if self.machines == 0 {
            arguments.extend(["--allow-repo".into(), ".".into()]);
            first
        } else {
            let data = self.project.path(&format!("data-{}", self.machines));
            fs::create_dir(&data).unwrap();
            for name in ["agents", "toolchains"] {
                if let Ok(cache) = first.join(name).read_link() {
                    std::os::unix::fs::symlink(cache, data.join(name)).unwrap();
                }
            }
            arguments.extend(["--join".into(), first.join("join.json").display().to_string()]);
            data
        };
        self.machines += 1;
        arguments.extend(["--data".into(), data.display().to_string()]);
        (data, arguments)
    }

    /// Waits for a checkpoint of the run that was begun after this call.
    #[track_caller]
    pub fn until_checkpoint(&self, run: &str) {
        let latest = || self.installation.blobs("checkpoints").into_iter().filter(|key| key.contains(id(run))).max();
        for _ in 0..3 {
            let earlier = latest();
            self.project.patience.wait_until("there is a newer checkpoint", latest, |latest| *latest > earlier);
        }
    }
}

impl Worker {
    /// Gives a path below a run's folder on this worker.
    pub fn path(&self, run: &str, below: &str) -> PathBuf {
        self.data.join("runs").join(id(run)).join(below)
    }
}

/// Gives the id in the API path of a run or a loop.
pub fn id(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

/// Waits until a worker has the run, and puts that worker first.
#[track_caller]
pub fn put_holder_first(api: &Api, run: &str, workers: &mut [Worker]) {
    let holder: Value =
        api.patience.wait_until("a worker has the run", || api.get(run), |run| run["worker"].is_string())["worker"]
            .take();
    workers.sort_by_key(|worker| holder != worker.name);
}
