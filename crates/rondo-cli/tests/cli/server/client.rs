//! The commands that work through the server, with no set-up on its own machine.

use serde_json::json;

use crate::support::{Project, forge::TestForge, gitlab::GitLab, pick, server::Server};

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
    let second = elsewhere.rondo(&["apply", ".rondo/task.md", "--json"]);
    assert!(second.exit == 0 && second.stderr.contains("`other/task`"), "{}", second.stderr);
    assert_ne!(second.run["id"], applied.run["id"]);
    assert_eq!(elsewhere.rondo(&["apply", ".rondo/task.md", "--json"]).run["id"], second.run["id"]);
    assert_eq!(server.rondo(&["show", "app/task"])["id"], applied.run["id"]);
    elsewhere.rondo(&["show", "task"]).refused(&["`app/task`", "`other/task`"]);
}

#[test]
fn one_file_updates_one_loop_between_its_folder_and_its_ssh_origin() {
    let server = Server::new();
    let project = &server.project;
    let apply = |deliver: &str| {
        project.write_loop(json!({"command": "true", "deliver": deliver}));
        project.rondo(&["apply", ".rondo/task.md", "--json"])
    };
    project.git(&["remote", "add", "origin", "git@127.0.0.1:acme/platform/app.git"]);
    let on_folder = apply("patch").run;
    apply("pull_request").refused(&["Rondo guessed https://127.0.0.1/acme/platform/app.git", "no connection serves"]);
    project
        .rondo(&["run", ".rondo/task.md", "--deliver"])
        .refused(&["Rondo guessed https://127.0.0.1/acme/platform/app.git"]);

    let gitlab = GitLab::start();
    server.ok("PUT /v1/connections/forge", gitlab.connection());
    let on_origin = apply("pull_request").run;
    assert_eq!(pick(&on_origin, "id repos"), json!([on_folder["id"], [format!("{}.git", gitlab.url())]]));
    assert_eq!(pick(&apply("patch").run, "id repos"), pick(&on_folder, "id repos"));
}

#[test]
fn a_worktree_or_a_moved_checkout_updates_the_same_loop() {
    let server = Server::start(Project::new(), &["--allow-repo", ".."]);
    let project = &server.project;
    project.commit(&[(".rondo/task.md", "---\ncommand: 'true'\n---\n")]);
    let apply = |folder: &str| {
        let file = project.path(folder).join(".rondo/task.md");
        server.rondo(&["apply", file.to_str().unwrap()])["id"].take()
    };
    let first = apply("repo");
    project.git(&["worktree", "add", "-q", "../tree"]);
    assert_eq!(apply("tree"), first);
    project.git(&["worktree", "move", "../tree", "../moved"]);
    assert_eq!(apply("moved"), first);
}

#[test]
fn a_folder_is_synced_once_however_it_is_spelt() {
    let server = Server::new();
    let project = &server.project;
    project.commit(&[(".rondo/task.md", "---\ncommand: 'true'\n---\n")]);
    std::os::unix::fs::symlink(project.path("repo"), project.path("link")).unwrap();
    for spelling in ["../link", ".", "../repo"] {
        server.rondo(&["sync", spelling]);
    }
    assert_eq!(["repos", "ls"].map(|command| server.rondo(&[command]).as_array().unwrap().len()), [1, 1]);
}

#[test]
fn a_command_acts_in_the_project_that_is_named_or_refuses() {
    let server = Server::new();
    let project = &server.project;
    server.rondo(&["projects", "add"]);
    project.write_loop(json!({"command": "true"}));
    let id = server.rondo(&["apply", ".rondo/task.md", "--project", "2"])["id"].take();
    assert_eq!(server.rondo(&["ls"]), json!([]));
    assert_eq!(pick(&server.rondo(&["audit"]), "0.actor 0.action 0.subject"), json!(["admin", "loop.create", id]));

    let with_key =
        |key: &str| Project::new().env("RONDO_URL", &server.url).env("RONDO_KEY", key).env("RONDO_PROJECT", "2");
    let admin = with_key(&server.key);
    assert_eq!(admin.rondo(&["ls", "--json"]).run[0]["id"], id);
    assert_eq!(admin.rondo(&["schema"]).exit, 0);
    admin.rondo(&["open"]).refused(&["only its key's own project"]);
    admin.rondo(&["run", ".rondo/task.md"]).refused(&["cannot act in 2"]);
    admin.rondo(&["audit", "--project", "2"]).refused(&["leave out --project"]);

    let member = with_key(&server.key_for(None, json!(["read", "write"])));
    for command in ["ls", "mcp"] {
        member.rondo(&[command]).refused(&["the key opens only the project 1"]);
    }
    assert_eq!(member.rondo(&["ls", "--project", "1"]).exit, 0);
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

#[test]
fn a_loop_file_comes_back_as_it_was_written() {
    let server = Server::new();
    let written = "---\n# Ask before raising the budget\nlimits:\n  day: {usd: 11}  # agreed in May\nname: kept\n\
                   repos: []\ncommand: \"true\"\n# checks: ./slow-suite.sh\n---\nDo   the task.\n";
    let file = server.project.write("kept.md", written);
    let id = server.rondo(&["apply", file.to_str().unwrap()])["id"].take();
    let exported = || server.project.rondo(&["export", "kept"]).stdout;
    assert_eq!(exported(), written);
    server.ok(&format!("PATCH /v1/loops/{}", id.as_str().unwrap()), json!({"limits": {"day": {"usd": 12}}}));
    assert_eq!(exported(), written.replace("11", "12"));
}
