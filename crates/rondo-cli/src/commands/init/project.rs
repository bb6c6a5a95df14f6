//! Works out how a project installs its dependencies and runs its tests, from the files at its top.
//!
//! A `setup` line names manifests and never packages, so that it stays right when the dependencies change.

use std::{collections::BTreeSet, fs, path::Path};

use rondo_core::{definition::HostRule, text};
use toml::{Table, Value};

/// The usual names for what a Python project needs only to be tested.
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];

/// What a first loop needs to know about the project.
#[derive(Default)]
pub(super) struct Project {
    pub(super) setup: Vec<String>,
    pub(super) checks: Vec<String>,
    /// The hosts that a lock file names, beyond the machine's registries.
    pub(super) hosts: BTreeSet<String>,
    pub(super) is_go: bool,
}

/// The files at the top of the repository.
struct Files<'a> {
    root: &'a Path,
    /// The names of the committed files and folders. A run sees nothing else.
    names: Vec<String>,
}

impl Project {
    pub(super) fn detect(root: &Path, names: Vec<String>) -> Self {
        let files = Files { root, names };
        let mut project = Self { is_go: files.has("go.mod"), ..Self::default() };
        if files.has("Cargo.toml") {
            project.add(["cargo fetch"], "cargo test");
        }
        if files.has("package.json") {
            project.add_node(&files);
        }
        project.add_python(&files);
        if project.is_go {
            project.add(["go mod download"], "go test ./...");
        }
        if project.checks.is_empty() && files.read("Makefile").lines().any(|line| line.starts_with("test:")) {
            project.checks.push("make test".into());
        }
        project
    }

    /// Adds setup lines, and a check unless that is empty.
    fn add(&mut self, setup: impl IntoIterator<Item: Into<String>>, check: &str) {
        self.setup.extend(setup.into_iter().map(Into::into));
        self.checks.extend(Some(check.to_owned()).filter(|check| !check.is_empty()));
    }

    fn add_node(&mut self, files: &Files<'_>) {
        let package: serde_json::Value = serde_json::from_str(&files.read("package.json")).unwrap_or_default();
        let has_tests = package["scripts"]["test"].as_str().is_some_and(|script| !script.contains("no test specified"));
        let pin = package["packageManager"].as_str().and_then(|pin| pin.split('+').next()?.split_once('@'));
        let install_tool = |package: &str, default_version: &str| {
            let version = pin.map_or(default_version, |(_, version)| version);
            format!("npm install --global --prefix ~/.local {}", quote(&format!("{package}@{version}")))
        };
        let yarn_lock = files.read("yarn.lock");
        let (setup, check) = if files.has("pnpm-lock.yaml") {
            (vec![install_tool("pnpm", "10"), "pnpm install".into()], "npm test")
        } else if yarn_lock.contains("__metadata:") {
            // From version 2 on, Yarn reads neither npm's settings nor the proxy variables.
            let registry = r#"yarn config set --home npmRegistryServer "$(npm config get registry)""#;
            let proxy = "yarn config set --home httpsProxy $https_proxy";
            (
                vec![install_tool("@yarnpkg/cli-dist", "4"), registry.into(), proxy.into(), "yarn install".into()],
                "yarn test",
            )
        } else if files.has("yarn.lock") {
            let hosts =
                yarn_lock.lines().filter_map(|line| line.trim().strip_prefix("resolved \"https://")?.split('/').next());
            self.hosts.extend(hosts.filter(|host| host.parse::<HostRule>().is_ok()).map(str::to_owned));
            let registry = r#"yarn config set registry "$(npm config get registry)""#;
            (vec![install_tool("yarn", "1"), registry.into(), "yarn install --frozen-lockfile".into()], "npm test")
        } else if files.has("package-lock.json") || files.has("npm-shrinkwrap.json") {
            (vec!["npm ci".into()], "npm test")
        } else {
            (vec!["npm install --no-package-lock".into()], "npm test")
        };
        self.add(setup, if has_tests { check } else { "" });
    }

    fn add_python(&mut self, files: &Files<'_>) {
        let pyproject = Value::from(files.read("pyproject.toml").parse::<Table>().unwrap_or_default());
        let lookup = |path: &str| path.split('.').try_fold(&pyproject, |value, key| value.get(key));
        let groups = |path: &str| {
            TEST_GROUPS
                .into_iter()
                .filter(|group| lookup(path).is_some_and(|all| all.get(group).is_some()))
                .collect::<Vec<_>>()
        };
        let flags =
            |flag: &str, names: &[&str]| names.iter().map(|name| format!(" --{flag} {name}")).collect::<String>();
        let extras = groups("project.optional-dependencies");
        let dependency_groups = flags("group", &groups("dependency-groups"));
        let is_requirements =
            |name: &&String| name.contains("requirements") && name.ends_with(".txt") && !name.contains("doc");
        let requirements: String =
            files.names.iter().filter(is_requirements).map(|name| format!(" -r {}", quote(name))).collect();
        let is_package = files.has("setup.py")
            || lookup("build-system").is_some()
            || (lookup("project").is_some() && files.has("src"));

        let selection = format!("{}{dependency_groups}", flags("extra", &extras));
        let install = if files.has("uv.lock") {
            vec![
                "pip install uv pytest".into(),
                format!("UV_PROJECT_ENVIRONMENT=~/.venv uv sync --frozen --inexact{selection}"),
            ]
        } else if files.has("poetry.lock") || lookup("tool.poetry").is_some() {
            let install_poetry = "python3 -m venv ~/.poetry && ~/.poetry/bin/pip install poetry";
            [install_poetry, "VIRTUAL_ENV=~/.venv ~/.poetry/bin/poetry install", "pip install pytest"]
                .map(str::to_owned)
                .into()
        } else if is_package {
            let target = if extras.is_empty() { ".".to_owned() } else { format!("'.[{}]'", extras.join(",")) };
            let upgrade = if dependency_groups.is_empty() { "" } else { "pip install --upgrade pip && " };
            vec![format!("{upgrade}pip install -e {target}{requirements}{dependency_groups} pytest")]
        } else if lookup("project").or(lookup("dependency-groups")).is_some() {
            // pip cannot install the dependencies of an application without the application.
            vec![
                "pip install uv".into(),
                format!("uv pip install --python ~/.venv -r pyproject.toml{requirements}{selection} pytest"),
            ]
        } else if !requirements.is_empty() || files.has_python_tests() {
            vec![format!("pip install{requirements} pytest")]
        } else {
            return;
        };
        // Started as a module, pytest can import the code at the top of a project that is not installed.
        let check = if is_package { "pytest" } else { "python -m pytest" };
        self.add(["python3 -m venv ~/.venv".to_owned()].into_iter().chain(install), check);
    }
}

impl Files<'_> {
    fn has(&self, name: &str) -> bool {
        self.names.iter().any(|found| found == name)
    }

    fn has_python_tests(&self) -> bool {
        ["pyproject.toml", "pytest.ini", "conftest.py"].iter().any(|name| self.has(name))
            || self.names.iter().any(|name| name.starts_with("test") && name.ends_with(".py"))
    }

    fn read(&self, name: &str) -> String {
        let bytes = self.has(name).then(|| fs::read(self.root.join(name)).ok()).flatten();
        bytes.and_then(|bytes| text::decode(&bytes).ok()).unwrap_or_default()
    }
}

fn quote(word: &str) -> String {
    shlex::try_quote(word).map(Into::into).unwrap_or_default()
}
