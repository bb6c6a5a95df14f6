use std::collections::BTreeMap;

use super::*;
use crate::{definition::ToolchainRef, toolchain::*};

fn needs_in(
    workdir: &str,
    lines: &[&str],
    files: &[(&str, &[u8])],
    tools: &[(Language, &str)],
) -> Result<Needs, String> {
    let lines: Vec<String> = lines.iter().map(ToString::to_string).collect();
    let folders = PinFolders::new(workdir, vec![], lines.iter());
    let files: BTreeMap<_, _> = files.iter().map(|(path, bytes)| (path.to_string(), bytes.to_vec())).collect();
    let tools: Vec<_> =
        tools.iter().map(|(language, version)| ToolchainRef::Language(*language, version.parse().ok())).collect();
    Needs::read(&folders, &files, &tools, false).map_err(|problem| problem.to_string())
}

fn needs(files: &[(&str, &str)]) -> Result<Needs, String> {
    needs_in("", &[], &files.iter().map(|(path, text)| (*path, text.as_bytes())).collect::<Vec<_>>(), &[])
}

fn chosen(needs: &Needs, offered: &str) -> String {
    let offered: Vec<Version> = offered.split(' ').map(|version| version.parse().unwrap()).collect();
    needs.languages.values().next().unwrap().choose(&offered).map_or("none".into(), Version::to_string)
}

#[test]
fn each_file_decides_its_version() {
    let node = "18.20.5 20.9.0 20.20.2 22.13.0 22.17.0 22.22.3 23.1.0 24.16.0 25.8.2 26.1.0 26.10.0";
    let python = "3.9.23 3.10.22 3.12.4 3.12.15 3.13.16 3.14.8 3.15.1";
    let go = "1.21.13 1.25.10 1.26.3";
    let cases = [
        (".nvmrc", "22", node, "22.22.3"),
        (".nvmrc", "v22.13.0", node, "22.13.0"),
        (".nvmrc", "22.14.0", node, "22.17.0"),
        (".nvmrc", "22.30", node, "22.22.3"),
        (".nvmrc", "lts/Hydrogen", node, "18.20.5"),
        (".nvmrc", "lts/*", node, "24.16.0"),
        (".nvmrc", "19", node, "none"),
        (".node-version", "20.x", node, "20.20.2"),
        ("package.json", "{}", node, "24.16.0"),
        ("package.json", r#"{"engines": {"node": ">=18"}}"#, node, "24.16.0"),
        ("package.json", r#"{"engines": {"node": ">= 25"}}"#, node, "26.10.0"),
        ("package.json", r#"{"engines": {"node": "^18 || ^20.10"}}"#, node, "20.20.2"),
        ("package.json", r#"{"engines": {"node": "^22.40"}}"#, node, "22.22.3"),
        ("package.json", r#"{"engines": {"node": ">=18"}, "volta": {"node": "20.9.0"}}"#, node, "20.9.0"),
        (".tool-versions", "nodejs 20.9.0 18.20.5 # both", node, "20.9.0"),
        ("mise.toml", "[tools]\nnode = 22", node, "22.22.3"),
        ("mise.toml", "[tools]\npython = [{ version = '3.10' }, '3.12']", python, "3.10.22"),
        (".python-version", "3.12.4\n3.10", python, "3.12.4"),
        (".python-version", "cpython@3.14", python, "3.14.8"),
        ("pyproject.toml", "[project]\nrequires-python = '>=3.9,!=3.13.*'", python, "3.12.15"),
        ("pyproject.toml", "[project]\nrequires-python = '>=3.14'", python, "3.14.8"),
        ("pyproject.toml", "[tool.poetry.dependencies]\npython = '~3.10'", python, "3.10.22"),
        ("go.mod", "module m\ngo 1.21 // old\ntoolchain go1.25.1", go, "1.26.3"),
        ("go.mod", "go 1.27rc1", go, "1.26.3"),
        ("rust-toolchain.toml", "[toolchain]\nchannel = '1.85'", "1.85.1 1.96.0", "1.85.1"),
        (".ruby-version", "ruby-3.3.5", "3.3.3 3.3.6 3.4.8", "3.3.6"),
        ("Gemfile", "source 'x'\nruby \"3.3.3\"", "3.3.3 3.3.6 3.4.8", "3.3.3"),
        (".tool-versions", "java temurin-17.0.9+9", "8.0.472 17.0.18 21.0.10", "17.0.18"),
        (".java-version", "1.8", "8.0.472 17.0.18 21.0.10", "8.0.472"),
    ];
    for (file, text, offered, expected) in cases {
        assert_eq!(chosen(&needs(&[(file, text)]).unwrap(), offered), expected, "{file}: {text}");
    }
}

#[test]
fn a_pin_file_as_people_save_it_reads_like_a_clean_one() {
    let utf_16: Vec<u8> = "\u{feff}22\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved =
        ["\u{feff}22\r\n", "\n\n  V22  \n", "# Our Node\n22 # until spring\n", "\"22\"", "22\r", "LTS/JOD", "Node 22"];
    for bytes in saved.map(str::as_bytes).into_iter().chain([&utf_16[..]]) {
        let needs = needs_in("", &[], &[(".nvmrc", bytes)], &[]).unwrap();
        assert_eq!(chosen(&needs, "20.1.0 22.1.0 24.1.0"), "22.1.0", "{bytes:?}");
    }
    assert_eq!(chosen(&needs(&[(".tool-versions", "\u{feff}NodeJS\t22\r\n\r\n")]).unwrap(), "22.1.0 24.1.0"), "22.1.0");
}

#[test]
fn pins_that_conflict_or_mean_nothing_are_refused_unless_the_loop_chooses() {
    let two_lines = [(".nvmrc", "20"), (".tool-versions", "nodejs 22.1.0")];
    assert!(needs(&two_lines).unwrap_err().contains("node 20 (.nvmrc), but also for 22.1.0 (.tool-versions)"));
    let outside_range = [(".python-version", "3.9"), ("pyproject.toml", "[project]\nrequires-python = '>=3.11'")];
    assert!(needs(&outside_range).unwrap_err().contains("`python@VERSION` in `environment.tools`"));
    assert!(needs(&[(".nvmrc", "banana")]).unwrap_err().starts_with(".nvmrc: `banana` is not a version of node"));

    let chosen_by_loop = needs_in("", &[], &[(".nvmrc", b"20"), (".node-version", b"?")], &[(Language::Node, "24")]);
    assert_eq!(chosen(&chosen_by_loop.unwrap(), "20.1.0 24.1.0"), "24.1.0");
    let one_line = needs(&[(".nvmrc", "22.1.0"), (".node-version", "22.2.0")]).unwrap();
    assert_eq!((chosen(&one_line, "22.1.0 22.2.0"), one_line.notes.len()), ("22.1.0".into(), 1));
}

#[test]
fn what_cannot_be_installed_is_named() {
    let needs =
        needs(&[(".tool-versions", "terraform 1.9\npnpm 9.1.0"), ("rust-toolchain", "nightly-2026-01-01")]).unwrap();
    assert!(needs.notes[0].contains("rust `nightly-2026-01-01`") && needs.notes[1].contains("`conda:terraform`"));
    assert_eq!(needs.package_manager.unwrap().to_string(), "npm:pnpm@9.1.0");
}

#[test]
fn in_a_monorepo_the_nearest_pin_counts_and_so_do_the_folders_that_lines_enter() {
    let files: [(_, &[u8]); 4] =
        [(".nvmrc", b"20"), ("web/.nvmrc", b"22"), ("api/.python-version", b"3.12"), ("docs/.ruby-version", b"3.3")];
    let pins = |workdir, lines: &[&str]| {
        let languages = needs_in(workdir, lines, &files, &[]).unwrap().languages;
        languages.values().map(ToString::to_string).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(pins("web/app", &[]), "22 (web/.nvmrc)");
    assert_eq!(pins("", &["(cd ./api && pytest)"]), "20 (.nvmrc), 3.12 (api/.python-version)");
    assert_eq!(pins("web", &["cd '../api'; pytest"]), "22 (web/.nvmrc), 3.12 (api/.python-version)");
}

#[test]
fn a_dev_container_gives_its_image_or_the_reason_why_not() {
    let image = |text: &str| devcontainer::image("file", text.as_bytes());
    assert_eq!(
        image("\u{feff}// Ours\r\n{\"image\": \"node:24\", /* none */ \"features\": {},}"),
        Ok("node:24".into())
    );
    let cases = [
        (r#"{"build": {"dockerfile": "Dockerfile"}}"#, "Dockerfile, which needs Docker"),
        (r#"{"dockerComposeFile": "compose.yml"}"#, "Docker Compose"),
        (r#"{"image": "node", "features": {"x": {}}}"#, "`features`"),
        (r#"{"image": "${localEnv:HOME}"}"#, "a variable"),
        (&"[".repeat(100_000), "malformed"),
    ];
    for (text, cause) in cases {
        assert!(image(text).unwrap_err().contains(cause), "{cause}");
    }
}
