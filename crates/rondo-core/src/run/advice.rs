//! Names the likely cause when `setup` or a check fails for lack of something, and the lines of the loop that supply it.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Serialize;

use crate::{run::RefusedHost, text};

const MOST_ADVICE: usize = 4;

/// A likely cause and its remedy. The serialised names are public.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Advice {
    pub cause: String,
    /// The lines to add to the loop file. It is empty where no line would help.
    pub lines: String,
}

/// A pattern in a command's output, and what it means. The pattern's one group that has matched is passed on.
type Sign = (&'static str, fn(&str) -> Advice);

#[rustfmt::skip]
const SIGNS: [Sign; 14] = [
    (r#"(?:required: \{ node: '|requires at least Node\.js |engine "node" is incompatible.*Expected version "|Expected version: |[Rr]equires Node(?:\.js)? (?:version )?)[^0-9\n]{0,4}(\d+)"#, |version| needs("node", version)),
    (r"(?:requires a different Python: \S+ not in '|Requires-Python |[Rr]equires Python )[^0-9\n]{0,4}(3\.\d+)", |version| needs("python", version)),
    (r"requires go >= (1\.\d+)", |version| needs("go", version)),
    (r"requires rustc (1\.\d+)", |version| needs("rust", version)),
    (r"(?:release version |invalid (?:target|source) release: )(\d+)", |version| needs("java", version)),
    (r"(?:requires ruby version|Gemfile specified) [^0-9\n]{0,4}(\d\.\d+)", |version| needs("ruby", version)),
    (r#"(?m)([\w.+-]+): (?:command )?not found$|env: ['‘]?([\w.+-]+)['’]?: No such file|spawn ([\w.+-]+) ENOENT|"([\w.+-]+)": executable file not found|make(?:\[\d+\])?: ([\w.+-]+): No such file|linker `(cc)` not found"#, missing_program),
    (r"No module named '?(\w+)", |module| setup(format!("the Python module `{module}` is not installed"), &format!("pip install {module}"))),
    (r"(?im)^.*(?:ECONNREFUSED|refused|(?:could not|failed to|couldn't|can't) connect).*?(?::|port )(\d{4,5})\b|(?::|port[ =]|', |\d/|localhost/)(\d{4,5})\b.*(?:ECONNREFUSED|refused)", closed_port),
    (r#"socket "[^"]*\.s\.PGSQL\.(\d+)" failed"#, closed_port),
    (r"(Executable doesn't exist) at .*playwright", |_| Advice {
        cause: "Playwright has no browser; its download needs the hosts that it then names in `network`".into(),
        lines: "environment:\n  setup: [npx playwright install chromium]".into(),
    }),
    (r"(No usable sandbox|Failed to move to new namespace|No permissions to creat\w+ (?:a )?new namespace)", |_| Advice {
        cause: "a program wants a sandbox of its own; start a browser with --no-sandbox, or allow that".into(),
        lines: "environment:\n  user_namespaces: true".into(),
    }),
    (r"(?i)(Cannot connect to the Docker daemon|Could not find a (?:valid|working) (?:Docker|container) )", |_| missing_program("docker")),
    (r"(/var/lib/(?:dpkg|apt))", |_| missing_program("apt-get")),
];

static PATTERNS: LazyLock<[Regex; SIGNS.len()]> =
    LazyLock::new(|| SIGNS.map(|(pattern, _)| Regex::new(pattern).expect("the patterns above are well formed")));

impl Advice {
    /// The words with which [`Advice::as_note`] begins.
    pub const OPENING: &str = "a likely cause: ";

    /// Finds the likely causes in what a failed command printed, and in the hosts that the run was refused.
    pub fn find(output: &str, refused: &[RefusedHost]) -> Vec<Self> {
        let group = |found: Captures<'_>| Some(found.iter().skip(1).flatten().next()?.as_str().to_owned());
        let mut all: Vec<Self> = Vec::new();
        for (pattern, (_, meaning)) in PATTERNS.iter().zip(SIGNS) {
            let advice = pattern.captures(output).and_then(group).map(|word| meaning(&text::one_line(&word, 60)));
            all.extend(advice.filter(|advice| !all.contains(advice)));
        }
        all.truncate(MOST_ADVICE);
        all.extend(refused_hosts(refused));
        all
    }

    pub fn as_note(&self) -> String {
        // A key within a key needs braces to be YAML on one line.
        let line = match self.lines.split_once("\n  ") {
            Some((outer, inner)) => format!("{outer} {{ {inner} }}"),
            None => self.lines.clone(),
        };
        match line.as_str() {
            "" => format!("{}{}", Self::OPENING, self.cause),
            line => format!("{}{}; add `{}` to the loop", Self::OPENING, self.cause, text::one_line(line, 300)),
        }
    }
}

fn tools(cause: String, tool: &str) -> Advice {
    Advice { cause, lines: format!("environment:\n  tools: [{tool}]") }
}

fn setup(cause: String, line: &str) -> Advice {
    Advice { cause, lines: format!("environment:\n  setup: [{line}]") }
}

fn services(cause: String, service: &str) -> Advice {
    Advice { cause, lines: format!("environment:\n  services: [{service}]") }
}

fn needs(language: &str, version: &str) -> Advice {
    tools(format!("something needs version {version} of {language}"), &format!("{language}@{version}"))
}

fn missing_program(program: &str) -> Advice {
    let cause = format!("the program `{program}` is missing");
    match program {
        "node" | "npm" | "npx" | "corepack" => tools(cause, "node"),
        "python" | "python3" | "pip" | "pip3" => tools(cause, "python"),
        "go" | "gofmt" => tools(cause, "go"),
        "cargo" | "rustc" => tools(cause, "rust"),
        "java" | "javac" => tools(cause, "java"),
        "mvn" => tools(cause, "java, conda:maven"),
        "ruby" | "gem" | "bundle" | "rake" => tools(cause, "ruby"),
        "pnpm" | "yarn" | "bun" => tools(cause, &format!("npm:{program}")),
        "cc" | "gcc" | "c++" | "g++" => tools(cause, "conda:compilers"),
        "rg" => tools(cause, "conda:ripgrep"),
        "psql" | "pg_isready" | "createdb" => services(cause, "postgres"),
        "redis-cli" | "redis-server" => services(cause, "redis"),
        "pytest" | "ruff" | "mypy" | "tox" | "nox" | "uv" | "poetry" | "flake8" | "black" => {
            setup(cause, &format!("pip install {program}"))
        }
        "jest" | "vitest" | "mocha" | "tsc" | "eslint" | "prettier" | "ava" | "tap" => setup(cause, "npm ci"),
        "docker" | "docker-compose" => {
            services("a sandbox has no Docker; start what the tests need as a service".into(), "postgres, redis")
        }
        "sudo" | "apt" | "apt-get" | "dnf" | "apk" => tools(
            "a sandbox has no root; take system packages from conda-forge, or from an image".into(),
            "conda:PACKAGE",
        ),
        _ => tools(format!("{cause}; conda-forge may have it under that name"), &format!("conda:{program}")),
    }
}

fn closed_port(port: &str) -> Advice {
    let cause = format!("nothing listens on the port {port}");
    match port {
        "5432" => services(cause, "postgres"),
        "6379" => services(cause, "redis"),
        _ => {
            services(cause, &format!("{{ name: server, run: COMMAND, ready: \"exec 3<>/dev/tcp/127.0.0.1/{port}\" }}"))
        }
    }
}

fn refused_hosts(refused: &[RefusedHost]) -> Option<Advice> {
    let hosts =
        refused.iter().map(|refused| refused.host.trim_end_matches(":443")).filter(|host| !host.starts_with('('));
    let hosts = hosts.take(10).collect::<Vec<_>>().join(", ");
    (!hosts.is_empty()).then(|| Advice {
        cause: format!("`network` refused {hosts}"),
        lines: format!("network: [registries, {hosts}]"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_real_tools_print_leads_to_the_line_that_helps() {
        let cases = [
            ("bash: line 1: go: command not found", "tools: [go]"),
            ("sh: 1: vitest: not found", "setup: [npm ci]"),
            ("/usr/bin/env: ‘protoc’: No such file or directory", "tools: [conda:protoc]"),
            ("npm warn EBADENGINE   required: { node: '>=22.13' },", "tools: [node@22]"),
            ("ERROR: This version of pnpm requires at least Node.js v22.13", "tools: [node@22]"),
            ("ERROR: Package 'x' requires a different Python: 3.11.7 not in '>=3.12'", "tools: [python@3.12]"),
            ("go: go.mod requires go >= 1.25.0 (running go 1.21.1)", "tools: [go@1.25]"),
            ("error: release version 21 not supported", "tools: [java@21]"),
            ("ConnectionError: Error 111 connecting to localhost:6379. Connection refused.", "services: [redis]"),
            ("Error: connect ECONNREFUSED 127.0.0.1:5432", "services: [postgres]"),
            (
                "connection to server at \"localhost\" (::1), port 5432 failed: Connection refused",
                "services: [postgres]",
            ),
            ("curl: (7) Failed to connect to localhost port 8025 after 0 ms", "/dev/tcp/127.0.0.1/8025"),
            ("bash: line 1: /dev/tcp/127.0.0.1/6379: Connection refused", "services: [redis]"),
            ("ModuleNotFoundError: No module named 'yaml'", "pip install yaml"),
        ];
        for (output, line) in cases {
            let advice = Advice::find(output, &[]);
            assert!(advice.len() == 1 && advice[0].lines.contains(line), "{output}: {advice:?}");
        }
        assert_eq!(Advice::find("AssertionError: expected 404 Not Found", &[]), []);
        let refused = [RefusedHost { host: "files.example:443".into(), count: 2 }];
        assert_eq!(Advice::find("", &refused)[0].lines, "network: [registries, files.example]");
    }
}
