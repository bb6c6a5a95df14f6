//! Getting a loop right with no model: `rondo try`, `shell` and `checkout`, and the history of foreground runs.

use std::fs;

use serde_json::json;

use crate::support::{FIX, FIXED, Project, server::Server};

const LOOP: &str = ".rondo/task.md";

#[test]
fn trying_needs_no_agent_or_key_and_leaves_its_setup_for_the_first_run() {
    let project = Project::new();
    let limits = json!({"day": {"runs": 1}});
    let mut keys = json!({"agent": "claude", "environment": {"setup": "touch ~/made"}, "checks": "test -e ~/made", "limits": limits});
    project.write_loop(keys.clone());
    let tried = project.rondo(&["try", LOOP]);
    assert!(tried.exit == 0 && tried.stdout.contains("The loop works on HEAD"), "{}", tried.stderr);
    assert!(!project.path("data/agents").exists() && project.path("data/trials").read_dir().unwrap().count() == 0);

    keys.as_object_mut().unwrap().remove("agent");
    keys["command"] = FIX.into();
    assert!(
        project.run(keys).ended("verified", "checks_passed").file("transcript.log").contains("environment: cached")
    );
    for (only_if, exit, said) in [("false", 0, "would have nothing to do now"), ("no-such-program", 1, "127")] {
        project.write_loop(json!({"agent": "claude", "only_if": only_if, "checks": "true"}));
        let tried = project.rondo(&["try", LOOP]);
        assert!(tried.exit == exit && tried.stdout.contains(said), "{}", tried.stdout);
    }
    project.rondo(&["try", "missing.md"]).refused(&["cannot read missing.md"]);
}

#[test]
fn a_failure_on_the_base_comes_with_its_likely_cause_and_the_lines_to_add() {
    let project = Project::new();
    let connect = "node -e \"require('net').connect(5432, '127.0.0.1')\"";
    project.write_loop(
        json!({"agent": "claude", "checks": ["no-such-tool", connect, "curl -f http://files.example/a", "true"]}),
    );
    let tried = project.rondo(&["try", LOOP, "--json"]);
    let lines: Vec<_> =
        tried.run["advice"].as_array().unwrap().iter().map(|advice| advice["lines"].as_str().unwrap()).collect();
    let expected = [
        "environment:\n  tools: [conda:no-such-tool]",
        "environment:\n  services: [postgres]",
        "network: [registries, files.example:80]",
    ];
    assert_eq!((tried.exit, lines, &tried.run["checks"][3]["passed"]), (1, expected.into(), &json!(true)));

    let wrong_version = json!({"command": FIX, "setup": "echo 'go: go.mod requires go >= 1.25.0'; false"});
    assert!(
        project
            .run(wrong_version)
            .ended("failed", "setup_failed")
            .notes()
            .contains("add `environment: { tools: [go@1.25] }`")
    );
    let tried = project.rondo(&["try", LOOP]);
    assert!(tried.exit == 1 && tried.stdout.contains("  environment:\n    tools: [go@1.25]"), "{}", tried.stdout);
}

/// Starts the program on a terminal of 31 rows, and types each step once its cue has
/// appeared. Prints all that the terminal showed.
const AT_A_TERMINAL: &str = r#"
import fcntl, os, pty, struct, sys, termios
pid, terminal = pty.fork()
if pid == 0:
    fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 31, 99, 0, 0))
    os.execv(sys.argv[1], sys.argv[1:])
steps = [("rondo:/work", "stty size; tty; sh -c 'echo started $((1+1)); exec sleep 999'\n"), ("started 2", "\x03"),
         ("rondo:/work", "[ -t 1 ] && echo tty > /dev/tty; ulimit -f; exit 7\n")]
shown = new = ""
try:
    while chunk := os.read(terminal, 4096).decode():
        shown, new = shown + chunk, new + chunk
        if steps and steps[0][0] in new:
            os.write(terminal, steps.pop(0)[1].encode())
            new = ""
except OSError:
    pass
print(shown, "ended with", os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
"#;

#[test]
fn a_shell_has_a_real_terminal_and_the_loops_limits() {
    let project = Project::new();
    project.write_loop(json!({"agent": "claude", "limits": {"run": {"disk": "8MiB"}}}));
    let driver = project.write("terminal.py", AT_A_TERMINAL);
    let shown = project.launched_by(&format!("python3 '{}'", driver.display())).rondo(&["shell", LOOP]).stdout;
    for expected in ["31 99\r\n/dev/console\r\n", "tty\r\n8192\r\n", "ended with 7"] {
        assert!(shown.contains(expected), "{shown}");
    }
}

#[test]
fn a_shell_opens_where_setup_failed_and_on_a_runs_result() {
    let project = Project::new();
    project.write_loop(json!({"agent": "claude", "environment": {"setup": ["touch half", "false"]}}));
    let opened = project.rondo(&["shell", LOOP, "-c", "ls; echo $ANTHROPIC_BASE_URL; exit 3"]);
    assert_eq!((opened.exit, opened.stdout.as_str()), (3, "half\nstatus.txt\n\n"), "{}", opened.stderr);

    let ran = project
        .run(json!({"command": FIX, "setup": "touch ~/ready", "checks": "false", "limits": {"run": {"attempts": 1}}}));
    project.commit(&[("status.txt", "moved on\n")]);
    assert_eq!(project.rondo(&["shell", ran.text("id"), "-c", "cat status.txt ~/ready"]).stdout, "fixed\n");
    project.rondo(&["shell", "nothing"]).refused(&["there is no file nothing, and no such run"]);
}

#[test]
fn a_run_becomes_a_branch_whether_or_not_the_base_has_moved() {
    let project = Project::with_files(&[("list.txt", "1\n2\n3\n4\n5\n")]);
    project.run(json!({"command": "sed -i s/4/four/ list.txt"})).ended("unverified", "no_checks");
    let branch = |name: &str| {
        let made = project.rondo(&["checkout", "task", "--branch", name, "--json"]);
        (made.run["is_on_head"] == true, project.git(&["show", &format!("{name}:list.txt")]).replace('\n', " "))
    };
    assert_eq!(branch("same"), (true, "1 2 3 four 5 ".into()));
    project.commit(&[("list.txt", "1\ntwo\n3\n4\n5\n")]);
    assert_eq!(branch("moved"), (true, "1 two 3 four 5 ".into()));
    project.commit(&[("list.txt", "1\ntwo\n3\nIV\n5\n")]);
    project.write("repo/list.txt", "unsaved");
    assert_eq!(branch("conflict"), (false, "1 2 3 four 5 ".into()));

    project.rondo(&["checkout", "task", "--branch", "same"]).refused(&["already exists", "--branch"]);
    assert_eq!(fs::read_to_string(project.path("repo/list.txt")).unwrap(), "unsaved");
    assert_eq!(project.git(&["status", "-sb"]), "## main\n M list.txt\n");
}

#[test]
fn a_foreground_run_takes_inputs_and_a_payload_and_has_a_history() {
    let project = Project::new();
    project.write_loop(json!({
        "command": "grep -c 'It broke' $RONDO_PROMPT && echo \"saw $RONDO_INPUT_title, $RONDO_INPUT_size\" && touch made",
        "params": {"size": "required"},
        "triggers": {"on": "github:issues.opened", "inputs": {"title": "{{ event.issue.title }}"}},
    }));
    assert!(project.rondo(&["run", LOOP]).stderr.contains("--input NAME=VALUE"));
    let ran = project.rondo(&[
        "run",
        LOOP,
        "--json",
        "--input",
        "size=large",
        "--payload",
        r#"{"issue": {"title": "It broke"}}"#,
    ]);
    assert_eq!(ran.run["inputs"], json!({"size": "large", "title": "It broke"}), "{}", ran.stderr);

    assert!(project.rondo(&["runs", "task"]).stdout.contains(ran.text("id")));
    for name in ["task", ran.text("id")] {
        assert!(project.rondo(&["logs", name]).stdout.contains("saw It broke, large"));
    }
    assert_eq!(project.rondo(&["artifacts", "task", "summary.md"]).exit, 0);
    project.rondo(&["runs", "other"]).refused(&["no run or loop `other`", "no server is using"]);
}

#[test]
fn a_server_hides_no_foreground_run_and_its_own_become_branches_and_shells() {
    let project = Project::new();
    let in_foreground = project.run(json!({"command": "echo in the foreground"}));
    let repo = project.path("repo").display().to_string();
    let server = Server::start(project, &["--allow-repo", &repo]);
    assert!(server.project.rondo(&["runs", "task"]).stdout.contains(in_foreground.text("id")));
    assert!(server.project.rondo(&["logs", in_foreground.text("id")]).stdout.contains("in the foreground"));

    let served = server.run(json!({"command": FIX, "checks": FIXED, "repos": repo}));
    let id = served["id"].as_str().unwrap();
    let branch = server.rondo(&["checkout", id])["branch"].as_str().unwrap().to_owned();
    assert_eq!(server.project.git(&["show", &format!("{branch}:status.txt")]), "fixed\n");
    assert_eq!(server.project.rondo(&["shell", id, "-c", "cat status.txt"]).stdout, "fixed\n");
}
