//! The commands that work through the server, with no set-up on its own machine.

use serde_json::json;

use crate::support::{Project, server::Server};

#[test]
fn a_loop_is_applied_fired_followed_and_stopped() {
    let server = Server::new();
    let project = &server.project;
    let command = "echo één; until [ -e go ]; do sleep 0.01; done; mv go status.txt; echo twee";
    project.write_loop(json!({"command": "false"}));
    assert_eq!(
        project.rondo(&["apply", ".rondo/task.md"]).stdout,
        "NAME  STATUS  REVISION  NEXT SLOT\ntask  active  1         -\n"
    );
    project.write_loop(json!({"command": command}));
    assert_eq!(project.rondo(&["apply", ".rondo/task.md", "--json"]).run["revision"], 2);

    assert_eq!(project.rondo(&["fire", "task", "--json"]).text("verdict"), "started");
    server.patience.wait_until(
        "the live transcript has the first line",
        || project.rondo(&["logs", "task"]).stdout,
        |log| log.ends_with("één\n"),
    );
    std::fs::write(project.live_run().unwrap().join("agent/work/go"), "fixed\n").unwrap();
    let followed = project.rondo(&["logs", "-f", "task"]).stdout;
    assert!(
        followed.contains("één\ntwee\n") && followed == project.rondo(&["artifacts", "task", "transcript.log"]).stdout
    );
    assert!(project.rondo(&["artifacts", "task", "changes.patch"]).stdout.ends_with("-broken\n+fixed\n"));

    assert_eq!(project.rondo(&["stop", "task", "--reason", "enough", "--json"]).run["confirmed"], true);
    assert_eq!(project.rondo(&["fire", "task"]).exit, 1);
    assert!(
        project
            .rondo(&["why", "task"])
            .stdout
            .contains("refused  ended     1      the loop is stopped, by admin: enough")
    );
    assert!(project.rondo(&["ls"]).stdout.contains("task  stopped  1"));
}

#[test]
fn from_another_machine_a_loop_is_applied_on_the_repositorys_origin() {
    let server = Server::new();
    let elsewhere = Project::new().env("RONDO_URL", &server.url).env("RONDO_KEY", &server.key);
    elsewhere.git(&["remote", "add", "origin", "https://forge.example/team/app.git"]);
    elsewhere.write_loop(json!({"command": "true"}));
    let applied = elsewhere.rondo(&["apply", ".rondo/task.md", "--json"]);
    assert_eq!(applied.run["repos"], json!(["https://forge.example/team/app.git"]));

    elsewhere.git(&["remote", "set-url", "origin", "https://forge.example/team/other.git"]);
    elsewhere.rondo(&["apply", ".rondo/task.md"]).refused(&["the loop `task` exists", "another `name`"]);
}

#[test]
fn a_run_is_cancelled_and_a_project_is_limited() {
    let server = Server::new();
    let loop_path = server.create(json!({"command": "sleep 99"}));
    let [live, _queued] = [(); 2].map(|()| server.fire(&loop_path));
    let rondo = |line: &str| server.project.rondo(&line.split(' ').collect::<Vec<_>>());
    assert_eq!(
        (rondo("cancel loop-0 --json").text("outcome"), &server.get(&live)["outcome"]),
        ("stopped", &json!("stopped"))
    );
    assert_eq!(rondo("projects add --usd 1.5 --json").run["limits"]["day"]["usd"], 1.5);
    assert_eq!(rondo("keys add ci --project 2 --json").run["project_id"], 2);
    assert!(rondo("audit").stdout.contains("admin  run.cancel") && rondo("completions bash").stdout.contains("cancel"));
}

#[test]
fn mistakes_are_named_with_their_remedy() {
    Project::new().rondo(&["ls"]).refused(&["no server is using", "rondo serve"]);
    let server = Server::new();
    server.project.write_loop(json!({"role": "writer"}));
    server.project.rondo(&["apply", ".rondo/task.md"]).refused(&["task.md:2: role: there is no role `writer`"]);
    server.project.rondo(&["show", "task"]).refused(&["there is no loop `task`"]);

    assert_eq!(server.project.rondo(&["roles", "save", "writer", "--command", "true"]).exit, 0);
    assert_eq!(server.project.rondo(&["apply", ".rondo/task.md"]).exit, 0);
    assert_eq!(server.project.rondo(&["users", "add", "reader"]).exit, 0);
    let key = server.project.rondo(&["keys", "add", "laptop", "--user", "reader", "--scopes", "read", "--json"]);
    let elsewhere = Project::new().env("RONDO_URL", &server.url).env("RONDO_KEY", key.text("key"));
    assert_eq!(elsewhere.rondo(&["show", "task", "--json"]).text("role"), "writer");
    elsewhere.rondo(&["stop", "task"]).refused(&["lacks the scope `write`"]);
}
