//! Holds the workspace to the layers that `ARCHITECTURE.md` describes.
#![allow(clippy::unwrap_used)]

mod imports;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use crate::imports::Modules;

fn crate_folders() -> Vec<PathBuf> {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    fs::read_dir(crates).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Gives the crates that depend on one, not counting their tests.
fn users_of(name: &str) -> BTreeSet<String> {
    let manifests = crate_folders().into_iter().map(|folder| fs::read_to_string(folder.join("Cargo.toml")).unwrap());
    manifests
        .map(|text| text.parse::<toml::Table>().unwrap())
        .filter(|manifest| manifest["dependencies"].get(name).is_some())
        .map(|manifest| manifest["package"]["name"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn only_the_application_and_the_runner_use_the_store() {
    assert_eq!(Vec::from_iter(users_of("rondo-store")), ["rondo-app", "rondo-runner", "rondo-testkit"]);
}

#[test]
fn only_the_server_and_the_program_know_the_vendors() {
    assert_eq!(Vec::from_iter(users_of("rondo-compat")), ["rondo-cli", "rondo-server"]);
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut circles = Vec::new();
    for folder in crate_folders() {
        let imports = Modules::read(&folder.join("src")).circular_imports();
        circles.extend(imports.iter().map(|import| format!("{}: {import}", folder.display())));
    }
    assert_eq!(circles, [""; 0]);
}

#[test]
fn a_circle_is_found_through_a_folder_and_its_re_exports() {
    let source = tempfile::tempdir().unwrap();
    fs::create_dir(source.path().join("runs")).unwrap();
    let files = [
        ("lib.rs", "mod loops; mod runs; mod text; pub use self::runs::Run;"),
        ("loops.rs", "use crate::{Run, text};"),
        ("runs/mod.rs", "mod record; pub use self::record::Run;"),
        ("runs/record.rs", "fn find() { super::super::loops::find() }"),
        ("text.rs", "mod inline { use super::loops; } #[cfg(test)] mod tests { use crate::loops; }"),
    ];
    for (name, text) in files {
        fs::write(source.path().join(name), text).unwrap();
    }
    assert_eq!(Modules::read(source.path()).circular_imports(), ["loops uses runs", "runs uses loops"]);
}
