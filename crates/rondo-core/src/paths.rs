//! What a changed path means: whether it is protected, a test, or a list of dependencies.

use std::{path::Path, sync::LazyLock};

use ignore::{
    Match,
    gitignore::{Gitignore, GitignoreBuilder},
};

use crate::problem::Problem;

/// The paths that are protected by default, because they decide how later runs and the owner's CI behave. The key
/// `protect` adds to them.
#[rustfmt::skip]
const PROTECTED: [&str; 12] = [
    ".rondo", "tessl.json",
    "/.github/workflows", "/.gitea/workflows", "/.forgejo/workflows", "/.gitlab-ci.yml", "/.circleci", "/.buildkite",
    "/.woodpecker*", "/Jenkinsfile", "/azure-pipelines.yml", "/bitbucket-pipelines.yml",
];

#[rustfmt::skip]
pub const TEST_PATTERNS: [&str; 20] = [
    "test/", "tests/", "spec/", "__tests__/", "__snapshots__/", "testdata/", "e2e/", "conftest.py", "*.snap",
    "test.*", "tests.*", "test_*", "test-*", "*_test.*", "*_tests.*", "*.test.*", "*.spec.*", "*_spec.*", "*Test.*",
    "*Tests.*",
];

pub static TESTS: LazyLock<Globs> = LazyLock::new(|| Globs::new(&TEST_PATTERNS));

#[rustfmt::skip]
pub const DEPENDENCY_LISTS: [&str; 20] = [
    "package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "pnpm-workspace.yaml", "*.lock",
    "pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "*requirements*.txt", "**/requirements/*.txt",
    "Cargo.toml", "go.mod", "go.sum", "Gemfile", "composer.json", "pom.xml", "*.gradle", "*.gradle.kts",
];

pub static MANIFESTS: LazyLock<Globs> = LazyLock::new(|| Globs::new(&DEPENDENCY_LISTS));

/// The paths that an agent may not change. The default is kept apart from the loop's own patterns, so that a broad
/// exception among those, such as `!*.md`, opens nothing of it.
#[derive(Clone, Debug)]
pub struct Protection {
    default: Vec<String>,
    own: Vec<String>,
}

impl Protection {
    /// Adds the loop's patterns to the default. `!PATH` lifts the default's entries at or below that path, or a path
    /// that one of them covers.
    pub(crate) fn new(written: Vec<String>) -> Self {
        let bare = |pattern: &str| pattern.trim_end_matches("/**").trim_matches('/').to_owned();
        let mut default = PROTECTED.map(str::to_owned).to_vec();
        let mut own = Vec::new();
        for pattern in written {
            let lifted = pattern.strip_prefix('!').map(bare).unwrap_or_default();
            let is_lifted = |entry: &str| !lifted.is_empty() && Path::new(&bare(entry)).starts_with(&lifted);
            if PROTECTED.into_iter().any(is_lifted) {
                default.retain(|entry| !is_lifted(entry));
            } else if !lifted.is_empty() && Globs::new(&PROTECTED).matches(&lifted) {
                default.push(pattern.clone());
            }
            own.push(pattern);
        }
        Self { default, own }
    }

    pub fn patterns(&self) -> Vec<&str> {
        let own = self.own.iter().filter(|pattern| !self.default.contains(pattern));
        self.default.iter().chain(own).map(String::as_str).collect()
    }

    /// Gives a function that tells whether a file is protected, by its path from the top of the repository.
    pub fn matcher(&self) -> impl Fn(&str) -> bool + use<> {
        let both = [Globs::new(&self.default), Globs::new(&self.own)];
        move |path| both.iter().any(|globs| globs.matches(path))
    }
}

/// Patterns with the syntax of `.gitignore`.
pub struct Globs {
    matcher: Gitignore,
    patterns: Vec<String>,
}

impl Globs {
    /// Compiles patterns that have passed [`Globs::validate`].
    pub fn new(patterns: &[impl AsRef<str>]) -> Self {
        let mut builder = GitignoreBuilder::new("");
        for pattern in patterns {
            builder.add_line(None, pattern.as_ref()).expect("patterns are validated when they are read");
        }
        let matcher = builder.build().expect("validated patterns are few and short");
        Self {
            matcher,
            patterns: patterns.iter().map(|pattern| pattern.as_ref().trim_start_matches('/').to_owned()).collect(),
        }
    }

    pub(crate) fn validate(text: &str) -> Result<String, Problem> {
        let (negation, path) = text.split_at(text.starts_with('!').into());
        let pattern = path.strip_prefix("./").map_or_else(|| text.to_owned(), |rest| format!("{negation}/{rest}"));
        let mut builder = GitignoreBuilder::new("");
        let is_valid = pattern.len() <= 256 && !pattern.starts_with('#') && !pattern.contains('\n');
        if !is_valid || builder.allow_unclosed_class(false).add_line(None, &pattern).is_err() {
            let remedy = "write it as in .gitignore, like tests/ or *.lock, in up to 256 bytes";
            return Err(Problem::new(format!("`{text}` is not a pattern"), remedy));
        }
        Ok(pattern)
    }

    /// Whether a pattern matches a file, by its path from the top of the repository.
    pub fn matches(&self, path: &str) -> bool {
        self.matches_with(path, |folder| self.matches_folder(folder))
    }

    /// Gives [`Self::matches`] for a whole tree's paths. Files that follow each other in a folder share its verdict.
    pub(crate) fn for_many(self) -> impl FnMut(&str) -> bool {
        let mut last = (String::new(), self.matches_folder(""));
        move |path| {
            self.matches_with(path, |folder| {
                if last.0 != folder {
                    last = (folder.to_owned(), self.matches_folder(folder));
                }
                last.1
            })
        }
    }

    fn matches_with(&self, path: &str, matches_folder: impl FnOnce(&str) -> bool) -> bool {
        // A link in the place of a pattern's folder decides what is found below it.
        let is_above =
            |pattern: &String| pattern.as_bytes().get(path.len()) == Some(&b'/') && pattern.starts_with(path);
        let relative = path.trim_start_matches('/');
        self.patterns.iter().any(is_above)
            || match self.matcher.matched(relative, false) {
                Match::None => matches_folder(relative.rsplit_once('/').map_or("", |(folder, _)| folder)),
                verdict => verdict.is_ignore(),
            }
    }

    fn matches_folder(&self, folder: &str) -> bool {
        self.matcher.matched_path_or_any_parents(folder, true).is_ignore()
    }
}

/// Gives the last part of a name, with only the characters that are safe in a path and in `PATH`.
pub fn file_name(name: &str) -> String {
    let last = name.trim_end_matches('/').rsplit('/').next().unwrap_or(name).trim_start_matches('.');
    let safe = last.chars().take(64).map(|c| if c.is_ascii_alphanumeric() || "._-".contains(c) { c } else { '_' });
    Some(safe.collect()).filter(|safe: &String| !safe.is_empty()).unwrap_or_else(|| "agent".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_protect_loops_and_ci_even_when_a_folder_becomes_a_link() {
        let protected = Globs::new(&PROTECTED);
        for path in [".rondo/task.md", ".rondo", ".github", "app/.rondo/x.md", "tessl.json", ".github/workflows/ci.yml"]
        {
            assert!(protected.matches(path), "{path}");
        }
        assert!(!protected.matches(".github/CODEOWNERS") && !protected.matches("src/rondo.rs"));
    }

    #[test]
    fn only_naming_an_entry_of_the_default_lifts_it() {
        let paths = [".rondo/task.md", ".github/workflows/ci.yml", ".github/workflows/docs.yml", "tests/a.py"];
        let protected = |written: &[&str]| {
            paths.map(Protection::new(written.iter().map(|text| Globs::validate(text).unwrap()).collect()).matcher())
        };
        assert_eq!(protected(&["tests/", "!*.md", "!*.yml"]), [true, true, true, true]);
        assert_eq!(protected(&["!.github/workflows/"]), [true, false, false, false]);
        assert_eq!(protected(&["!.github"]), [true, false, false, false]);
        assert!(!Protection::new(vec!["!.woodpecker.yml".into()]).matcher()(".woodpecker.yml"));
        assert_eq!(protected(&["!./.rondo", "!.github/workflows/docs.yml"]), [false, true, false, false]);
    }

    #[test]
    fn tests_are_known_by_the_usual_names() {
        for path in ["tests/a.rs", "pkg/test_app.py", "src/a.test.ts", "a_test.go", "src/FooTest.java"] {
            assert!(TESTS.matches(path), "{path}");
        }
        assert!(!TESTS.matches("src/contest.rs") && !TESTS.matches("latest.txt"));
    }
}
