//! A repository with a loop in it, where `rondo` runs with a cleared environment and a made-up key.

use std::{
    env,
    fs::{self, File, Permissions},
    io::ErrorKind,
    os::unix::{
        fs::{PermissionsExt, symlink},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
};

use rondo_testkit::{Patience, wait_until};
use rustix::process::geteuid;
use serde_json::Value;
use tempfile::TempDir;

use super::{ran::Ran, running::Running};
use crate::support::{KEY, model::Model, patience, patience::SERVICE_START};

const ORDINARY_USER: u32 = 42_420;
/// The variables that say where the host's toolchains, registries and certificates are. No model key or address is
/// among them.
#[rustfmt::skip]
const PASSED_ON: [&str; 11] = [
    "PATH", "RUSTUP_HOME", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT",
    "PIP_INDEX_URL", "NPM_CONFIG_REGISTRY", "PYENV_VERSION", "CARGO_HOME",
];

pub struct Project {
    folder: Arc<TempDir>,
    env: Vec<(String, String)>,
    program: PathBuf,
    user: Option<u32>,
    pub patience: Patience,
}

impl Project {
    /// Makes a repository whose one file, status.txt, says `broken`.
    pub fn new() -> Self {
        Self::with_files(&[("status.txt", "broken\n")])
    }

    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let folder = Arc::new(tempfile::Builder::new().prefix("rondo test ").tempdir().unwrap());
        let program = env::var("RONDO_TEST_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_rondo").into()).into();
        let project = Self { folder, env: Vec::new(), program, user: None, patience: Patience::USUAL };
        ["repo", "home", "data"].iter().for_each(|name| fs::create_dir(project.path(name)).unwrap());
        project.git(&["init", "-q", "-b", "main"]);
        project.commit(files);
        project
    }

    /// Raises the patience of the waits for this project's processes. It never lowers it.
    pub fn with_patience(mut self, patience: Patience) -> Self {
        self.patience = self.patience.max(patience);
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Trusts only this certificate authority, by the general variable and by no tool's own.
    pub fn trusting_only(self, authority: &Path) -> Self {
        let own = "env -u SSL_CERT_DIR -u NODE_EXTRA_CA_CERTS -u REQUESTS_CA_BUNDLE -u PIP_CERT";
        self.launched_by(own).env("SSL_CERT_FILE", authority.to_str().unwrap())
    }

    pub fn envs(self, variables: &[(&str, &str)]) -> Self {
        variables.iter().fold(self, |project, (name, value)| project.env(name, *value))
    }

    /// Points both providers' addresses at the double, with the made-up key.
    pub fn model(self, model: &Model) -> Self {
        let project = self.env("ANTHROPIC_BASE_URL", &model.url).env("OPENAI_BASE_URL", format!("{}/v1", model.url));
        project.env("ANTHROPIC_API_KEY", KEY).env("OPENAI_API_KEY", KEY)
    }

    /// Shares the installed agents and toolchains between tests, and between runs of the suite.
    pub fn with_agent_cache(self) -> Self {
        for name in ["agents", "toolchains"] {
            let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
            fs::create_dir_all(&cache).unwrap();
            symlink(cache, self.path("data").join(name)).unwrap();
        }
        self.with_patience(patience::INSTALL)
    }

    /// Runs Rondo without privileges. Unless the suite runs as root, that is what it does anyway.
    pub fn unprivileged(mut self) -> Self {
        if geteuid().is_root() {
            self = self.with_own_program();
            self.user = Some(ORDINARY_USER);
        }
        self
    }

    /// Runs a copy of Rondo, at the project's path `rondo`, which a test may replace.
    pub fn with_own_program(mut self) -> Self {
        fs::copy(&self.program, self.path("rondo")).unwrap();
        self.program = self.path("rondo");
        self
    }

    /// Starts Rondo through a command that becomes it, such as `nohup`.
    pub fn launched_by(mut self, launcher: &str) -> Self {
        self.write_program("launcher", &format!("exec {launcher} '{}' \"$@\"", self.program.display()));
        self.program = self.path("launcher");
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn write_program(&self, name: &str, script: &str) {
        fs::set_permissions(self.write(name, format!("#!/bin/sh\n{script}\n")), Permissions::from_mode(0o755)).unwrap();
    }

    pub fn commit(&self, files: &[(&str, &str)]) {
        files.iter().for_each(|(name, contents)| drop(self.write(&format!("repo/{name}"), contents)));
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "Change"]);
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        let mut git = self.command("git");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "safe.directory=*"]);
        let output = git.args(arguments).output().unwrap();
        assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Writes `.rondo/task.md`. The key `instructions` becomes its body.
    pub fn write_loop(&self, mut keys: Value) {
        let body = keys.as_object_mut().unwrap().remove("instructions").unwrap_or("Do the task.".into());
        let front: String = keys.as_object().unwrap().iter().map(|(key, value)| format!("{key}: {value}\n")).collect();
        self.write("repo/.rondo/task.md", format!("---\n{front}---\n{}\n", body.as_str().unwrap()));
    }

    /// Writes a loop with these keys, and runs it in the foreground to its end.
    #[track_caller]
    pub fn run(&self, keys: Value) -> Ran {
        self.start(keys).wait()
    }

    pub fn start(&self, keys: Value) -> Running {
        self.write_loop(keys);
        self.start_again()
    }

    /// Starts the loop that is already in `.rondo/task.md`.
    pub fn start_again(&self) -> Running {
        let folder = self.scratch();
        self.spawn(&["run", ".rondo/task.md", "--json", "--out", folder.join("out").to_str().unwrap()], folder.clone())
    }

    /// Runs `rondo` to its end, whatever its exit code is.
    #[track_caller]
    pub fn rondo(&self, arguments: &[&str]) -> Ran {
        self.spawn(arguments, self.scratch()).wait()
    }

    /// Starts a server or a worker, and waits for the words with which it says that it is ready.
    #[track_caller]
    pub fn daemon(&self, arguments: &[impl AsRef<str>], ready: &str) -> Running {
        let mut process = self.spawn(&arguments.iter().map(AsRef::as_ref).collect::<Vec<_>>(), self.scratch());
        let stderr_while_alive = || {
            assert!(!process.has_exited(), "{}", process.stderr());
            process.stderr()
        };
        // It may have to wait for a service that has only just started.
        self.patience.max(SERVICE_START).wait_for_words(ready, stderr_while_alive);
        process
    }

    /// Starts a script for bash, which finds `rondo` on its `PATH` and has some further variables.
    pub fn shell(&self, script: &str, variables: &[(String, String)]) -> Running {
        let folder = self.scratch();
        symlink(&self.program, folder.join("rondo")).unwrap();
        let mut bash = self.command("bash");
        bash.args(["-c", script]).env("PATH", format!("{}:{}", folder.display(), env::var("PATH").unwrap()));
        bash.envs(self.env.clone()).envs(variables.to_vec());
        self.launch(bash, folder)
    }

    /// Reads a file in the workspace of the one live run's agent.
    pub fn live_file(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.live_run()?.join("agent/work").join(name)).ok()
    }

    #[track_caller]
    pub fn until_live_file(&self, name: &str) {
        self.patience.wait_for(&format!("a file {name} in the agent's workspace"), || self.live_file(name));
    }

    #[track_caller]
    pub fn until_exists(&self, path: &Path) {
        self.patience.wait_for(&path.display().to_string(), || path.metadata().ok());
    }

    /// Gives the folder of the one live run.
    pub fn live_run(&self) -> Option<PathBuf> {
        Some(fs::read_dir(self.path("data/runs")).ok()?.next()?.ok()?.path())
    }

    fn scratch(&self) -> PathBuf {
        tempfile::tempdir_in(self.folder.path()).unwrap().keep()
    }

    fn spawn(&self, arguments: &[&str], folder: PathBuf) -> Running {
        let mut rondo = self.command(&self.program);
        rondo.args(arguments).envs(self.env.clone());
        self.launch(rondo, folder)
    }

    fn launch(&self, mut command: Command, folder: PathBuf) -> Running {
        if let Some(user) = self.user {
            assert!(
                Command::new("chown")
                    .arg("-hR")
                    .arg(format!("{user}:{user}"))
                    .arg(self.folder.path())
                    .status()
                    .unwrap()
                    .success()
            );
            command.uid(user).gid(user);
        }
        // The output goes to files, because a leaked process would hold a pipe open.
        let file = |name: &str| File::create(folder.join(name)).unwrap();
        // A copy of the program that another test is still writing cannot be started yet.
        let start = || command.stdout(file("stdout")).stderr(file("stderr")).spawn();
        let child = wait_until(
            "the program can be started",
            start,
            |started| !matches!(started, Err(error) if error.kind() == ErrorKind::ExecutableFileBusy),
        );
        Running { child: child.unwrap(), folder, project: self.folder.clone(), patience: self.patience }
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(PASSED_ON.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command
            .env("HOME", self.path("home"))
            .env("RONDO_DATA", self.path("data"))
            .current_dir(self.path("repo"))
            .stdin(Stdio::null());
        command
    }
}
