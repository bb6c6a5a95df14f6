//! What each release has stored and offered, which every later one must still open and offer.
//!
//! `scripts/keep-release` writes the folders in `tests/releases/`. Once released, one is never changed.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::support::{Project, packages::succeed, server::Server};

/// The fields that hold words for people, which may be reworded.
const PROSE: [&str; 4] = ["description", "summary", "title", "info"];

fn releases() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/releases");
    let all: Vec<PathBuf> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!all.is_empty());
    all
}

fn read(release: &Path, name: &str) -> Value {
    fs::read_to_string(release.join(name)).unwrap().parse().unwrap()
}

fn restored(release: &Path) -> Project {
    let project = Project::new();
    assert_eq!(project.rondo(&["restore", "--active", release.join("data.tar.gz").to_str().unwrap()]).exit, 0);
    project
}

/// Gives the place of something in `old` that `new` lacks. Fields and items may be added.
fn lacking(old: &Value, new: &Value, ignored: &[&str]) -> Option<String> {
    match old {
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, value)| !(ignored.contains(&key.as_str()) && (value.is_string() || *key == "info")))
            .find_map(|(key, value)| Some(format!("/{key}{}", lacking(value, &new[key], ignored)?))),
        Value::Array(items) => {
            let is_kept = |item: &&Value| {
                new.as_array().into_iter().flatten().any(|other| lacking(item, other, ignored).is_none())
            };
            items.iter().find(|item| !is_kept(item)).map(|item| format!(": {item}"))
        }
        // The fixture has been through jq, which writes 0.0 as 0.
        Value::Number(number) if number.as_f64() == new.as_f64() => None,
        other => (other != new).then(|| format!(": {other}, not {new}")),
    }
}

#[test]
fn the_data_of_every_release_opens_whole_and_its_routes_and_tools_remain() {
    for release in releases() {
        let server = Server::on(None, restored(&release), &[]);
        for (path, answer) in read(&release, "answers.json").as_object().unwrap() {
            assert_eq!(lacking(answer, &server.get(path), &[]), None, "{path}");
        }
        assert_eq!(lacking(&read(&release, "openapi.json"), &server.get("/openapi.json"), &PROSE), None);
        let listing = server
            .request("POST /mcp")
            .bearer_auth(&server.key)
            .header("accept", "application/json, text/event-stream");
        let tools = server.answer(listing.json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}))).1;
        assert_eq!(lacking(&read(&release, "tools.json"), &tools["result"]["tools"], &PROSE), None);

        let equipped = server.get("/v1/loops?name=equipped")["loops"][0]["id"].take();
        let run = server.until_status(&server.fire(&format!("/v1/loops/{}", equipped.as_str().unwrap())), "finished");
        assert_eq!([&run["outcome"], &run["summary"]], ["verified", "13 plain kept-skill"]);
    }
}

#[test]
fn reservations_that_the_first_release_counted_as_spent_are_told_apart() {
    // `rondo restore` would migrate it at once.
    let project = Project::new();
    let archive = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/releases/0.1.0/data.tar.gz");
    succeed(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(project.path("data")));
    let sql = |script: &str| {
        let program = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1], isolation_level=None)\n\
                       print([db.execute(statement).fetchall() for statement in sys.argv[2].split(';')][-1])";
        succeed(Command::new("python3").args(["-c", program]).arg(project.path("data/database/rondo.db")).arg(script))
    };
    // These rows are how 0.1.0 stored one call that was cut off and one that is open. Both count toward `a` and not `a
    // 1`.
    sql("INSERT INTO tallies VALUES ('a', 1, 30, 700, 1), ('a 1', 1, 5, 5, 1);
         INSERT INTO model_calls (id, run_id, loop_id, periods, model, state, tokens, usd, created_at)
         SELECT state, id, loop_id, 'b' || char(10) || 'a', 'old', state, tokens, usd, 0
         FROM (SELECT * FROM runs LIMIT 1), (SELECT 'kept' AS state, 10 AS tokens, 200 AS usd UNION SELECT 'open', 20, 500)");
    drop(project.daemon(&["serve", "--listen", "127.0.0.1:0"], "listening"));

    let tallies =
        sql("SELECT tokens, usd, reserved_tokens, reserved_usd FROM tallies WHERE period LIKE 'a%' ORDER BY period");
    assert_eq!(tallies, "[(10, 200, 20, 500), (5, 5, 0, 0)]\n");
    assert_eq!(
        sql("SELECT id, estimated_usd FROM model_calls WHERE model = 'old' ORDER BY id"),
        "[('kept', 200), ('open', 0)]\n"
    );
}

#[test]
fn the_commands_and_flags_of_every_release_remain() {
    let project = Project::new();
    for release in releases() {
        for page in fs::read_to_string(release.join("help.txt")).unwrap().split("$ rondo").skip(1) {
            let (line, help) = page.split_once('\n').unwrap();
            let ran = project.rondo(&line.split_whitespace().collect::<Vec<_>>());
            assert_eq!(ran.exit, 0, "{line}");
            let flags = |help: &str| -> Vec<String> {
                let words = help.lines().flat_map(|line| {
                    line.split([' ', ',']).filter(|word| !word.is_empty()).take_while(|word| word.starts_with('-'))
                });
                words.map(str::to_owned).collect()
            };
            assert_eq!(flags(help).iter().find(|flag| !flags(&ran.stdout).contains(flag)), None, "{line}");
        }
    }
}

#[test]
fn the_data_of_a_newer_release_is_refused_untouched() {
    let project = restored(&releases()[0]);
    let later = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); \
        db.execute('INSERT INTO _sqlx_migrations SELECT 9999, description, installed_on, success, checksum, 0 FROM _sqlx_migrations LIMIT 1'); \
        db.commit(); db.close()";
    succeed(Command::new("python3").args(["-c", later]).arg(project.path("data/database/rondo.db")));
    let contents = || -> Vec<_> {
        let entries = WalkDir::new(project.path("data")).sort_by_file_name().into_iter().flatten();
        entries.map(|entry| (entry.path().to_owned(), fs::read(entry.path()).ok())).collect()
    };
    let before = contents();
    project.rondo(&["serve", "--listen", "127.0.0.1:0"]).refused(&["a newer Rondo wrote it"]);
    project.run(json!({"command": "true"})).refused(&["a newer Rondo wrote it"]);
    assert!(before == contents());
}
