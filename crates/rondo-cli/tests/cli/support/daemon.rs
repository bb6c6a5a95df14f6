//! Real servers for tests, each on a free port of loopback and in a folder of its own.

use std::{
    ffi::OsStr,
    fs::{self, File},
    net::{TcpListener, TcpStream},
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

use rondo_testkit::Patience;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use super::{log_file::LogFile, packages, patience};

const NOBODY: u32 = 65534;

/// A program that is ready to be started.
pub struct Program {
    pub folder: TempDir,
    program: PathBuf,
    user: Option<u32>,
}

pub struct Daemon {
    pub port: u16,
    pub folder: TempDir,
    process: Child,
    command: Command,
}

/// Gives a free port below the range from which the kernel hands out ports, so nothing takes it while its server is
/// down.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || 12_000 + ((std::process::id() * 500 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16;
    std::iter::repeat_with(next).take(20_000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

impl Program {
    /// Installs a program of conda-forge. Under root it is copied to where the user `nobody` can run it.
    pub fn new(name: &str, package: &str) -> Self {
        let mut program = Self::at(packages::conda(name, package)).unprivileged();
        if program.user.is_some() {
            // Another process makes the copy, so that no child of this one can inherit the file while it is open for
            // writing.
            packages::succeed(Command::new("cp").arg(&program.program).arg(program.folder.path()));
            program.program = program.folder.path().join(name);
        }
        program
    }

    pub fn at(program: PathBuf) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), program, user: None }
    }

    /// Runs the program as `nobody` if the tests run as root, which Gitea and PostgreSQL refuse.
    pub fn unprivileged(self) -> Self {
        let user = geteuid().is_root().then_some(NOBODY);
        chown(self.folder.path(), user, user).unwrap();
        Self { user, ..self }
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, text).unwrap();
        chown(&path, self.user, self.user).unwrap();
        path
    }

    pub fn command(&self) -> Command {
        self.command_for(&self.program)
    }

    pub fn command_for(&self, program: &Path) -> Command {
        // A script's background job ignores SIGQUIT, and a server that inherited this could not be stopped.
        let mut command = Command::new("env");
        command.arg("--default-signal=QUIT").arg(program);
        let folder = self.folder.path();
        command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", folder).env("TMPDIR", folder);
        command.env("GITEA_WORK_DIR", folder).env("TEMPORAL_VERSION_CHECK_DISABLED", "true").current_dir(folder);
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    pub fn start(self, arguments: &[impl AsRef<OsStr>], port: u16) -> Daemon {
        let mut command = self.command();
        command.args(arguments);
        Daemon { process: start_listening(&mut command, self.folder.path(), port), command, port, folder: self.folder }
    }
}

impl Daemon {
    /// Ends the server as a crash would. On this signal PostgreSQL also ends its children.
    pub fn stop(&mut self) {
        if self.process.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.process), Signal::QUIT).unwrap();
            Patience::USUAL.wait_for("an exit of the service", || self.process.try_wait().unwrap());
        }
    }

    pub fn start_again(&mut self) {
        self.process = start_listening(&mut self.command, self.folder.path(), self.port);
    }

    #[track_caller]
    pub fn until_it_says(&self, words: &str) {
        patience::SERVICE_START
            .wait_for_words(words, || fs::read_to_string(self.folder.path().join("output")).unwrap());
    }

    /// Ends the server when the tests' process ends, which closes a pipe. A server in a static needs this, since it is
    /// never dropped.
    pub fn end_with_the_tests(&self) {
        let script = r#"read -r _; kill -QUIT "$1"; while kill -0 "$1"; do sleep 0.1; done; rm -rf "$2""#;
        let mut janitor = Command::new("sh");
        janitor.args(["-c", script, "sh", &self.process.id().to_string()]).arg(self.folder.path());
        std::mem::forget(janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.stop();
    }
}

fn start_listening(command: &mut Command, folder: &Path, port: u16) -> Child {
    let log = folder.join("output");
    let output = File::create(&log).unwrap();
    let mut process = command.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
    let connect = || {
        assert!(process.try_wait().unwrap().is_none(), "{}", fs::read_to_string(&log).unwrap());
        TcpStream::connect(("127.0.0.1", port)).map(drop).map_err(|error| (error, LogFile(log.clone())))
    };
    patience::SERVICE_START.wait_until("the service listens", connect, Result::is_ok).unwrap();
    process
}
