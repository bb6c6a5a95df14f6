//! A repository with a loop in it, and `rondo` run there with a cleared environment and a made-up key.

pub mod cloud;
pub mod cluster;
pub mod connector;
pub mod daemon;
pub mod gitea;
pub mod github;
pub mod mail;
pub mod model;
pub mod packages;
pub mod proxy;
pub mod rough;
pub mod script;
pub mod server;
pub mod services;

use std::{
    env,
    fs::{self, File, Permissions},
    os::unix::{
        fs::{PermissionsExt, symlink},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};

use hmac::{Hmac, KeyInit, Mac};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use self::model::Model;

pub const KEY: &str = "made-up-key-51c2e07";
pub const FIX: &str = "echo fixed > status.txt";
pub const FIXED: &str = "grep -qx fixed status.txt";
const ORDINARY_USER: u32 = 42_420;
/// Where the host's toolchains, registries and certificates are. No model key or address is among them.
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
}

pub struct Running {
    child: Child,
    folder: PathBuf,
    project: Arc<TempDir>,
}

pub struct Ran {
    pub exit: i32,
    pub stdout: String,
    pub stderr: String,
    /// Null unless stdout is JSON.
    pub run: Value,
    pub out: PathBuf,
    _project: Arc<TempDir>,
}

impl Project {
    /// A repository whose one file, status.txt, says `broken`.
    pub fn new() -> Self {
        Self::with_files(&[("status.txt", "broken\n")])
    }

    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let folder = Arc::new(tempfile::Builder::new().prefix("rondo test ").tempdir().unwrap());
        let program = env::var("RONDO_TEST_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_rondo").into()).into();
        let project = Self { folder, env: Vec::new(), program, user: None };
        ["repo", "home", "data"].iter().for_each(|name| fs::create_dir(project.path(name)).unwrap());
        project.git(&["init", "-q", "-b", "main"]);
        project.commit(files);
        project
    }

    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Trusts only this certificate authority, by the general variable and by no tool's own.
    pub fn trusting(self, authority: &Path) -> Self {
        let own = "env -u SSL_CERT_DIR -u NODE_EXTRA_CA_CERTS -u REQUESTS_CA_BUNDLE -u PIP_CERT";
        self.under(own).env("SSL_CERT_FILE", authority.to_str().unwrap())
    }

    pub fn envs(self, variables: &[(&str, &str)]) -> Self {
        variables.iter().fold(self, |project, (name, value)| project.env(name, *value))
    }

    pub fn model(self, model: &Model) -> Self {
        let project = self.env("ANTHROPIC_BASE_URL", &model.url).env("OPENAI_BASE_URL", format!("{}/v1", model.url));
        project.env("ANTHROPIC_API_KEY", KEY).env("OPENAI_API_KEY", KEY)
    }

    /// Shares the installed agents between tests, and between runs of the suite.
    pub fn with_agent_cache(self) -> Self {
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("agents");
        fs::create_dir_all(&cache).unwrap();
        symlink(cache, self.path("data/agents")).unwrap();
        self
    }

    /// Runs Rondo without privileges. Unless the suite runs as root, that is what it does anyway.
    pub fn unprivileged(mut self) -> Self {
        if geteuid().is_root() {
            fs::copy(&self.program, self.path("rondo")).unwrap();
            (self.program, self.user) = (self.path("rondo"), Some(ORDINARY_USER));
        }
        self
    }

    /// Starts Rondo through a command that becomes it, such as `nohup`.
    pub fn under(mut self, launcher: &str) -> Self {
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

    pub fn run(&self, keys: Value) -> Ran {
        self.start(keys).wait()
    }

    pub fn start(&self, keys: Value) -> Running {
        self.write_loop(keys);
        self.start_again()
    }

    /// Starts the loop as it is written.
    pub fn start_again(&self) -> Running {
        let folder = self.scratch();
        self.spawn(&["run", ".rondo/task.md", "--json", "--out", folder.join("out").to_str().unwrap()], folder.clone())
    }

    pub fn rondo(&self, arguments: &[&str]) -> Ran {
        self.spawn(arguments, self.scratch()).wait()
    }

    /// Starts a server or a worker, and waits for the words with which it says that it is ready.
    pub fn daemon(&self, arguments: &[impl AsRef<str>], ready: &str) -> Running {
        let mut process = self.spawn(&arguments.iter().map(AsRef::as_ref).collect::<Vec<_>>(), self.scratch());
        until(ready, || {
            assert!(!process.has_exited(), "{}", process.stderr());
            process.stderr().contains(ready).then_some(())
        });
        process
    }

    /// What the agent of the one live run has in a file of its workspace.
    pub fn live_file(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.live_run()?.join("agent/work").join(name)).ok()
    }

    pub fn live_run(&self) -> Option<PathBuf> {
        Some(fs::read_dir(self.path("data/runs")).ok()?.next()?.ok()?.path())
    }

    fn scratch(&self) -> PathBuf {
        tempfile::tempdir_in(self.folder.path()).unwrap().keep()
    }

    fn spawn(&self, arguments: &[&str], folder: PathBuf) -> Running {
        let mut rondo = self.command(&self.program);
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
            rondo.uid(user).gid(user);
        }
        // Files and not pipes, which a leaked process would hold open.
        let file = |name: &str| File::create(folder.join(name)).unwrap();
        rondo.args(arguments).env("RONDO_DATA", self.path("data")).envs(self.env.clone());
        // A copy of the program that another test is still writing cannot be started yet.
        let start = || rondo.stdout(file("stdout")).stderr(file("stderr")).spawn();
        let mut attempts = std::iter::repeat_with(start);
        let child = attempts
            .find(|started| !matches!(started, Err(error) if error.kind() == std::io::ErrorKind::ExecutableFileBusy));
        Running { child: child.unwrap().unwrap(), folder, project: self.folder.clone() }
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(PASSED_ON.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command.env("HOME", self.path("home")).current_dir(self.path("repo")).stdin(Stdio::null());
        command
    }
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

    /// The most memory that Rondo itself has held so far, in KiB, less the pages of the program's own file.
    pub fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let field =
            |name| status.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap();
        field("VmHWM:") - field("RssFile:")
    }

    pub fn wait(mut self) -> Ran {
        let status = until("rondo to exit", || self.child.try_wait().unwrap());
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

impl Ran {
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
            self.file("transcript.log")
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

    pub fn text(&self, key: &str) -> &str {
        self.run[key].as_str().unwrap_or_default()
    }

    pub fn file(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.out.join(name)).unwrap_or_default()).into_owned()
    }

    pub fn patch(&self) -> String {
        self.file("changes.patch")
    }

    /// All notes as one text.
    pub fn notes(&self) -> String {
        self.run["notes"].as_array().unwrap().iter().map(|note| format!("{}\n", note.as_str().unwrap())).collect()
    }

    pub fn changed(&self) -> Vec<&str> {
        self.run["changes"]["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()).collect()
    }
}

/// Waits for a condition. The deadline only turns a hang into a failure, and leaves room for an install.
#[track_caller]
pub fn until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_mins(5), "gave up waiting for {what}");
        // Ever less often, or the probes would take the processors from what they wait for.
        std::thread::sleep((began.elapsed() / 3).clamp(Duration::from_millis(20), Duration::from_millis(500)));
    }
}

/// As forges and Linear sign a webhook.
pub fn sign(secret: &str, body: &str) -> String {
    hex::encode(
        Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(body).finalize().into_bytes(),
    )
}

/// A long `sleep` that can be told from every other process on the host.
pub struct Sleeper(String);

impl Sleeper {
    pub fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Self(format!("900.{}{:04}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed)))
    }

    /// Starts it in a session of its own, out of reach of a signal to the process group, and waits until it runs.
    pub fn detach(&self) -> String {
        format!("setsid sleep {} & until grep -qx sleep /proc/$!/comm; do :; done", self.0)
    }

    pub fn is_alive(&self) -> bool {
        self.count() > 0
    }

    pub fn count(&self) -> usize {
        let lines =
            fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| fs::read(entry.path().join("cmdline")).ok());
        lines.filter(|line| line == format!("sleep\0{}\0", self.0).as_bytes()).count()
    }

    pub fn wait_until_alive(&self) {
        until("the agent to start", || self.is_alive().then_some(()));
    }
}

/// The values at some paths, such as `status runs.0.id`.
pub fn pick(of: &Value, paths: &str) -> Value {
    paths.split(' ').map(|path| of.pointer(&format!("/{}", path.replace('.', "/"))).cloned()).collect()
}
