//! Ordinary projects with real dependencies work with what `rondo init` writes, on the default network.

use std::fs;

use serde_json::json;

use crate::support::{Project, patience};

/// Each project's one test fails until 41 becomes 42 in `source`.
fn assert_mended_and_verified(files: &[(&str, &str)], source: &str, check: &str) {
    let project = Project::with_files(files).with_patience(patience::INSTALL);
    assert_eq!(project.rondo(&["init"]).exit, 0);
    let written = fs::read_to_string(project.path("repo/.rondo/task.md")).unwrap();
    let command = format!("command: if ! {check}; then sed -i s/41/42/ {source}; fi");
    project.write("repo/.rondo/task.md", written.replace("agent: claude", &command));

    let ran = project.start_again().wait().ended("verified", "checks_passed");
    assert_eq!((ran.changed(), &ran.run["checks"][0]["command"]), (vec![source], &json!(check)));
    assert_eq!(ran.run["refused_hosts"], json!([]));
}

#[test]
fn a_rust_project_is_mended_and_verified() {
    let manifest = "[package]\nname = 'answer'\nedition = '2021'\n[dependencies]\nitoa = '1'";
    let library = "pub const ANSWER: u8 = 41;\n#[test]\nfn is_right() { assert_eq!(itoa::Buffer::new().format(ANSWER), \"42\"); }\n";
    let files = [("Cargo.toml", manifest), ("src/lib.rs", library), (".gitignore", "/target")];
    assert_mended_and_verified(&files, "src/lib.rs", "cargo test");
}

#[test]
fn a_python_project_is_mended_and_verified() {
    let manifest = "[build-system]\nrequires = ['setuptools']\n[project]\nname = 'answer'\nversion = '1'\n\
                    dependencies = ['idna']\noptional-dependencies.test = ['six']";
    let test = "import answer, idna, six\ndef test_it():\n    assert answer.ANSWER == 42\n";
    let files = [("pyproject.toml", manifest), ("src/answer/__init__.py", "ANSWER = 41\n"), ("tests/test_it.py", test)];
    assert_mended_and_verified(&files, "src/answer/__init__.py", "pytest");
}

#[test]
fn a_node_project_is_mended_and_verified() {
    let manifest = r#"{"scripts": {"test": "node check.js"}, "dependencies": {"ms": "2"}}"#;
    let test = "require('assert').equal(require('ms')(require('./answer')), '42ms')";
    let files = [("package.json", manifest), ("answer.js", "module.exports = 41\n"), ("check.js", test)];
    assert_mended_and_verified(&files, "answer.js", "npm test");
}
