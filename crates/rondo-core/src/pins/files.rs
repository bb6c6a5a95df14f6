//! Reads the files in which a repository pins its toolchains. Nothing in them is ever run.

use serde_json::Value;

use crate::{
    definition::{Package, Source},
    problem::Problem,
    text,
    toolchain::{Constraint, Language, Version},
};

/// The files that are read, by their path within a folder. Of two pins in one release line, the earlier file's counts.
#[rustfmt::skip]
pub(super) const FILES: [&str; 24] = [
    ".nvmrc", ".node-version", ".python-version", ".ruby-version", ".java-version", ".go-version",
    "rust-toolchain", "rust-toolchain.toml", "mise.toml", ".mise.toml", ".config/mise.toml", ".tool-versions",
    "package.json", "pyproject.toml", "go.work", "go.mod",
    "Cargo.toml", "Gemfile", "pom.xml", "build.gradle", "build.gradle.kts", "setup.py", "requirements.txt", "Pipfile",
];

/// The starts of versions that name another implementation or a build of the developer's own.
#[rustfmt::skip]
const NOT_RELEASES: [&str; 15] = [
    "nightly", "beta", "ref:", "path:", "sub-", "pypy", "graalpy", "miniconda", "miniforge", "anaconda", "jruby",
    "truffleruby", "ruby-head", "iojs", "{{",
];

/// What one or more files ask for.
#[derive(Default)]
pub(super) struct Pins {
    /// Each language that is used, with what is asked of its version, if anything is.
    pub(super) languages: Vec<(Language, Option<Constraint>)>,
    /// The pinned package managers of Node.
    pub(super) package_managers: Vec<Package>,
    /// The languages whose pins cannot be read, each with the cause.
    pub(super) problems: Vec<(Language, Problem)>,
    /// The languages that are pinned to something that only the host's version manager could have.
    pub(super) left_to_host: Vec<Language>,
    pub(super) notes: Vec<String>,
}

impl Pins {
    /// Reads one of [`FILES`]. `path` is its whole path, for messages.
    pub(super) fn read(&mut self, name: &str, path: &str, text: &str) {
        let mut first_word = |language| self.pin(language, first_version(language, text), path);
        match name {
            ".nvmrc" | ".node-version" => first_word(Language::Node),
            ".python-version" => first_word(Language::Python),
            ".ruby-version" => first_word(Language::Ruby),
            ".java-version" => first_word(Language::Java),
            ".go-version" => first_word(Language::Go),
            "rust-toolchain" if !text.contains('[') => first_word(Language::Rust),
            "rust-toolchain" | "rust-toolchain.toml" => {
                let file = self.toml(path, text);
                self.pin(Language::Rust, file["toolchain"]["channel"].as_str().unwrap_or("stable"), path);
            }
            "mise.toml" | ".mise.toml" | ".config/mise.toml" => self.mise(path, text),
            ".tool-versions" => {
                for mut words in text.lines().map(|line| without_comment(line).split_whitespace()) {
                    if let (Some(tool), Some(version)) = (words.next(), words.next()) {
                        self.tool(tool, version, path);
                    }
                }
            }
            "package.json" => self.package_json(path, text),
            "pyproject.toml" => self.pyproject(path, text),
            "go.mod" | "go.work" => self.go_module(path, text),
            "Gemfile" => self.gemfile(path, text),
            "Cargo.toml" => self.languages.push((Language::Rust, None)),
            "pom.xml" | "build.gradle" | "build.gradle.kts" => self.languages.push((Language::Java, None)),
            _ => self.languages.push((Language::Python, None)),
        }
    }

    fn pin(&mut self, language: Language, written: &str, path: &str) {
        let written = text::one_line(written, 100);
        let version = language.read_version(&written).unwrap_or_else(|problem| {
            // pyenv also takes the name of a virtual environment.
            let is_own_name = language == Language::Python && !written.starts_with(|c: char| c.is_ascii_digit());
            let is_prerelease = ["-dev", "rc", "preview"].iter().any(|mark| written.contains(mark));
            if is_own_name
                || is_prerelease
                || NOT_RELEASES.iter().any(|start| written.to_lowercase().starts_with(start))
            {
                self.left_to_host.push(language);
                self.notes.push(format!(
                    "{path} asks for {language} `{written}`, which Rondo cannot install and leaves to the host; to \
                     choose a release, add `{language}@VERSION` to `environment.tools`"
                ));
            } else {
                let remedy = format!("correct it, or add `{language}@VERSION` to `environment.tools`");
                self.problems.push((language, Problem::new(format!("{path}: {}", problem.message), remedy)));
            }
            None
        });
        self.languages.push((language, version.map(|version| Constraint::pin(version, path))));
    }

    /// Adds a range. One that is a plain version counts as a pin.
    fn range(&mut self, language: Language, written: &str, path: &str, read: fn(&str, &str) -> Option<Constraint>) {
        let constraint =
            written.parse().ok().map(|version| Constraint::pin(version, path)).or_else(|| read(written, path));
        if constraint.is_none() && !written.trim().is_empty() {
            let written = text::one_line(written, 100);
            self.notes.push(format!(
                "{path} asks for {language} `{written}`, which is no range of versions, so any is taken"
            ));
        }
        self.languages.push((language, constraint));
    }

    /// Adds a line of asdf's or mise's settings.
    fn tool(&mut self, tool: &str, version: &str, path: &str) {
        let name = tool.to_lowercase();
        let name = name.strip_prefix("core:").unwrap_or(&name);
        if let Ok(language) = name.parse() {
            self.pin(language, version, path);
        } else if !self.package_manager(name, version) {
            self.notes.push(format!(
                "{path} names `{0}`, which Rondo does not install by itself; if a run needs it, add `conda:{0}` to \
                 `environment.tools`",
                text::one_line(name, 60)
            ));
        }
    }

    /// Adds one of Node's package managers, and tells whether the name is that of one.
    fn package_manager(&mut self, name: &str, version: &str) -> bool {
        let version = version.split('+').next().unwrap_or_default().trim().trim_start_matches(['v', '^', '~']);
        let major: Option<u32> = version.split('.').next().and_then(|major| major.parse().ok());
        let package = match name {
            "yarn" if major.is_some_and(|major| major >= 2) => "@yarnpkg/cli-dist",
            "npm" | "pnpm" | "yarn" | "bun" => name,
            _ => return false,
        };
        if name == "pnpm" && major.is_some_and(|major| major >= 11) {
            let needed = Constraint::at_least(Version(vec![22, 13]), &format!("pnpm {version} needs it"));
            self.languages.push((Language::Node, Some(needed)));
        }
        self.package_managers.extend(Package::new(Source::Npm, package, Some(version)).ok());
        true
    }

    fn mise(&mut self, path: &str, text: &str) {
        for (tool, value) in self.toml(path, text)["tools"].as_object().into_iter().flatten() {
            let first = value.get(0).unwrap_or(value);
            let version = first.get("version").unwrap_or(first);
            self.tool(tool, &version.as_str().map_or_else(|| version.to_string(), str::to_owned), path);
        }
    }

    fn package_json(&mut self, path: &str, text: &str) {
        let package = self.parsed(path, serde_json::from_str(text).ok());
        if let Some(version) = package["volta"]["node"].as_str() {
            self.pin(Language::Node, version, &format!("`volta` in {path}"));
        }
        let range = package["engines"]["node"].as_str().unwrap_or("*");
        match range.trim() {
            "*" | "" => self.languages.push((Language::Node, None)),
            range => self.range(Language::Node, range, &format!("`engines` in {path}"), Constraint::npm_range),
        }
        let named = package["packageManager"].as_str().and_then(|pin| pin.split_once('@'));
        let by_volta = ["pnpm", "yarn", "npm"].map(|name| Some((name, package["volta"][name].as_str()?)));
        for (name, version) in named.into_iter().chain(by_volta.into_iter().flatten()) {
            self.package_manager(&name.trim().to_lowercase(), version);
        }
    }

    fn pyproject(&mut self, path: &str, text: &str) {
        let project = self.toml(path, text);
        match (
            project["project"]["requires-python"].as_str(),
            project["tool"]["poetry"]["dependencies"]["python"].as_str(),
        ) {
            (Some(range), _) => self.range(Language::Python, range, path, Constraint::python_range),
            (None, Some(range)) => self.range(Language::Python, range, path, |range, path| {
                Constraint::python_range(range, path).or_else(|| Constraint::npm_range(range, path))
            }),
            (None, None) => self.languages.push((Language::Python, None)),
        }
    }

    /// Go takes both of its lines as the oldest release that will do.
    fn go_module(&mut self, path: &str, text: &str) {
        self.languages.push((Language::Go, None));
        for mut words in text.lines().map(|line| line.split("//").next().unwrap_or_default().split_whitespace()) {
            if let (Some("go" | "toolchain"), Some(version)) = (words.next(), words.next())
                && let Ok(Some(version)) = Language::Go.read_version(version)
            {
                self.languages.push((Language::Go, Some(Constraint::at_least(version, path))));
            }
        }
    }

    /// A Gemfile is a program, so only a line with one plain version is understood.
    fn gemfile(&mut self, path: &str, text: &str) {
        let mut written = text.lines().filter_map(|line| without_comment(line).trim().strip_prefix("ruby "));
        let version = written.find_map(|version| Language::Ruby.read_version(version).ok()?);
        self.languages.push((Language::Ruby, version.map(|version| Constraint::pin(version, path))));
    }

    fn toml(&mut self, path: &str, text: &str) -> Value {
        self.parsed(path, toml::from_str(text).ok())
    }

    /// A broken manifest does not end the run, because mending it may be the agent's task.
    fn parsed(&mut self, path: &str, value: Option<Value>) -> Value {
        self.notes.extend(value.is_none().then(|| format!("{path} is malformed, so the versions in it are not used")));
        value.unwrap_or_default()
    }
}

/// Gives the version in a file that holds little else. The language's name may stand before it, as in `node 20`.
fn first_version(language: Language, text: &str) -> &str {
    let mut words =
        text.lines().map(without_comment).filter(|line| !line.contains('=')).flat_map(str::split_whitespace);
    let first = words.next().unwrap_or("system");
    let is_name = first.to_lowercase().parse().is_ok_and(|named: Language| named == language);
    words.next().filter(|_| is_name).unwrap_or(first)
}

fn without_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or_default()
}
