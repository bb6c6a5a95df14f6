use std::fs;

use rondo_core::definition::{Builtin, LoopFile};

use super::{files::Files, project::Project, render};

/// Gives the keys that are written for a repository, from `environment` to `network`, and what was left out.
fn written_in(here: &str, files: &[(&str, &str)]) -> String {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
        fs::write(root.path().join(path), text).unwrap();
    }
    let mut paths: Vec<String> = files.iter().map(|(path, _)| path.to_string()).collect();
    paths.sort();
    let text =
        render::first_loop("app", Builtin::Claude, &Project::detect(Files::new(root.path(), &paths), here), "Do it.");
    LoopFile::parse(text.as_bytes(), "task").unwrap();
    let lines =
        text.lines().skip(4).take_while(|line| !line.starts_with("network: [registries]") && *line != "limits:");
    lines
        .filter(|line| line.starts_with("# Left") || !(line.is_empty() || line.trim().starts_with('#')))
        .collect::<Vec<_>>()
        .join("\n")
}

const WORKFLOW: &str = r#"
on: [push, pull_request]
env: { NODE: 22 }
jobs:
  test:
    runs-on: ubuntu-latest
    strategy: { matrix: { task: [lint, "test:ci"] } }
    services:
      db: { image: "postgres:16-alpine", ports: ["5433:5432"], env: { POSTGRES_USER: shop, POSTGRES_DB: shop_test } }
      cache: { image: redis }
      search: { image: "elasticsearch:8" }
    steps:
      - uses: actions/setup-node@v4
        with: { node-version: "${{ env.NODE }}" }
      - run: npm ci && npm run ${{ matrix.task }}
        env: { DATABASE_URL: "postgres://shop:x@db:5433/shop_test", TOKEN: "${{ secrets.TOKEN }}" }
      - run: npm run test:e2e
  windows:
    runs-on: windows-latest
    steps: [{ run: npm run test:unit }]
"#;

#[test]
fn commands_versions_and_services_come_from_the_workflow_however_it_is_saved() {
    let scripts = r#"{"scripts": {"test": "jest --watch", "test:ci": "jest", "test:unit": "jest", "test:e2e": "x", "lint": "eslint .", "typecheck": "tsc"}}"#;
    let written = |workflow: &str| {
        written_in("", &[(".github/workflows/ci.yml", workflow), ("package.json", scripts), ("package-lock.json", "")])
    };
    insta::assert_snapshot!(written(WORKFLOW));
    assert_eq!(written(&format!("\u{feff}{}", WORKFLOW.replace('\n', "\r\n"))), written(WORKFLOW));
    assert!(written("jobs: [").contains("npm run test:unit"));
}

#[test]
fn a_makefile_is_preferred_unless_it_needs_what_a_sandbox_lacks() {
    let written = |makefile| {
        written_in(
            "",
            &[
                ("Makefile", makefile),
                ("requirements-dev.txt", "pytest\nruff==0.9.0\nmypy\n"),
                ("tests/test_it.py", ""),
            ],
        )
    };
    let plain = "PY := python\ntest: unit\nunit:\n\t@$(PY) -m pytest -q\nlint:\n\truff check .\ntypes:\n\tmypy .\n";
    insta::assert_snapshot!(written(plain) + "\n\n" + &written("test:\n\tdocker compose run tests\n"));
}

#[test]
fn each_part_of_a_monorepo_is_found_from_the_top_and_from_within() {
    let files = [
        ("api/pyproject.toml", "[project]\nname = 'api'"),
        ("api/uv.lock", ""),
        ("api/tests/test_it.py", ""),
        ("web/package.json", r#"{"packageManager": "pnpm@9.0.0", "scripts": {"test": "vitest"}}"#),
        ("web/src/app.js", ""),
        ("services/mail/go.mod", "module mail"),
        ("examples/demo/package.json", r#"{"scripts": {"test": "x"}}"#),
    ];
    insta::assert_snapshot!(written_in("", &files) + "\n\n" + &written_in("web/src", &files));
}

#[test]
fn a_package_of_a_workspace_is_installed_from_the_top() {
    let files = [
        ("package.json", r#"{"workspaces": ["packages/*"]}"#),
        ("package-lock.json", ""),
        ("packages/ui/package.json", r#"{"scripts": {"test": "jest"}}"#),
    ];
    insta::assert_snapshot!(written_in("", &files) + "\n\n" + &written_in("packages/ui", &files));
}

#[test]
fn java_ruby_rust_and_gitlab_are_understood() {
    let pipeline =
        "test:\n  image: ruby:3.3\n  services: [redis:7]\n  script: [bundle install, bundle exec rspec --fail-fast]";
    let all = [
        written_in("", &[("pom.xml", "")]),
        written_in("", &[("build.gradle.kts", ""), ("gradlew", "")]),
        written_in("", &[("Gemfile", "gem 'rspec'"), (".gitlab-ci.yml", pipeline)]),
        written_in("", &[("Cargo.toml", "[workspace]"), ("justfile", "lint:\n    cargo clippy -- -D warnings\n")]),
    ];
    insta::assert_snapshot!(all.join("\n\n"));
}

#[test]
fn a_dependency_is_held_at_the_newest_version_of_the_matrix() {
    let workflow = "on: push\njobs:\n  test:\n    strategy: { matrix: { django: ['4.2', '5.1', '3.2'] } }\n    steps:
      - run: pip install 'django~=${{ matrix.django }}' numpy==1.19\n      - run: pytest";
    let files = [("requirements.txt", "django"), ("tests/test_it.py", ""), (".github/workflows/ci.yml", workflow)];
    let written = written_in("", &files);
    assert!(written.contains("django~=5.1") && !written.contains("numpy"), "{written}");
}

#[test]
fn a_package_that_downloads_its_own_program_gets_that_host() {
    let package = r#"{"devDependencies": {"prisma": "6"}, "scripts": {"test": "jest"}}"#;
    assert!(written_in("", &[("package.json", package)]).contains("[registries, binaries.prisma.sh]"));
}

#[test]
fn no_test_command_of_ci_is_dropped_in_silence_or_taken_where_it_cannot_fail() {
    let workflow = "on: push\njobs:\n  test:\n    steps:
      - { uses: actions/setup-python@v5, with: { python-version: 3.10 } }
      - run: pytest tests/flaky || true\n      - run: pytest tests/delivery\n      - run: pytest tests/api";
    let files = [("requirements.txt", ""), ("tests/test_it.py", ""), (".github/workflows/ci.yml", workflow)];
    insta::assert_snapshot!(written_in("", &files));
}

#[test]
fn a_check_that_ci_runs_around_the_scripts_is_named_as_left_out() {
    let workflow = "on: push\njobs:\n  test:\n    steps:
      - run: npx prettier --check .\n      - run: npx playwright install\n      - run: npm test";
    let files = [("package.json", r#"{"scripts": {"test": "jest"}}"#), (".github/workflows/ci.yml", workflow)];
    let written = written_in("", &files);
    let left_out: Vec<&str> = written.lines().filter(|line| line.starts_with("# Left")).collect();
    assert!(matches!(left_out[..], [line] if line.contains("npx prettier --check .")), "{written}");
}

#[test]
fn a_script_of_the_project_is_taken_only_where_nothing_else_runs_the_tests() {
    let workflow = "on: push\njobs:\n  test:\n    steps:
      - run: scripts/install\n      - run: ./scripts/check\n      - run: CI=1 bash -e scripts/test.sh";
    let mut files = vec![(".github/workflows/ci.yml", workflow)];
    files.extend(["scripts/install", "scripts/check", "scripts/test.sh"].map(|path| (path, "")));
    let alone = written_in("", &files);
    files.push(("go.mod", "module app"));
    insta::assert_snapshot!(alone + "\n\n" + &written_in("", &files));
}

#[test]
fn a_script_that_only_helps_the_tests_is_never_the_check() {
    let workflow = "on: push\njobs:\n  test:\n    steps:
      - run: scripts/checkout.sh\n      - run: scripts/setup-test-db.sh\n      - run: scripts/ci.sh";
    let mut files = vec![(".github/workflows/ci.yml", workflow)];
    files.extend(["scripts/checkout.sh", "scripts/setup-test-db.sh", "scripts/ci.sh"].map(|path| (path, "")));
    let written = written_in("", &files);
    assert!(written.contains("checks: []") && written.matches("Left out").count() == 2, "{written}");
}

#[test]
fn tox_gives_its_tests_and_their_packages_wherever_its_settings_are() {
    let ini =
        "[testenv]\ndeps =\n  xdist\n  mypy: mypy\ncommands =\n  tests: pytest {posargs:-n 2}\n  mypy: pytest -k types
[testenv:pypy-tests]\ncommands = pytest tests/test_one.py\n";
    let toml = "deps = ['xdist']\ncommands = [['pytest', '{posargs:-n 2}']]";
    let places = [
        ("tox.ini", ini.to_owned()),
        ("setup.cfg", ini.to_owned()),
        ("pyproject.toml", format!("[tool.tox]\nlegacy_tox_ini = {ini:?}")),
        ("pyproject.toml", format!("[tool.tox.env_run_base]\n{toml}")),
        ("tox.toml", format!("[env_run_base]\n{toml}")),
    ];
    for (file, text) in places {
        let written = written_in("", &[(file, &text), ("setup.py", ""), ("tests/test_one.py", "")]);
        assert!(written.ends_with("pip install -e . xdist pytest\nchecks:\n  - pytest -n 2"), "{file}: {written}");
    }
}

#[test]
fn services_come_from_the_compose_file_that_ci_starts_and_types_get_a_recent_python() {
    let workflow = "on: push\njobs:\n  test:\n    strategy: { matrix: { python: ['3.10', '3.12'] } }
    env: { UV_PYTHON: '${{ matrix.python }}' }\n    steps:
      - run: docker compose -f ./ci/compose.yml up -d\n      - run: uv run mypy .\n      - run: uv run pytest tests/test_one.py";
    let files = [
        (".github/workflows/ci.yml", workflow),
        ("ci/compose.yml", "services: { cache: { image: 'redis:7' }, sentinel: { image: redis } }"),
        ("pyproject.toml", "[project]\nrequires-python = '>=3.10'\n[dependency-groups]\ndev = ['mypy']"),
        ("uv.lock", ""),
        ("tests/test_one.py", ""),
    ];
    insta::assert_snapshot!(written_in("", &files));
}

#[test]
fn a_line_that_runs_only_a_few_tests_is_not_the_check() {
    let cases = [
        ("Cargo.toml", "cargo test compile_fail", "cargo test"),
        ("Cargo.toml", "cargo test --doc", "cargo test"),
        ("go.mod", "go test -run=Fuzzy ./parser", "go test ./..."),
        ("test_it.py", "pytest -k slow", "python -m pytest"),
    ];
    for (manifest, line, whole) in cases {
        let workflow = format!("on: push\njobs:\n  test:\n    steps: [run: {line}]");
        let written = written_in("", &[(manifest, ""), (".github/workflows/ci.yml", &workflow)]);
        assert!(written.contains(&format!("checks:\n  - {whole}\n# Left out: `{line}`")), "{written}");
    }
}

#[test]
fn a_task_that_expects_a_virtual_environment_of_its_own_is_left_out() {
    let makefile = "test:\n\t. venv/bin/activate; \\\n\tpytest\nlint:\n\ttrue; \\\n\tpre-commit run\n";
    let written = written_in("", &[("Makefile", makefile), ("setup.py", ""), ("test_it.py", "")]);
    assert!(written.contains("checks:\n  - pytest\n") && written.matches("Left out: `make").count() == 2, "{written}");
}
