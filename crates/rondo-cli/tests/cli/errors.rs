//! The common mistakes. Each is answered with its cause, and with a next step.

use std::net::TcpListener;

use serde_json::json;

use crate::support::{Project, server::Server};

const LOOP: &str = ".rondo/task.md";
const UNKNOWN_ID: &str = "01890a5d-ac96-774b-bcce-b302099a8057";

/// A command line, words of its cause, and words of its next step.
type Mistake<'a> = (&'a str, &'a str, &'a str);

/// Asserts that each line exits with 2, and prints its cause before `fix:` and its next step after it.
#[track_caller]
fn assert_explained(project: &Project, mistakes: &[Mistake<'_>]) {
    for &(line, cause, step) in mistakes {
        let ran = project.rondo(&line.split(' ').collect::<Vec<_>>());
        let (before, after) = ran.stderr.split_once("fix: ").unwrap_or_default();
        assert!(ran.exit == 2 && before.contains(cause) && after.contains(step), "rondo {line}: {}", ran.stderr);
    }
}

fn client_of(url: &str, key: &str) -> Project {
    Project::new().env("RONDO_URL", url).env("RONDO_KEY", key)
}

#[test]
fn a_mistake_that_needs_no_server_is_explained() {
    let project = Project::new();
    project.write_loop(json!({"agent": "claude"}));
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let serve = format!("serve --listen {}", taken.local_addr().unwrap());
    #[rustfmt::skip]
    let mistakes = [
        ("ls", "no server is using", "rondo serve"),
        ("check missing.md", "cannot read missing.md", "rondo init"),
        ("check .rondo", "Is a directory", "a loop file's path"),
        ("run task", "cannot read task", LOOP),
        ("import missing.json", "cannot read missing.json", "check the path"),
        ("restore missing.tgz", "cannot read missing.tgz", "rondo backup"),
        ("run .rondo/task.md --data status.txt", "Not a directory", "--data"),
        ("run .rondo/task.md", "ANTHROPIC_API_KEY holds no key", "export ANTHROPIC_API_KEY"),
        (serve.as_str(), "Address already in use", "--listen"),
    ];
    assert_explained(&project, &mistakes);
}

#[test]
fn a_wrong_address_or_key_is_explained() {
    let mut server = Server::new();
    let refused = "the server refuses the key";
    let with_path = format!("{}/v1", server.url);
    #[rustfmt::skip]
    let mistakes = [
        (Project::new().env("RONDO_URL", &server.url), ("ls", "RONDO_KEY is not", "rondo keys add")),
        (client_of("localhost:7447", "made-up"), ("ls", "RONDO_URL is not a web address", "http://")),
        (client_of(&with_path, &server.key), ("ls", "no such route", "RONDO_URL")),
        (client_of(&server.url, "made-up"), ("ls", refused, "rondo keys add")),
        (client_of(&server.url, "made-up"), ("mcp", refused, "rondo keys add")),
    ];
    for (project, mistake) in mistakes {
        assert_explained(&project, &[mistake]);
    }

    let client = client_of(&server.url, &server.key);
    server.kill();
    assert_explained(&client, &[("ls", "cannot reach the server at http://127.0.0.1:", "rondo serve")]);
}

#[test]
fn what_a_server_refuses_is_explained() {
    let server = Server::new();
    let project = &server.project;
    project.write_loop(json!({"command": "true"}));
    server.rondo(&["apply", LOOP]);
    project.write("repo/untyped.yaml", "token: made-up\n");
    let logs = format!("logs {UNKNOWN_ID}");
    #[rustfmt::skip]
    let mistakes = [
        ("fire tsak", "there is no loop `tsak`", "rondo ls"),
        ("fire .rondo/task.md", "there is no loop", "not its file"),
        ("logs task", "has no run yet", "`rondo fire task`"),
        (logs.as_str(), "there is no run or loop", "rondo runs LOOP"),
        ("secrets rm NONE", "there is no such secret", "`rondo secrets ls`"),
        ("connections test none", "there is no such connection", "`rondo connections ls`"),
        ("contexts show none", "there is no such", "`rondo contexts ls`"),
        ("connections save forge .rondo", "cannot read .rondo", "path of a file"),
        ("connections save forge untyped.yaml", "type: it is missing", "`type: github`"),
        ("skills upload missing", "cannot read missing", "SKILL.md"),
        ("events send failed", "is not the name of an event", "custom:"),
    ];
    assert_explained(project, &mistakes);

    let run = server.rondo(&["fire", "task"])["run_id"].take();
    server.until_status(&format!("/v1/runs/{}", run.as_str().unwrap()), "finished");
    server.rondo(&["stop", "task"]);
    #[rustfmt::skip]
    let mistakes = [
        ("artifacts task none", "there is no such artifact", "rondo artifacts RUN"),
        ("approve task", "is not waiting for approval", "rondo runs LOOP"),
        ("deliver task", "the run has no patch", "rondo logs RUN"),
        ("redeliver task", "no delivery that failed", "rondo deliver RUN"),
        ("pause task", "a loop that is stopped", "rondo resume LOOP"),
    ];
    assert_explained(project, &mistakes);

    let reader = client_of(&server.url, &server.key_for(None, json!(["read"])));
    assert_explained(&reader, &[("fire task", "lacks the scope `fire`", "--scopes read,fire")]);
    let member = client_of(&server.url, &server.key_for(Some("member"), json!(["read", "write"])));
    member.write_loop(json!({"command": "false", "repos": []}));
    #[rustfmt::skip]
    let mistakes = [
        ("users add other", "lacks the scope `admin`", "ask an admin"),
        ("archive task", "only its creator or an admin", "ask such a person"),
        ("apply .rondo/task.md", "only its owner", "--take-ownership"),
    ];
    assert_explained(&member, &mistakes);

    let outsider = client_of(&server.url, &server.key);
    outsider.write_loop(json!({"name": "other", "command": "true"}));
    assert_explained(&outsider, &[("apply .rondo/task.md", "needs `--allow-repo ", "--allow-repo")]);
}

#[test]
fn a_patch_that_cannot_be_offered_and_a_loop_that_is_gone_are_explained() {
    let server = Server::new();
    let once = json!({"run": {"attempts": 1}});
    server.run(json!({"name": "failing", "command": "touch made", "checks": "false", "limits": once}));
    server.run(json!({"name": "crashing", "command": "touch made; exit 1"}));
    server.run(json!({"name": "meddling", "command": "touch tessl.json", "limits": once}));
    server.fire(&server.create(json!({"name": "slow", "command": "sleep 600"})));
    let archived = server.create(json!({"name": "old", "command": "true"}));
    server.rondo(&["archive", "old"]);
    let resume = format!("resume {}", archived.rsplit('/').next().unwrap());
    #[rustfmt::skip]
    let mistakes = [
        ("deliver failing", "the checks have not passed", "rondo reply RUN TEXT"),
        ("deliver crashing", "did not finish its patch", "rondo reply RUN TEXT"),
        ("deliver meddling", "changes protected files", "rondo reply RUN TEXT"),
        ("deliver slow", "has not finished", "rondo logs RUN --follow"),
        (resume.as_str(), "a loop that is archived", "rondo apply FILE"),
    ];
    assert_explained(&server.project, &mistakes);
}

#[test]
fn a_refused_fire_names_the_command_that_lets_the_next_one_run() {
    let server = Server::new();
    server.create(json!({"name": "task", "command": "true"}));
    server.rondo(&["pause", "task"]);
    for (command, exit) in [("fire", 1), ("why", 0)] {
        let ran = server.project.rondo(&[command, "task"]);
        assert!(ran.exit == exit && ran.stderr.contains("`rondo resume task` makes"), "{command}: {}", ran.stderr);
    }
    server.rondo(&["resume", "task"]);
    assert!(server.rondo(&["fire", "task"])["run_id"].is_string());
}

#[test]
fn a_failed_run_ends_with_its_next_step() {
    let project = Project::new();
    project.write_loop(json!({"command": "exit 3"}));
    let step = "read the end of the transcript";
    assert!(project.rondo(&["run", LOOP]).stdout.contains(&format!("fix: {step}")));
    assert!(project.rondo(&["runs", "task"]).stderr.contains(step));
}

#[test]
fn a_server_with_no_model_key_fails_before_the_setup_and_says_what_a_saved_key_replaces() {
    let server = Server::start(Project::new().with_agent_cache(), &[]);
    let run = server.run(json!({"agent": "claude", "instructions": "Do it.", "setup": "echo the setup ran"}));
    let detail = run["detail"].as_str().unwrap();
    assert!(run["reason"] == "setup_failed" && detail.contains("where the server or worker starts"), "{run}");
    assert!(detail.contains("a saved key ignores the server's base URL"), "{detail}");
    assert!(!server.transcript(&run).contains("the setup ran"));

    let idle = server.run(json!({"agent": "claude", "instructions": "Do it.", "only_if": "false"}));
    assert_eq!(idle["outcome"], "nothing_to_do", "{idle}");

    let saved = server.project.shell("echo made-up-key | rondo secrets set ANTHROPIC_API_KEY", &[]).wait();
    assert!(saved.exit == 0 && saved.stderr.contains("save ANTHROPIC_BASE_URL too"), "{}", saved.stderr);
}

#[test]
fn a_followed_log_says_that_its_run_waits_for_approval_and_how_to_give_it() {
    let server = Server::new();
    let stages = json!([{"name": "work"}, {"name": "agree", "approve": true}, {"name": "more"}]);
    let run = server.fire(&server.create(json!({"name": "staged", "command": "touch made", "stages": stages})));
    let follower = server.project.shell("exec rondo logs --follow staged", &[]);
    follower.until_it_says(&format!("rondo approve {} --show", run.rsplit('/').next().unwrap()));

    server.rondo(&["approve", "staged"]);
    assert!(follower.wait().stdout.contains("== unverified"));
}
