//! A real PostgreSQL server for one test, reachable only through a socket in its own folder.

use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::LazyLock,
    time::{Duration, Instant},
};

use rondo_store::Store;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

const NOBODY: u32 = 65534;

/// The archive of a new data folder. Unpacking it is many times faster than `initdb`.
static EMPTY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = own_folder();
    succeed(command("initdb", folder.path()).args(["--no-sync", "-Atrust", "-Urondo", "-EUTF8"]));
    succeed(unprivileged("tar".into(), folder.path()).args(["-cf", "-", "data"]))
});

pub(crate) struct Postgres {
    pub(crate) url: url::Url,
    server: Child,
    _folder: TempDir,
}

impl Postgres {
    pub(crate) async fn start() -> Self {
        let folder = own_folder();
        let path = folder.path();
        fs::write(path.join("data.tar"), &*EMPTY).unwrap();
        succeed(unprivileged("tar".into(), path).args(["-xf", "data.tar"]));
        let server =
            command("postgres", path).args(["-F", "-h", "", "-k"]).arg(path).stderr(Stdio::null()).spawn().unwrap();
        let started = Self {
            url: format!("postgres://rondo@localhost/postgres?host={}", path.display()).parse().unwrap(),
            server,
            _folder: folder,
        };

        let deadline = Instant::now() + Duration::from_mins(1);
        while let Err(error) = Store::postgres(&started.url, crate::cipher(), Duration::from_mins(1)).await {
            assert!(Instant::now() < deadline, "PostgreSQL did not start: {error:#}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        started
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        kill_process(Pid::from_child(&self.server), Signal::QUIT).unwrap();
        self.server.wait().unwrap();
    }
}

fn command(program: &str, folder: &Path) -> Command {
    let debian =
        fs::read_dir("/usr/lib/postgresql").into_iter().flatten().map(|entry| entry.unwrap().path().join("bin"));
    let on_path: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect();
    let bin = debian.chain(on_path).find(|bin| bin.join("initdb").exists());
    let mut command = unprivileged(bin.expect("PostgreSQL is missing; `make test` installs it").join(program), folder);
    command.arg("-D").arg(folder.join("data"));
    command
}

/// PostgreSQL refuses to run as root.
fn unprivileged(program: PathBuf, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().current_dir(folder);
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn own_folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let user = geteuid().is_root().then_some(NOBODY);
    chown(folder.path(), user, user).unwrap();
    folder
}

fn succeed(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
