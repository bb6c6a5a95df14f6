//! Checks run as CI would run them.

use serde_json::json;

use crate::support::{FIX, FIXED, Project, server::Server};

#[test]
fn checks_find_a_commit_of_the_result_a_clean_tree_and_the_true_branches() {
    let project = Project::with_files(&[("status.txt", "broken\n"), ("old.sh", "true\n"), ("requirements.txt", "")]);
    project.git(&["branch", "-m", "master"]);
    project.git(&["switch", "-qc", "topic/one"]);
    project.commit(&[("topic.txt", "")]);
    let lists = |range: &str, files: &str| format!("test \"$(git diff --name-only {range} | xargs)\" = '{files}'");
    // A changed list of dependencies takes another way to the workspace.
    for (more, files) in [
        ("true", "new.sh old.sh status.txt"),
        ("echo a > requirements.txt", "new.sh old.sh requirements.txt status.txt"),
    ] {
        let checks = [
            "git diff-index --quiet HEAD && test -z \"$(git status --porcelain)\" && git fsck".to_owned(),
            "git ls-files | grep -qx new.sh && test $(git branch --show-current) = topic/one".to_owned(),
            lists("origin/topic/one", files),
            lists("$RONDO_BASE HEAD", files),
            lists("origin/master...HEAD", &format!("{files} topic.txt")),
        ];
        let command = format!(
            "{FIX}; git mv old.sh new.sh; echo false > new.sh; {more}; {}",
            lists("master...HEAD", "topic.txt")
        );
        let ran = project.run(json!({"setup": "true", "command": command, "checks": checks}));
        assert_eq!(ran.ended("verified", "checks_passed").notes(), "");
    }
}

#[test]
fn what_a_check_rewrites_stages_or_commits_is_put_back_and_named() {
    let project = Project::with_files(&[("status.txt", "broken\n"), ("other.txt", "")]);
    let mending = "sed -i 's/ *$//' status.txt; rm other.txt; touch built; git commit -qam Mend";
    let unchanged = "test -e built -a -e other.txt && git diff --quiet HEAD && test $(git rev-list --count HEAD) = 2";
    let keys = json!({"command": "echo 'fixed ' > status.txt", "checks": [mending, unchanged, FIXED], "limits": {"run": {"attempts": 1}}});
    let ran = project.run(keys).ended("failed", "checks_failed");
    assert!(ran.text("detail").contains(FIXED) && ran.notes().ends_with(": other.txt, status.txt\n"), "{}", ran.stdout);
}

#[test]
fn the_files_of_a_run_with_no_repository_are_put_back_too() {
    let keys =
        json!({"command": "echo broken > status.txt", "checks": [FIX, FIXED], "limits": {"run": {"attempts": 1}}});
    let run = Server::start(Project::new(), &[]).run(keys);
    assert!(run["reason"] == "checks_failed" && run["notes"].to_string().contains("status.txt"), "{run}");
}

#[test]
fn a_failure_in_a_pipe_fails_a_check_and_a_lost_reader_does_not() {
    let passing = [
        "yes | head -1 && echo ok",
        "seq 99999 | grep -q 1",
        "! echo a | grep b",
        "test $(grep x /dev/null | wc -l) = 0",
        "false | tee /dev/null || true; echo a | cat",
        "false; mkdir -p /tmp/a && cd $_ && test $PWD = /tmp/a",
        "yes | head -1\nyes | head -1",
        "(false | cat) || true; false | cat || exit 0",
        "false | cat || true; echo $(pwd) | cat",
        "set +o pipefail; false | cat",
        "false | cat; test ${PIPESTATUS[0]} = 1",
        "n=$(grep x /dev/null | wc -l) || true; test $n = 0",
        "while read -r x; do false; done < <(grep x /dev/null | sort)",
        "[[ ab =~ a(b) ]] && test \"${BASH_REMATCH[1]}\" = b",
        "yes | head -1\n(true)\ntrue",
    ];
    let failing = [
        "false | tee log",
        "false | yes | head -1 && echo ok",
        "(cd / && false | cat); echo done",
        "lint() { false | cat; }; lint",
        "trap 'echo bye' EXIT; false | cat",
        "false | cat || true; false | cat",
        "! false | true",
        "! yes | head -1",
        "if yes | grep -q y; then exit 1; fi",
        "true | sh -c 'exit 141'",
        "yes | head -1\nfalse\ntrue",
        "true\nout=$(false | cat)",
        "{ false | cat; } 2>&1 | tee log",
        "x=$(pwd); (false | cat) | cat",
        "exec > >(tee log); false | cat",
        "out=$(false | tee log) && echo ok",
        "false | cat || { echo failed; exit 1; }",
        "yes | head -1\n(false; true)",
        "yes | head -1\n[[ a = b ]]\ntrue",
        "true\nyes | head -1 && false",
        "true\n! seq 99999 | grep -q 1",
        "true\nif yes | grep -q y; then exit 1; fi",
        "true\ntrue &&",
    ];
    let project = Project::new();
    project.run(json!({"command": FIX, "checks": passing})).ended("verified", "checks_passed");
    for check in failing {
        let ran = project
            .run(json!({"command": FIX, "checks": check, "evidence": false, "limits": {"run": {"attempts": 1}}}));
        assert_eq!(ran.text("reason"), "checks_failed", "{check}");
    }
}

#[test]
fn protect_adds_to_its_default_and_a_named_entry_can_be_lifted() {
    let command = "mkdir -p .github/workflows tests .rondo; touch .github/workflows/ci.yml tests/a.py .rondo/b.md";
    for (protect, refused) in [
        (json!(["tests/", "!*.md"]), ".github/workflows/ci.yml, .rondo/b.md, tests/a.py"),
        (json!(["!.github/workflows"]), ".rondo/b.md"),
    ] {
        let ran =
            Project::new().run(json!({"command": command, "protect": protect, "limits": {"run": {"attempts": 1}}}));
        assert!(ran.ended("failed", "protected_path").text("detail").ends_with(&format!("files: {refused}")));
    }
}

#[test]
fn a_failed_setup_shows_a_cause_that_lies_far_from_its_end() {
    let setup = ["echo \"npm warn EBADENGINE required: { node: '>=22.13' }\"", "echo 'TypeError: x'; seq 9000; false"];
    let ran = Project::new().run(json!({"setup": setup, "command": "true"})).ended("failed", "setup_failed");
    let detail = ran.text("detail");
    assert!(detail.contains("'>=22.13' }\nTypeError: x\n…") && detail.ends_with("\n9000"), "{detail}");
}
