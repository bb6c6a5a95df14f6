//! Published packages that the tests drive Rondo with. Each is installed once, beside the build.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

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
            succeed(Command::new(script).arg(folder).arg(package));
        });
        folder.join("bin").join(name)
    })
}

/// Runs a shell line in the package's folder, with the package as `$1`.
fn install_by_shell(package: &str, line: &str) -> PathBuf {
    install_once(&package.replace('/', "+"), |folder| {
        succeed(Command::new("sh").args(["-c", line, "sh", package]).current_dir(folder));
    })
}

fn install_once(folder_name: &str, install: impl FnOnce(&Path)) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("packages").join(folder_name);
    fs::create_dir_all(&folder).unwrap();
    let lock = File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    if !folder.join("installed").exists() {
        install(&folder);
        fs::write(folder.join("installed"), "").unwrap();
    }
    folder
}

/// Runs a command that must succeed, and gives its standard output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{stdout}\n{stderr}");
    stdout
}
