//! Tells what a shell line of a workflow or a Makefile does.

use rondo_core::toolchain::Language;

/// The starts of lines that only run another command within a Python environment.
const PYTHON_RUNNERS: [&str; 5] = ["uv run", "poetry run", "pipenv run", "pdm run", "rye run"];
/// The options of those that take a value.
const RUNNER_OPTIONS: [&str; 8] =
    ["--python", "-p", "--group", "--extra", "--with", "--only-group", "--package", "--resolution"];
/// The words that show that a line needs more than a sandbox has, or changes the files that it should judge.
#[rustfmt::skip]
const UNFIT_WORDS: [&str; 14] = [
    "docker", "docker-compose", "podman", "sudo", "apt-get", "kubectl", "codecov", "coveralls", "--watch", "--fix",
    "--write", "+nightly", "+beta", "-Z",
];
/// The parts of a name that mark a test which needs the outside world, or is no test of the code.
const SPECIAL_TESTS: [&str; 9] = ["e2e", "integration", "bench", "fuzz", "smoke", "watch", "update", "browser", "live"];

/// The options of pytest, Go and Cargo that narrow the tests down.
const FILTER_OPTIONS: [&str; 5] = ["-k", "-run", "--test", "--doc", "--no-run"];

/// What a command checks. The order is the one in which checks run, with the quickest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Purpose {
    Format,
    Lint,
    Build,
    Types,
    Test,
}

/// A command that checks something, and the program that does so.
#[derive(Clone, Debug)]
pub(super) struct Check {
    pub(super) purpose: Purpose,
    pub(super) language: Language,
    pub(super) program: String,
    /// The line without `uv run` and the like, since the loop's environment is on `PATH`.
    pub(super) line: String,
}

impl Purpose {
    /// Tells the purpose of a script or a target from its name.
    pub(super) fn of_name(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let parts: Vec<&str> = name.split([':', '-', '_', '.']).collect();
        let has = |words: &[&str]| parts.iter().any(|part| words.contains(part));
        if has(&["fix", "write", "staged", "install"]) || has(&SPECIAL_TESTS) {
            None
        } else if has(&["format", "fmt", "prettier"]) {
            has(&["check", "test", "lint", "ci"]).then_some(Self::Format)
        } else if has(&["lint", "eslint", "clippy", "vet"]) {
            Some(Self::Lint)
        } else if has(&["typecheck", "type", "types", "typing", "tsc", "mypy", "pyright"]) {
            (!has(&["build", "gen", "generate"])).then_some(Self::Types)
        } else if has(&["test", "tests", "spec"]) {
            Some(Self::Test)
        } else {
            (name == "build").then_some(Self::Build)
        }
    }
}

impl Check {
    /// Recognises a line that starts a well-known tool.
    pub(super) fn of_line(line: &str) -> Option<Self> {
        use Language::{Go, Java, Python, Ruby, Rust};
        use Purpose::{Format, Lint, Test, Types};
        let line = without_runner(line);
        let words: Vec<&str> = line.split_whitespace().skip_while(|word| is_assignment(word)).collect();
        let only_checks = words.iter().any(|word| word.starts_with("--check") || *word == "--diff");
        let words = match words[..] {
            ["python" | "python3", "-m", ..] | ["bundle", "exec", ..] => &words[2..],
            _ => &words[..],
        };
        let (language, purpose) = match *words {
            ["pytest" | "py.test" | "unittest", ..]
            | ["coverage", "run", ..]
            | ["python" | "python3", "manage.py", "test", ..] => (Python, Test),
            ["ruff", "format", ..] | ["black" | "isort", ..] if only_checks => (Python, Format),
            ["ruff", "format", ..] => return None,
            ["ruff" | "flake8" | "pylint", ..] => (Python, Lint),
            ["mypy" | "pyright" | "basedpyright", ..] | ["ty", "check", ..] => (Python, Types),
            ["cargo", "test", ..] => (Rust, Test),
            ["cargo", "clippy", ..] => (Rust, Lint),
            ["cargo", "fmt", ..] if only_checks => (Rust, Format),
            ["go", "test", ..] => (Go, Test),
            ["go", "vet", ..] | ["golangci-lint" | "staticcheck", ..] => (Go, Lint),
            ["mvn" | "./mvnw" | "gradle" | "./gradlew", ..]
                if words.iter().any(|word| ["test", "verify", "check"].contains(word)) =>
            {
                (Java, Test)
            }
            ["rspec" | "bin/rspec", ..] | ["rake"] | ["rake" | "rails" | "bin/rails", "test" | "spec", ..] => {
                (Ruby, Test)
            }
            ["rubocop" | "standardrb", ..] => (Ruby, Lint),
            _ => return None,
        };
        Some(Self { purpose, language, program: words[0].to_owned(), line })
    }
}

/// Gives the path of the file that a line would run, if it is a script.
pub(super) fn script_started_by(line: &str) -> Option<String> {
    let line = without_runner(line);
    let is_interpreter = |word: &str| ["bash", "sh", "python", "python3", "node", "ruby", "perl"].contains(&word);
    let script =
        line.split(' ').find(|word| !(is_assignment(word) || is_interpreter(word) || word.starts_with('-')))?;
    Some(script.trim_start_matches("./").to_owned())
}

/// Tells whether a line can run in a sandbox as it stands, and judges without changing anything.
pub(super) fn is_fit(line: &str) -> bool {
    !line.contains(['$', '`', '{']) && !needs_more_than_a_sandbox(line)
}

/// Tells whether a line goes on after a failure, as with `|| true`. As a check, it would pass anything.
pub(super) fn hides_failure(line: &str) -> bool {
    line.rsplit_once("||").is_some_and(|(_, rest)| !rest.contains("exit 1") && !rest.contains("false"))
}

pub(super) fn needs_more_than_a_sandbox(line: &str) -> bool {
    line.split(|c: char| c.is_whitespace() || ";&|()".contains(c)).any(|word| UNFIT_WORDS.contains(&word))
}

/// Tells whether a line runs an unusual kind of tests, or only a few of them.
pub(super) fn is_special_test(line: &str) -> bool {
    // A line that leaves such tests out is an ordinary one.
    let is_excluding = ["not ", "--ignore", "--exclude", "--deselect", "--skip"].iter().any(|word| line.contains(word));
    let is_special = |word: &str| SPECIAL_TESTS.iter().any(|special| word.starts_with(special));
    !is_excluding && (line.split(|c: char| !c.is_alphanumeric()).any(is_special) || picks_few_tests(line))
}

fn picks_few_tests(line: &str) -> bool {
    let is_one_file = |word: &str| word.contains("/test_") && word.ends_with(".py");
    let is_filter = |word: &str| FILTER_OPTIONS.contains(&word.split('=').next().unwrap_or(word));
    let is_named_for_cargo =
        line.split_once("cargo test ").is_some_and(|(_, rest)| rest.starts_with(char::is_alphabetic));
    is_named_for_cargo || line.split(' ').any(|word| is_one_file(word) || is_filter(word))
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_uppercase() || c == '_'))
}

fn without_runner(line: &str) -> String {
    let Some(mut rest) = PYTHON_RUNNERS.iter().find_map(|runner| line.strip_prefix(runner)) else {
        return line.to_owned();
    };
    let mut is_value = false;
    while let Some((word, after)) =
        rest.trim_start().split_once(' ').filter(|(word, _)| is_value || word.starts_with('-'))
    {
        is_value = !is_value && RUNNER_OPTIONS.contains(&word);
        rest = after;
    }
    rest.trim().to_owned()
}
