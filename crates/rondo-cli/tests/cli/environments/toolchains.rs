//! Toolchains from a repository's pins, installed from the real conda-forge.

use std::{fs, process::Command};

use serde_json::json;

use super::{checked_by, source_of};
use crate::support::{Project, packages::succeed, patience, script::scripted};

fn host_version(program: &str) -> String {
    succeed(Command::new(program).arg("--version")).trim().trim_start_matches(|c: char| !c.is_ascii_digit()).to_owned()
}

/// Gives a line of Node and one of Python that are not the host's.
fn other_lines() -> (&'static str, &'static str) {
    let node = if host_version("node").starts_with("22.") { "24" } else { "22" };
    (node, if host_version("python3").starts_with("3.12.") { "3.13" } else { "3.12" })
}

#[test]
fn the_pinned_node_and_package_manager_serve_setup_the_agent_and_the_checks() {
    let (node, _) = other_lines();
    let pin = format!("\u{feff}v{node}.99.0 \r\n\r\n");
    let project =
        Project::with_files(&[(".nvmrc", &pin), ("package.json", r#"{"packageManager": "pnpm@9.15.0+sha1.0"}"#)])
            .with_agent_cache();
    let is_pinned = format!("node --version | grep '^v{node}\\.' && [ $(pnpm --version) = 9.15.0 ]");
    let corepack = "corepack enable && [ $(command -v yarn) = ~/.local/bin/yarn ]";
    let mut keys = checked_by(&[&is_pinned, corepack, "npm install --global ms@2"], json!({"setup": is_pinned}));
    keys["command"] = format!("{is_pinned} && touch made").into();
    let ran = project.run(keys).ended("verified", "checks_passed");

    let version = source_of(&ran, "node").strip_prefix("conda:nodejs@").unwrap();
    assert_eq!(
        ran.notes(),
        format!("node {node}.99.0 (.nvmrc) cannot be had, so the run has the nearest, {version}\n")
    );
    assert!(!project.start_again().wait().file("transcript.log").contains("Installing"));
}

#[test]
fn a_native_addon_is_built_with_the_headers_of_the_pinned_node() {
    let addon = "#include <node_api.h>\n#include <node_version.h>\nNAPI_MODULE_INIT() {
        napi_value major; napi_create_int32(env, NODE_MAJOR_VERSION, &major); return major; }";
    let targets = r#"{"targets": [{"target_name": "addon", "sources": ["addon.c"]}]}"#;
    for (node, pin) in [("22", "npm"), ("24", "npm"), ("24", "pnpm@10.12.1"), ("24", "pnpm@11.3.0")] {
        let manager = pin.split('@').next().unwrap();
        let package = &json!({"packageManager": pin, "scripts": {"install": "node-gyp rebuild"}}).to_string();
        let files = [(".nvmrc", node), ("package.json", package), ("binding.gyp", targets), ("addon.c", addon)];
        let check = format!("{manager} install && [ $(node -p 'require(\"./build/Release/addon\")') = {node} ]");
        let project = Project::with_files(&files).with_agent_cache();
        project.run(checked_by(&[&check], json!({}))).ended("verified", "checks_passed");
    }
}

#[test]
fn the_hosts_toolchain_serves_where_it_fits_and_needs_no_channel() {
    let node = host_version("node");
    let project = Project::with_files(&[("package.json", r#"{"engines": {"node": ">=12"}}"#)]);
    project.write("home/.condarc", "channel_alias: http://127.0.0.1:1");
    let ran = project.run(checked_by(&["true"], json!({}))).ended("verified", "checks_passed");
    assert_eq!((source_of(&ran, "node"), ran.notes()), (&*format!("host@{node}"), String::new()));

    project.commit(&[(".nvmrc", &format!("{}.999", node.split('.').next().unwrap()))]);
    let ran = project.start_again().wait().ended("verified", "checks_passed");
    assert!(ran.notes().ends_with(&format!("the nearest, {node}\n")), "{}", ran.notes());

    project.commit(&[(".nvmrc", other_lines().0)]);
    let ran = project.start_again().wait().ended("failed", "setup_failed");
    assert!(
        ["(.nvmrc)", "127.0.0.1:1", "`node@host`"].iter().all(|part| ran.text("detail").contains(part)),
        "{}",
        ran.run
    );
    project.run(checked_by(&["true"], json!({"tools": "node@host"}))).ended("verified", "checks_passed");
}

#[test]
fn uv_and_poetry_use_the_pinned_python() {
    let (_, python) = other_lines();
    let manifest =
        "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\n[tool.poetry]\npackage-mode = false";
    let project = Project::with_files(&[(".python-version", &format!("{python}.99")), ("pyproject.toml", manifest)])
        .with_agent_cache();
    let is_pinned = |runner: &str| format!("{runner} python --version | grep -F 'Python {python}.'");
    let checks = ["", "poetry run", "uv run"].map(is_pinned);
    let keys = checked_by(&checks.each_ref().map(String::as_str), json!({"setup": "pip install --quiet uv poetry"}));
    let ran = project.run(keys).ended("verified", "checks_passed");
    assert_eq!(ran.run["refused_hosts"], json!([]));
}

#[test]
fn go_ruby_java_and_rust_build_and_run_in_the_pinned_versions() {
    let project = Project::with_files(&[
        (".tool-versions", "golang 1.22.12\nruby 3.3.6\njava temurin-11.0.2+9\nterraform 1.9.0\n"),
        ("rust-toolchain.toml", "[toolchain]\nchannel = \"1.85.1\"\ncomponents = [\"clippy\"]\n"),
        ("go.mod", "module example.com/app\ngo 1.21\n"),
        ("app_test.go", "package app\nimport \"testing\"\nfunc TestIt(t *testing.T) {}\n"),
        ("App.java", "class App { public static void main(String[] a) { System.out.println(Runtime.version()); } }"),
        ("app.rs", "fn main() { println!(\"built\"); }"),
        ("ext/extconf.rb", "require 'mkmf'\ncreate_makefile 'native'\n"),
        ("ext/native.c", "#include <ruby.h>\nvoid Init_native(void) {}\n"),
    ]);
    let checks = [
        "go version | grep -F go1.22.12 && go test -race ./...",
        "ruby -v | grep -F 3.3.6 && cd ext && ruby extconf.rb && make && ruby -I. -rnative -e '' && bundle -v",
        "javac App.java && java App | grep '^11' && $JAVA_HOME/bin/java -version",
        "rustc -V | grep -F 1.85.1 && cargo clippy -V && rustc app.rs && ./app",
        "rg --version",
    ];
    let ran = project.with_agent_cache().run(checked_by(&checks, json!({"tools": "conda:ripgrep"})));
    let ran = ran.ended("verified", "checks_passed");
    assert!(ran.notes().contains(".tool-versions names `terraform`"), "{}", ran.notes());
}

#[test]
fn what_cannot_be_provided_is_named_before_any_model_call() {
    let model = scripted(100);
    let project = Project::with_files(&[(".nvmrc", "20"), (".node-version", "22")]).model(&model).with_agent_cache();
    let detail = |tools: &str| {
        let ran = project.run(json!({"agent": "claude", "environment": {"tools": ["node@host", tools]}}));
        ran.ended("failed", "setup_failed").text("detail").to_owned()
    };
    assert!(detail("node").contains("node 20 (.nvmrc), but also for 22 (.node-version); make them agree"));
    assert!(detail("node@21").contains("conda-forge has no node 21"));
    assert!(detail("conda:no-such-package-anywhere").contains("conda-forge has no package `no-such-package-anywhere`"));
    project
        .run(json!({"agent": "claude", "environment": {"tools": "pyhton@3.12"}}))
        .refused(&["did you mean `python`?"]);
    project
        .run(json!({"agent": "claude", "environment": {"tools": "node@new"}}))
        .refused(&["is not a version of node"]);
    assert_eq!(model.calls().len(), 0);
}

#[test]
fn an_interrupted_install_is_never_used_even_for_an_ordinary_user() {
    let project = Project::new().unprivileged().with_patience(patience::INSTALL);
    let keys = checked_by(&["redis-cli ping"], json!({"services": "redis@7.4.7"}));
    let mut first = project.start(keys.clone());
    project.until_exists(&project.path("data/toolchains/.redis-server.draft/made/conda-meta"));
    first.kill();
    assert!(!project.path("data/toolchains/redis-server@7.4.7").exists());

    assert!(
        project
            .run(keys)
            .ended("verified", "checks_passed")
            .file("transcript.log")
            .contains("Installing conda:redis-server@7.4.7")
    );
    assert_eq!(project.rondo(&["gc", "--keep-caches", "0s"]).exit, 0);
    let left = fs::read_dir(project.path("data/toolchains")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(left.filter(|name| !name.as_encoded_bytes().starts_with(b".")).collect::<Vec<_>>(), ["logs"]);
}

#[test]
fn a_monorepo_works_in_its_workdir_with_that_folders_pins() {
    let (node, _) = other_lines();
    let project = Project::with_files(&[(".nvmrc", "18"), ("web/.nvmrc", node)]).with_agent_cache();
    let mut keys = checked_by(&[&format!("[ $PWD = /work/web ] && node -v | grep '^v{node}'")], json!({}));
    keys["workdir"] = "./web/".into();
    assert_eq!(project.run(keys).ended("verified", "checks_passed").changed(), ["web/made"]);
}

#[test]
fn a_host_with_no_rust_gets_one_that_reaches_its_registry() {
    let manifest = "[package]\nname = 'a'\nedition = '2021'\n[dependencies]\ncfg-if = '1'";
    let project = Project::with_files(&[("Cargo.toml", manifest), ("src/lib.rs", "")]).env("PATH", "/usr/bin:/bin");
    let keys = checked_by(&["cargo test"], json!({"tools": "rust@1.96"}));
    project.with_agent_cache().run(keys).ended("verified", "checks_passed");
}
