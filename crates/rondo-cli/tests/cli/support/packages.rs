//! Published packages that the tests drive Rondo with. Each is installed once, beside the build.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Output},
    time::Duration,
};

/// The seconds to wait before each try of an install. A registry can be out of reach for a moment, and that says
/// nothing about Rondo.
const PAUSES_BEFORE_TRIES: [u64; 5] = [0, 1, 5, 15, 45];

/// Gives a folder whose `node_modules` has the package.
pub fn npm(package: &str) -> PathBuf {
    install_by_shell(package, "npm install --silent --ignore-scripts --prefix . \"$1\"")
}

/// Gives the Python of a virtual environment that has the package.
pub fn pip(package: &str) -> PathBuf {
    install_by_shell(package, "python3 -m venv . && bin/pip install -q --no-compile \"$1\"").join("bin/python")
}

/// Gives the machine's program of that name, or else installs it from a conda-forge package, given as `NAME=VERSION`.
pub fn conda(name: &str, package: &str) -> PathBuf {
    let paths = std::env::var_os("PATH").unwrap();
    let on_path = std::env::split_paths(&paths).map(|folder| folder.join(name)).find(|program| program.exists());
    on_path.unwrap_or_else(|| {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/conda-install");
        // The script keeps its installer beside the folder, so the packages share one installer by sharing a parent.
        let folder = install_once(&format!("conda/{}", package.replace('=', "-")), |folder| {
            Command::new(&script).arg(folder).arg(package).output().unwrap()
        });
        folder.join("bin").join(name)
    })
}

/// Runs a shell line in the package's folder, with the package as `$1`.
fn install_by_shell(package: &str, line: &str) -> PathBuf {
    install_once(&package.replace('/', "+"), |folder| {
        Command::new("sh").args(["-c", line, "sh", package]).current_dir(folder).output().unwrap()
    })
}

fn install_once(folder_name: &str, install: impl Fn(&Path) -> Output) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("packages").join(folder_name);
    fs::create_dir_all(&folder).unwrap();
    let lock = File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    if !folder.join("installed").exists() {
        try_until_installed(&PAUSES_BEFORE_TRIES, || install(&folder));
        fs::write(folder.join("installed"), "").unwrap();
    }
    folder
}

fn try_until_installed(pauses: &[u64], install: impl Fn() -> Output) {
    let mut failures = String::new();
    for seconds in pauses {
        std::thread::sleep(Duration::from_secs(*seconds));
        let output = install();
        if output.status.success() {
            return;
        }
        failures += &format!("\n{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    }
    panic!("a package could not be installed in {} tries:{failures}", pauses.len());
}

/// Runs a command that must succeed, and gives its standard output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{stdout}\n{stderr}");
    stdout
}

#[test]
fn an_install_that_fails_is_tried_again_until_it_works() {
    let folder = tempfile::tempdir().unwrap();
    let fails_twice = "echo try >> tries; [ $(wc -l < tries) -gt 2 ]";
    try_until_installed(&[0; 5], || {
        Command::new("sh").args(["-c", fails_twice]).current_dir(&folder).output().unwrap()
    });
    assert_eq!(fs::read_to_string(folder.path().join("tries")).unwrap(), "try\ntry\ntry\n");
}

#[test]
#[should_panic(expected = "in 2 tries:\nexit status: 1: no such package")]
fn an_install_that_never_works_shows_why() {
    try_until_installed(&[0; 2], || {
        Command::new("sh").args(["-c", "echo no such package >&2; exit 1"]).output().unwrap()
    });
}
