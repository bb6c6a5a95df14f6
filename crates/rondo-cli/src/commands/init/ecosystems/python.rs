//! Python, with pip, uv, Poetry or Pipenv. Each installs into `~/.venv`, which is on a sandbox's `PATH`.

use std::collections::BTreeMap;

use rondo_core::toolchain::{Language, Version};
use serde_json::Value;

use crate::commands::init::{
    command::Check,
    files::{Files, entries, items, quote},
    part::{Part, Sources, Toolbox},
    tox,
};

/// The usual names for what a project needs only to be checked.
const CHECK_GROUPS: [&str; 9] = ["test", "tests", "testing", "dev", "develop", "lint", "linting", "typing", "types"];
/// The parts of a name that mark a list of requirements for something else.
const OTHER_LISTS: [&str; 8] = ["doc", "build", "release", "bench", "min", "example", "constraint", "win"];

/// How a project is installed.
struct Install {
    lines: Vec<String>,
    /// The text that names the packages which the lines install.
    packages: String,
    is_locked: bool,
}

pub(super) fn detect(sources: Sources<'_>) -> Option<Part> {
    let files = sources.files;
    let project = files.toml("pyproject.toml");
    let is_package = files.has("setup.py")
        || project.get("build-system").is_some()
        || (project.get("project").is_some() && files.has_folder("src"));
    let has_tests = files.all().any(|path| {
        path.ends_with(".py") && path.split('/').any(|part| part.starts_with("test") || part.ends_with("_test.py"))
    });
    let install = install(sources, &project, is_package).or_else(|| {
        let is_at_top = |path: &str| path.starts_with("test") || ["pytest.ini", "conftest.py"].contains(&path);
        let lines = vec!["pip install pytest".to_owned()];
        (has_tests && files.all().any(|path| is_at_top(path) && (path.ends_with(".py") || path.ends_with(".ini"))))
            .then(|| Install { lines, packages: String::new(), is_locked: false })
    })?;
    let names = |program: &str| {
        install.packages.to_lowercase().split(|c: char| !c.is_alphanumeric() && c != '-').any(|word| word == program)
    };
    let usual_test = if !has_tests {
        ""
    } else if files.has("manage.py") && !names("pytest-django") {
        "python manage.py test"
    } else if is_package {
        "pytest"
    } else {
        // Started as a module, pytest can import the code at the top of a project that is not installed.
        "python -m pytest"
    };
    let toolbox = Toolbox {
        language: Some(Language::Python),
        has: &|program| {
            ["pytest", "py.test", "unittest", "python", "python3"].contains(&program)
                || (program == "uv" && files.has("uv.lock"))
                || (names(program) && !["tox", "nox", "pre-commit", "hatch"].contains(&program))
                || (program == "coverage" && names("pytest-cov"))
        },
        is_stable: &|check: &Check| {
            install.is_locked || install.packages.replace(' ', "").contains(&format!("{}==", check.program))
        },
        usual_test,
    };
    let make_environment = "python3 -m venv ~/.venv".to_owned();
    Some(Part::new([make_environment].into_iter().chain(install.lines.clone())).with_checks(sources, &toolbox))
}

fn install(sources: Sources<'_>, project: &Value, is_package: bool) -> Option<Install> {
    let files = sources.files;
    let of_ci: String = sources
        .lines_of_ci()
        .filter(|line| line.contains(" install") || line.contains(" sync"))
        .collect::<Vec<_>>()
        .join(" ");
    let named_in_ci = |name: &str| {
        of_ci.split([' ', ',', '[', ']', '=', '"', '\'']).any(|word| word == name)
            && !OTHER_LISTS.iter().any(|it| name.contains(it))
    };
    let chosen = |table: &Value, takes_all: bool| -> Vec<String> {
        let names = entries(table).map(|(name, _)| name);
        names.filter(|name| takes_all || CHECK_GROUPS.contains(&name.as_str()) || named_in_ci(name)).cloned().collect()
    };
    let old_style = files.read("setup.py") + &files.read("setup.cfg");
    let mut extras = chosen(&project["project"]["optional-dependencies"], of_ci.contains("--all-extras"));
    let is_old_style_extra = |name: &&str| {
        old_style.contains("extras_require")
            && [format!("\"{name}\":"), format!("'{name}':"), format!("\n{name} =")]
                .iter()
                .any(|it| old_style.contains(it))
    };
    extras.extend(CHECK_GROUPS.into_iter().filter(is_old_style_extra).map(str::to_owned));
    let groups = chosen(&project["dependency-groups"], false);
    let lists = requirement_lists(files);
    let tox_packages = if extras.is_empty() && groups.is_empty() { packages_of_tox(files) } else { Vec::new() };

    let declared = extras
        .iter()
        .map(|name| &project["project"]["optional-dependencies"][name])
        .chain(groups.iter().map(|name| &project["dependency-groups"][name]));
    let mut packages: Vec<String> = declared
        .chain([&project["tool"]["poetry"], &project["tool"]["uv"]["dev-dependencies"]])
        .map(Value::to_string)
        .collect();
    packages.extend(
        lists.iter().map(|list| files.read(list)).chain([old_style, files.read("Pipfile")]).chain(tox_packages.clone()),
    );
    let flags =
        |flag: &str, names: &[String]| names.iter().map(|name| format!(" {flag} {}", quote(name))).collect::<String>();
    let selection = flags("--extra", &extras) + &flags("--group", &groups);
    let further = flags("-r", &lists) + &tox_packages.iter().map(|it| format!(" {}", quote(it))).collect::<String>();
    let has_uv_lock = files.has("uv.lock")
        || files
            .upwards()
            .any(|it| it.has("uv.lock") && !it.toml("pyproject.toml")["tool"]["uv"]["workspace"].is_null());

    let (mut lines, is_locked): (Vec<String>, bool) = if has_uv_lock {
        let all = if project["tool"]["uv"]["workspace"].is_null() { "" } else { " --all-packages" };
        (
            vec![
                "pip install uv pytest".into(),
                format!("UV_PROJECT_ENVIRONMENT=~/.venv uv sync --frozen --inexact{all}{selection}"),
            ],
            true,
        )
    } else if files.has("poetry.lock") || !project["tool"]["poetry"].is_null() {
        let extras = flags(
            "--extras",
            &[extras, chosen(&project["tool"]["poetry"]["extras"], of_ci.contains("--all-extras"))].concat(),
        );
        let optional = chosen(&project["tool"]["poetry"]["group"], false);
        let install = format!("VIRTUAL_ENV=~/.venv ~/.poetry/bin/poetry install{extras}{}", flags("--with", &optional));
        (
            vec![
                "python3 -m venv ~/.poetry && ~/.poetry/bin/pip install poetry".into(),
                install,
                "pip install pytest".into(),
            ],
            files.has("poetry.lock"),
        )
    } else if files.has("Pipfile.lock") && !is_package {
        (vec!["pip install pipenv pytest".into(), "VIRTUAL_ENV=~/.venv pipenv sync --dev".into()], true)
    } else if is_package {
        let target = if extras.is_empty() { ".".to_owned() } else { quote(&format!(".[{}]", extras.join(","))) };
        let upgrade = if groups.is_empty() { "" } else { "pip install --upgrade pip && " };
        (vec![format!("{upgrade}pip install -e {target}{further}{} pytest", flags("--group", &groups))], false)
    } else if project.get("project").or(project.get("dependency-groups")).is_some() {
        // pip cannot install the dependencies of an application without the application.
        (
            vec![
                "pip install uv".into(),
                format!("uv pip install --python ~/.venv -r pyproject.toml{further}{selection} pytest"),
            ],
            false,
        )
    } else if !lists.is_empty() {
        (vec![format!("pip install{further} pytest")], false)
    } else {
        return None;
    };
    let tried = newest_tried_by_ci(sources);
    lines.extend((!is_locked && !tried.is_empty()).then(|| format!("pip install {}", tried.join(" "))));
    Some(Install { lines, packages: packages.join("\n"), is_locked })
}

/// For each package that CI tries in several versions, gives the newest of them. A later one is not known to work. A
/// single version is passed over, because that is often the oldest that the project allows.
fn newest_tried_by_ci(sources: Sources<'_>) -> Vec<String> {
    let mut tried: BTreeMap<&str, BTreeMap<Version, &str>> = BTreeMap::new();
    let words = sources.lines_of_ci().filter(|line| line.contains("pip install")).flat_map(str::split_whitespace);
    for pin in words.map(|word| word.trim_matches(['"', '\''])) {
        if let Some((name, version)) = pin.split_once("==").or_else(|| pin.split_once("~="))
            && let Ok(version) = version.trim_end_matches(".*").parse()
        {
            tried.entry(name).or_default().insert(version, pin);
        }
    }
    let of_matrices = tried.into_values().filter(|pins| pins.len() > 1);
    of_matrices.filter_map(|pins| pins.into_values().next_back().map(quote)).collect()
}

/// Lists the files of requirements that the project itself and its checks need.
fn requirement_lists(files: Files<'_>) -> Vec<String> {
    let is_wanted = |path: &&str| {
        let is_in_place = match path.rsplit_once('/') {
            None | Some(("test" | "tests", _)) => path.contains("requirements"),
            Some(("requirements", name)) => {
                CHECK_GROUPS.iter().chain(&["base", "common"]).any(|it| name.starts_with(it))
            }
            Some(_) => false,
        };
        is_in_place && path.ends_with(".txt") && !OTHER_LISTS.iter().any(|other| path.contains(other))
    };
    files.all().filter(is_wanted).map(str::to_owned).collect()
}

/// Lists the packages that tox or Hatch would install for every test environment.
fn packages_of_tox(files: Files<'_>) -> Vec<String> {
    let project = files.toml("pyproject.toml");
    let of_hatch = ["default", "test", "hatch-test"]
        .into_iter()
        .flat_map(|name| items(&project["tool"]["hatch"]["envs"][name]["dependencies"]));
    let all = tox::packages(files).into_iter().chain(of_hatch.filter_map(|it| Some(it.as_str()?.to_owned())));
    let is_plain = |package: &String| !package.contains([':', '{', '#']) && !package.starts_with(['-', '.']);
    // Every setup installs pytest anyway.
    all.filter(|package| is_plain(package) && package != "pytest").collect()
}
