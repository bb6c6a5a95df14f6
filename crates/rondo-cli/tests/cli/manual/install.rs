//! `first-steps/install.md`, followed by a reader who has run `make dist` and has no root.

use std::fs;

use rondo_testkit::manual::project_path;

use super::reader::Reader;
use crate::support::Project;

/// Runs `scripts/dist` on a script that starts Rondo, because compressing a debug build would take a minute.
fn build_the_packages(project: &Project) {
    project.write_program("repo/target/release/rondo", &format!("exec '{}' \"$@\"", env!("CARGO_BIN_EXE_rondo")));
    project.write_program("stand-ins/objdump", "echo GLIBC_2.36");
    let dist = project_path("scripts/dist");
    let script = format!("PATH=$PWD/../stand-ins:$PATH CARGO_TARGET_DIR=$PWD/target '{}'", dist.display());
    let ran = project.shell(&script, &[]).wait();
    assert_eq!(ran.exit, 0, "{}", ran.stderr);
}

#[test]
fn the_tarball_unpacks_into_a_home_folder_and_passes_the_doctor() {
    let project = Project::new();
    build_the_packages(&project);
    let mut reader = Reader::new("first-steps/install.md", &project);
    let printed = reader.follow("From the tarball");
    assert!(printed.contains(concat!("rondo ", env!("CARGO_PKG_VERSION"))), "{printed}");
    let profile = fs::read_to_string(project.path("home/.local/share/apparmor/extra-profiles/rondo")).unwrap();
    assert!(profile.contains("/usr/bin/rondo") && profile.contains("userns,"), "{profile}");
    assert!(!project.path("home/.local/share/rondo").exists(), "the tarball wrote into the default data folder");

    let printed = reader.follow("Check the machine");
    assert!(printed.contains("✓ isolation") && !printed.contains('✗'), "{printed}");
    reader.finish();
}
