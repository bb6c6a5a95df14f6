//! A real PostgreSQL server for one test, reachable only through a socket in its own folder.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::LazyLock,
    time::Duration,
};

use rondo_store::Database;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;
use url::Url;

use crate::wait::wait_until;

const NOBODY: u32 = 65534;

/// The archive of a new data folder. Unpacking it is many times faster than `initdb`.
static EMPTY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = own_folder();
    succeed(command("initdb", folder.path()).args(["--no-sync", "--wal-segsize=1", "-Atrust", "-Urondo", "-EUTF8"]));
    succeed(unprivileged("tar".into(), folder.path()).args(["-cf", "-", "data"]))
});

/// Dropping it ends the server and removes its data.
pub struct Postgres {
    pub url: Url,
    server: Child,
    _folder: TempDir,
}

impl Postgres {
    /// Blocks until the server takes connections, so a test needs no async runtime to call it.
    pub fn start() -> Self {
        let folder = own_folder();
        let path = folder.path().to_owned();
        unpack_empty_data(&path);
        let log = File::create(path.join("log")).expect("the log should be writable");
        let server = command("postgres", &path).args(["-F", "-h", "", "-k"]).arg(&path).stderr(log).spawn();
        let url = format!("postgres://rondo@localhost/postgres?host={}", path.display());
        let started = Self {
            url: url.parse().expect("the temporary folder's name should fit in a URL"),
            server: server.expect("PostgreSQL should start"),
            _folder: folder,
        };
        let read_log = || fs::read_to_string(path.join("log")).unwrap_or_default();
        wait_until("PostgreSQL is ready", read_log, |log| log.contains("ready to accept connections"));
        started
    }

    pub fn database(&self) -> Database {
        Database { url: self.url.clone(), patience: Duration::from_secs(20), connections: 16 }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // With this signal, PostgreSQL also ends its children.
        if kill_process(Pid::from_child(&self.server), Signal::QUIT).is_ok() {
            let _ = self.server.wait();
        }
    }
}

fn unpack_empty_data(folder: &Path) {
    let archive = &*EMPTY;
    let tar = unprivileged("tar".into(), folder).args(["-xf", "-"]).stdin(Stdio::piped()).spawn();
    let mut tar = tar.expect("tar should start");
    let written = tar.stdin.take().expect("tar's input is a pipe").write_all(archive);
    assert!(tar.wait().is_ok_and(|status| status.success()), "tar failed; writing to it gave {written:?}");
}

fn command(program: &str, folder: &Path) -> Command {
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut places = debian.map(|version| version.path().join("bin")).chain(std::env::split_paths(&path));
    let bin = places.find(|bin| bin.join("initdb").exists()).expect("PostgreSQL is missing; `make test` installs it");
    let mut command = unprivileged(bin.join(program), folder);
    command.arg("-D").arg(folder.join("data"));
    command
}

/// PostgreSQL refuses to run as root.
fn unprivileged(program: PathBuf, folder: &Path) -> Command {
    #[expect(clippy::disallowed_methods, reason = "the environment is emptied on the next line")]
    let mut command = Command::new(program);
    command.env_clear().current_dir(folder);
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn own_folder() -> TempDir {
    let folder = tempfile::tempdir().expect("the temporary folder should be writable");
    let user = geteuid().is_root().then_some(NOBODY);
    chown(folder.path(), user, user).expect("root should be able to give a folder away");
    folder
}

fn succeed(command: &mut Command) -> Vec<u8> {
    let output = command.output().expect("the program should start");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
