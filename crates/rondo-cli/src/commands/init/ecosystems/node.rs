//! Node, with npm, pnpm, Yarn or Bun. Its checks are the scripts of `package.json`.

use rondo_core::{definition::HostRule, toolchain::Language};
use serde_json::Value;

use crate::commands::init::{
    command::{Purpose, is_fit, needs_more_than_a_sandbox},
    files::{Files, entries, quote},
    part::{Part, Sources, Toolbox, UNFIT},
};

const LOCK_FILES: [&str; 6] =
    ["pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb", "package-lock.json", "npm-shrinkwrap.json"];
/// The names that count as a project's check even where its CI is not seen to run them.
const USUAL_SCRIPTS: [&str; 6] = ["lint", "typecheck", "type-check", "check-types", "test:unit", "test:ci"];
/// The hosts from which Playwright downloads its browsers.
const PLAYWRIGHT_HOSTS: [&str; 2] = ["cdn.playwright.dev", "playwright.download.prss.microsoft.com"];
/// Packages that download a program of their own, each with the hosts that it comes from.
const DOWNLOADS: [(&str, &[&str]); 2] =
    [("prisma", &["binaries.prisma.sh"]), ("cypress", &["download.cypress.io", "cdn.cypress.io"])];

pub(super) fn detect(sources: Sources<'_>) -> Option<Part> {
    let files = sources.files;
    if !files.has("package.json") {
        return None;
    }
    // A package of a workspace is installed from the workspace's top.
    let has_lock = |folder: &Files<'_>| LOCK_FILES.iter().any(|name| folder.has(name));
    let top =
        files.upwards().find(|it| has_lock(it) && (it.folder == files.folder || is_workspace(*it))).unwrap_or(files);
    let (manager, mut part) = install(top, sources);
    if top.folder != files.folder {
        part.setup
            .iter_mut()
            .for_each(|line| *line = format!("cd {} && {line}", quote(&format!("/work/{}", top.folder))));
    }
    let package = files.json("package.json");
    if sources.lines_of_ci().any(|line| line.contains("playwright install"))
        && !package["scripts"]["test"].is_null()
        && uses_browser(files)
    {
        part.setup.push(format!("{} playwright install chromium", if manager == "npm" { "npx" } else { manager }));
        part.hosts.extend(PLAYWRIGHT_HOSTS.map(str::to_owned));
    }
    let is_used = |name: &str| ["dependencies", "devDependencies"].iter().any(|list| !package[list][name].is_null());
    let hosts = DOWNLOADS.into_iter().filter(|(name, _)| is_used(name)).flat_map(|(_, hosts)| hosts);
    part.hosts.extend(hosts.map(ToString::to_string));
    add_scripts(&mut part, manager, sources);
    let direct_checks = sources.lines_of_ci().filter(|line| checks_with_a_packages_program(line));
    part.left_out.extend(direct_checks.map(|line| (line.to_owned(), "only the scripts of package.json are taken")));
    if !part.has(Purpose::Test) {
        let usual_test = match manager {
            _ if !is_workspace(files) => "",
            "pnpm" => "pnpm --recursive --if-present test",
            "yarn" if files.read("yarn.lock").contains("__metadata:") => "yarn workspaces foreach --all run test",
            _ => "npm test --workspaces --if-present",
        };
        part = part.with_checks(
            sources,
            &Toolbox { language: Some(Language::Node), has: &|_| false, is_stable: &|_| true, usual_test },
        );
    }
    Some(part)
}

fn is_workspace(files: Files<'_>) -> bool {
    !files.json("package.json")["workspaces"].is_null() || !files.yaml("pnpm-workspace.yaml")["packages"].is_null()
}

/// Tells whether the main tests, and not only those from end to end, run in Playwright's browser.
fn uses_browser(files: Files<'_>) -> bool {
    let settings = files.all().filter(|path| {
        path.starts_with("vitest.") || path.starts_with("karma.") || path.starts_with("web-test-runner.")
    });
    settings
        .map(|path| files.read(path))
        .chain([files.json("package.json")["scripts"]["test"].to_string()])
        .any(|text| text.contains("playwright"))
}

/// Gives the package manager's program, and the lines that install the dependencies with it.
fn install(top: Files<'_>, sources: Sources<'_>) -> (&'static str, Part) {
    let package = top.json("package.json");
    let pinned = package["packageManager"].as_str().and_then(|pin| pin.split_once('@')).map(|(name, _)| name);
    // Rondo installs the package manager that a repository pins.
    let provide = |name: &str, wanted: &str| (pinned != Some(name)).then(|| format!("npm install --global {wanted}"));
    let yarn_lock = top.read("yarn.lock");
    let (manager, lines) = if pinned.map_or(top.has("pnpm-lock.yaml"), |name| name == "pnpm") {
        let of_lock = match top
            .read("pnpm-lock.yaml")
            .lines()
            .next()
            .unwrap_or_default()
            .trim_start_matches(|c: char| !c.is_ascii_digit())
        {
            version if version.starts_with('5') => "7",
            version if version.starts_with('6') => "8",
            _ => "10",
        };
        let version = sources.jobs.iter().find_map(|job| job.pnpm_version.as_deref()).unwrap_or(of_lock);
        ("pnpm", vec![provide("pnpm", &format!("pnpm@{version}")), Some("pnpm install".into())])
    } else if yarn_lock.contains("__metadata:") {
        // From version 2 on, Yarn does not read npm's settings.
        let registry = r#"yarn config set --home npmRegistryServer "$(npm config get registry)""#;
        ("yarn", vec![provide("yarn", "@yarnpkg/cli-dist@4"), Some(registry.into()), Some("yarn install".into())])
    } else if top.has("yarn.lock") {
        let registry = r#"yarn config set registry "$(npm config get registry)""#;
        ("yarn", vec![provide("yarn", "yarn@1"), Some(registry.into()), Some("yarn install --frozen-lockfile".into())])
    } else if top.has("bun.lock") || top.has("bun.lockb") {
        ("bun", vec![provide("bun", "bun"), Some("bun install --frozen-lockfile".into())])
    } else if top.has("package-lock.json") || top.has("npm-shrinkwrap.json") {
        ("npm", vec![Some("npm ci".into())])
    } else {
        ("npm", vec![Some("npm install --no-package-lock".into())])
    };
    let mut part = Part::new(lines.into_iter().flatten());
    let hosts = yarn_lock.lines().filter_map(|line| line.trim().strip_prefix("resolved \"https://")?.split('/').next());
    part.hosts.extend(hosts.filter(|host| manager == "yarn" && host.parse::<HostRule>().is_ok()).map(str::to_owned));
    (manager, part)
}

/// Adds one script for each purpose. Those that CI runs come before those with the usual names.
fn add_scripts(part: &mut Part, manager: &str, sources: Sources<'_>) {
    let package = sources.files.json("package.json");
    let scripts = &package["scripts"];
    let text_of = |name: &str| scripts[name].as_str().unwrap_or_default();
    let of_ci: Vec<&str> = sources.lines_of_ci().filter_map(|line| script_called_by(line, scripts)).collect();
    // CI's own variant of `test` is the one that needs no person. Any other variant may need more than the main one does.
    let for_ci = of_ci
        .iter()
        .copied()
        .filter(|name| ["test:ci", "test-ci", "ci:test", "test:unit"].contains(name) && !of_ci.contains(&"test"));
    for name in for_ci.chain(["test"]).chain(of_ci.iter().copied()).chain(USUAL_SCRIPTS) {
        let text = text_of(name);
        let Some(purpose) = Purpose::of_name(name).filter(|_| !text.is_empty() && !text.contains("no test specified"))
        else {
            continue;
        };
        let line = if name == "test" && manager != "bun" {
            format!("{manager} test")
        } else {
            format!("{manager} run {}", quote(name))
        };
        let is_part_of_tests = || {
            let tests = format!("{} {}", text_of("pretest"), text_of("test"));
            part.checks.iter().any(|(_, line)| line.ends_with(" test"))
                && (tests.split([' ', ';']).any(|word| word == name)
                    || (tests.contains("test:") && tests.contains('*') && name.starts_with("test:")))
        };
        let reason = match purpose {
            _ if is_part_of_tests() || part.checks.iter().any(|(_, taken)| *taken == line) => continue,
            Purpose::Test if part.has(purpose) && !of_ci.contains(&name) => continue,
            Purpose::Test if part.has(purpose) => "the loop has the main tests already",
            _ if part.has(purpose) => continue,
            _ if needs_more_than_a_sandbox(text) || !is_fit(&line) => UNFIT,
            // Only the packages of a workspace, and tests of what was built, cannot do without a build.
            Purpose::Build
                if !is_workspace(sources.files)
                    && !["dist", "build/", "lib/"].iter().any(|it| text_of("test").contains(it)) =>
            {
                "the tests do not seem to need it"
            }
            _ => {
                part.checks.push((purpose, line));
                continue;
            }
        };
        part.left_out.push((line, reason));
    }
}

/// Tells whether a line is a check that goes around `package.json`, such as `npx prettier --check .`.
fn checks_with_a_packages_program(line: &str) -> bool {
    let command =
        ["npx ", "bunx ", "pnpm exec ", "npm exec ", "yarn exec "].iter().find_map(|it| line.strip_prefix(it));
    command.is_some_and(|command| Purpose::of_name(&command.replace(' ', "-")).is_some())
}

fn script_called_by<'a>(line: &str, scripts: &'a Value) -> Option<&'a str> {
    let mut words = line.split(' ').skip_while(|word| word.contains('='));
    words.next().filter(|program| ["npm", "pnpm", "yarn", "bun"].contains(program))?;
    let called = words.find(|word| !["run", "run-script"].contains(word) && !word.starts_with('-'))?;
    entries(scripts).map(|(name, _)| name.as_str()).find(|name| *name == called)
}
