//! Reads the commands and the packages of a Python project's tox environments.

use serde_json::Value;

use super::{
    files::{Files, entries, items, scalar},
    recipes::Recipes,
};

/// What tox's variables come to in a sandbox, in both of their spellings.
#[rustfmt::skip]
const SUBSTITUTIONS: [(&str, &str); 6] = [
    ("{envpython}", "python"), ("{env_python}", "python"), ("{toxinidir}", "."), ("{tox_root}", "."),
    ("{envtmpdir}", "/tmp/tox"), ("{env_tmp_dir}", "/tmp/tox"),
];

/// Lists the commands of each environment, by its name.
pub(super) fn recipes(files: Files<'_>) -> Recipes {
    let text = ini_settings(files);
    let sections = text.lines().filter_map(|line| line.trim().strip_prefix("[testenv")?.strip_suffix(']'));
    let mut recipes = Recipes::new();
    for section in sections {
        let lines = values(&text, &format!("testenv{section}"), "commands");
        let lines = lines.iter().map(|line| without_arguments(line));
        recipes.insert(section.strip_prefix(':').unwrap_or("test").to_owned(), (Vec::new(), lines.collect()));
    }
    let settings = toml_settings(files);
    let named = entries(&settings["env"]).map(|(name, environment)| (name.as_str(), environment));
    for (name, environment) in settings.get("env_run_base").map(|base| ("test", base)).into_iter().chain(named) {
        let line = |words| items(words).iter().filter_map(scalar).collect::<Vec<_>>().join(" ");
        let lines = items(&environment["commands"]).iter().map(|words| without_arguments(&line(words)));
        recipes.insert(name.to_owned(), (Vec::new(), lines.collect()));
    }
    recipes
}

/// Lists the packages that tox installs for every test environment.
pub(super) fn packages(files: Files<'_>) -> Vec<String> {
    let mut packages = values(&ini_settings(files), "testenv", "deps");
    packages.extend(items(&toml_settings(files)["env_run_base"]["deps"]).iter().filter_map(scalar));
    packages
}

/// Gives tox's settings where they are written as INI.
fn ini_settings(files: Files<'_>) -> String {
    let within_toml = files.toml("pyproject.toml")["tool"]["tox"]["legacy_tox_ini"].as_str().map(str::to_owned);
    within_toml.unwrap_or_else(|| files.read(if files.has("tox.ini") { "tox.ini" } else { "setup.cfg" }))
}

/// Gives tox's settings where they are written as TOML.
fn toml_settings(files: Files<'_>) -> Value {
    if files.has("tox.toml") { files.toml("tox.toml") } else { files.toml("pyproject.toml")["tool"]["tox"].clone() }
}

/// Gives the lines of one key in one section of a tox.ini, as they hold for the environment of the tests.
fn values(text: &str, section: &str, key: &str) -> Vec<String> {
    let text = text.replace("\\\n", " ");
    let within = text
        .lines()
        .skip_while(|line| line.trim() != format!("[{section}]"))
        .skip(1)
        .take_while(|line| !line.starts_with('['));
    let mut lines = within.skip_while(|line| line.split('=').next().is_none_or(|name| name.trim_end() != key));
    let first = lines.next().and_then(|line| Some(line.split_once('=')?.1));
    let rest = lines.take_while(|line| line.is_empty() || line.starts_with(char::is_whitespace));
    let values = first.into_iter().chain(rest).map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    let values = values.filter(|line| !line.is_empty() && !line.starts_with('#'));
    values.filter_map(|line| for_tests(&line).map(str::to_owned)).collect()
}

/// A line like `mypy: LINE` holds only for the environments that it names. Gives the line if the tests are among them.
fn for_tests(line: &str) -> Option<&str> {
    match line.split_once(": ").filter(|(names, _)| !names.contains(' ')) {
        Some((names, rest)) => names.split(',').any(|name| ["test", "tests", "py"].contains(&name)).then_some(rest),
        None => Some(line),
    }
}

/// Fills in tox's own variables, and replaces `{posargs:DEFAULT}` by its default.
fn without_arguments(line: &str) -> String {
    let line = SUBSTITUTIONS.iter().fold(line.to_owned(), |line, (name, value)| line.replace(name, value));
    let Some((before, (default, after))) =
        line.split_once("{posargs").and_then(|(before, on)| Some((before, on.split_once('}')?)))
    else {
        return line;
    };
    format!("{before}{}{after}", default.trim_start_matches(':')).trim().to_owned()
}
