//! Works out how a project installs its dependencies and runs its tests, from the files at its top.

use std::{fs, path::Path};

use rondo_core::text;
use toml::{Table, Value};

/// The usual names for what a Python project needs only to be tested.
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];

pub(super) struct Project {
    pub(super) setup: Vec<String>,
    pub(super) checks: Vec<String>,
    pub(super) network_advice: &'static str,
}

struct Files<'a> {
    root: &'a Path,
    /// Only what is committed, because a run sees nothing else.
    names: Vec<String>,
}

impl Project {
    pub(super) fn detect(root: &Path, names: Vec<String>) -> Self {
        let files = Files { root, names };
        let network_advice =
            "The sandbox reaches only this machine's npm, pip and cargo registries. Add other hosts here.";
        let mut project = Self { setup: Vec::new(), checks: Vec::new(), network_advice };
        if files.has("Cargo.toml") {
            project.add(["cargo fetch"], "cargo test");
        }
        if files.has("package.json") {
            project.add_node(&files);
        }
        project.add_python(&files);
        if files.has("go.mod") {
            project.add(["go mod download"], "go test ./...");
            project.network_advice = "For Go modules, add the hosts that `go env GOPROXY GOSUMDB` names.";
        }
        if project.checks.is_empty() && files.read("Makefile").lines().any(|line| line.starts_with("test:")) {
            project.checks.push("make test".into());
        }
        project
    }

    fn add(&mut self, setup: impl IntoIterator<Item: Into<String>>, check: &str) {
        self.setup.extend(setup.into_iter().map(Into::into));
        self.checks.extend(Some(check.to_owned()).filter(|check| !check.is_empty()));
    }

    fn add_node(&mut self, files: &Files<'_>) {
        let package: serde_json::Value = serde_json::from_str(&files.read("package.json")).unwrap_or_default();
        let has_tests = package["scripts"]["test"].as_str().is_some_and(|script| !script.contains("no test specified"));
        let pinned = package["packageManager"]
            .as_str()
            .and_then(|pin| pin.split('+').next())
            .filter(|pin| pin.starts_with("pnpm@"));
        let with_manager = |manager: &str, install: &str| {
            vec![format!("npm install --global --prefix ~/.local {}", quote(manager)), install.to_owned()]
        };
        let setup = if files.has("pnpm-lock.yaml") {
            with_manager(pinned.unwrap_or("pnpm"), "pnpm install")
        } else if files.has("package-lock.json") || files.has("npm-shrinkwrap.json") {
            vec!["npm ci".to_owned()]
        } else {
            vec!["npm install --no-package-lock".to_owned()]
        };
        self.add(setup, if has_tests { "npm test" } else { "" });
    }

    fn add_python(&mut self, files: &Files<'_>) {
        let pyproject = Value::from(files.read("pyproject.toml").parse::<Table>().unwrap_or_default());
        let at = |path: &[&str]| path.iter().try_fold(&pyproject, |value, key| value.get(key));
        let groups = |path: &[&str]| {
            TEST_GROUPS
                .into_iter()
                .filter(|group| at(path).is_some_and(|groups| groups.get(group).is_some()))
                .collect::<Vec<_>>()
        };
        let is_package = files.has("setup.py")
            || at(&["build-system"]).is_some()
            || (at(&["project"]).is_some() && files.has("src"));

        let mut wanted: Vec<String> = Vec::new();
        let extras = groups(&["project", "optional-dependencies"]);
        if is_package {
            let extras = if extras.is_empty() { String::new() } else { format!("[{}]", extras.join(",")) };
            wanted.push(format!("-e {}", quote(&format!(".{extras}"))));
        } else {
            // An application cannot be installed, so its dependencies are named one by one.
            let extras = extras.iter().map(|extra| at(&["project", "optional-dependencies", extra]));
            let lists = extras.chain([at(&["project", "dependencies"])]).filter_map(|list| list?.as_array());
            wanted.extend(lists.flatten().filter_map(Value::as_str).map(quote));
        }
        let is_requirements =
            |name: &&String| name.contains("requirements") && name.ends_with(".txt") && !name.contains("doc");
        wanted.extend(files.names.iter().filter(is_requirements).map(|name| format!("-r {}", quote(name))));
        let dependency_groups = groups(&["dependency-groups"]);
        wanted.extend(dependency_groups.iter().map(|group| format!("--group {group}")));
        for group in groups(&["tool", "poetry", "group"]) {
            let names = at(&["tool", "poetry", "group", group, "dependencies"]).and_then(Value::as_table);
            wanted.extend(names.into_iter().flat_map(Table::keys).map(|name| quote(name)));
        }

        let is_python = ["pyproject.toml", "pytest.ini", "conftest.py"].iter().any(|name| files.has(name))
            || files.names.iter().any(|name| name.starts_with("test") && name.ends_with(".py"));
        if !is_python && wanted.is_empty() {
            return;
        }
        wanted.push("pytest".into());
        let upgrade = (!dependency_groups.is_empty()).then(|| "pip install --upgrade pip".to_owned());
        let setup = ["python3 -m venv ~/.venv".to_owned()]
            .into_iter()
            .chain(upgrade)
            .chain([format!("pip install {}", wanted.join(" "))]);
        // Started as a module, pytest can import the code at the top of a project that is not installed.
        self.add(setup, if is_package { "pytest" } else { "python -m pytest" });
    }
}

impl Files<'_> {
    fn has(&self, name: &str) -> bool {
        self.names.iter().any(|found| found == name)
    }

    fn read(&self, name: &str) -> String {
        let bytes = self.has(name).then(|| fs::read(self.root.join(name)).ok()).flatten();
        bytes.and_then(|bytes| text::decode(&bytes).ok()).unwrap_or_default()
    }
}

fn quote(word: &str) -> String {
    shlex::try_quote(word).map(Into::into).unwrap_or_default()
}
