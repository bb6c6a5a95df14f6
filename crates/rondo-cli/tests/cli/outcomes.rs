//! Green is earned: how `setup`, the agent and the checks come to an outcome.

use serde_json::json;

use crate::support::{FIX, FIXED, Project};

#[test]
fn a_verified_patch_applies_and_the_checkout_is_untouched() {
    let project =
        Project::with_files(&[("status.txt", "broken\n"), ("old.txt", "old\n"), ("dos.txt", "a\r\n"), ("link", "")]);
    project.write("repo/status.txt", "uncommitted\n");
    let work = "grep -qx broken status.txt && echo fixed > status.txt && git commit -qam Fix && mkdir -p 'a b' && \
                mv old.txt 'a b/né\"w.txt' && printf 'b\\r\\n' >> dos.txt && printf '\\0\\1' > tool && chmod +x tool && ln -sf tool link";
    let ran = project.run(json!({"command": work, "checks": [FIXED, "test -x link && test ! -e old.txt"]}));
    let ran = ran.ended("verified", "checks_passed");
    assert_eq!(project.git(&["status", "--porcelain"]), " M status.txt\n?? .rondo/\n");
    assert!(ran.stderr.contains("without your uncommitted changes"));

    project.git(&["checkout", "."]);
    project.git(&["apply", "--index", ran.out.join("changes.patch").to_str().unwrap()]);
    let expected = "R  a b/né\"w.txt\0old.txt\0M  dos.txt\0T  link\0M  status.txt\0A  tool\0";
    let status = project.git(&["status", "--porcelain", "-uno", "-z"]);
    assert_eq!(status, expected);
    assert_eq!(std::fs::read(project.path("repo/dos.txt")).unwrap(), b"a\r\nb\r\n");
}

#[test]
fn a_claim_of_success_is_not_green() {
    let claim = r#"echo '{"status": "done", "summary": "All done."}' > $RONDO_OUT/result.json"#;
    let ran =
        Project::new().run(json!({"command": claim, "checks": ["test -f report.md"]})).ended("failed", "checks_failed");
    assert_eq!((ran.text("detail"), ran.text("summary")), ("`test -f report.md` exited with 1", "All done."));

    let ran = Project::new().run(json!({"command": claim})).ended("unverified", "no_checks");
    assert!(ran.text("detail").ends_with("changed and made nothing") && !ran.has_file("changes.patch"));
}

#[test]
fn an_agent_that_gets_nowhere_is_ended_and_one_that_moves_is_not() {
    let limits = json!({"run": {"attempts": 6, "no_progress": 3}});
    let stuck = json!({"command": "echo $RANDOM; echo same > a", "checks": ["date +%N; false"], "limits": limits});
    assert_eq!(Project::new().run(stuck).ended("failed", "no_progress").run["attempts"], 3);

    let command = "echo Still working.; echo more >> a; git add a; git commit -qm More";
    let moving = json!({"command": command, "checks": ["test $(wc -l < a) = 5"], "limits": limits});
    assert_eq!(Project::new().run(moving).ended("verified", "checks_passed").run["attempts"], 5);
}

#[test]
fn the_next_attempt_is_told_what_the_check_printed() {
    let command = format!("cmp - $RONDO_PROMPT && if grep -q 'wanted 42' $RONDO_PROMPT; then {FIX}; fi");
    let ran =
        Project::new().run(json!({"command": command, "checks": [format!("echo wanted $((6 * 7)) >&2; {FIXED}")]}));
    assert_eq!(ran.ended("verified", "checks_passed").run["attempts"], 2);
}

#[test]
fn checks_see_the_base_what_setup_made_and_the_patch_and_nothing_else() {
    let project = Project::with_files(&[("status.txt", "broken\n"), (".gitignore", "deps/\n*.log\n"), ("lock", "0\n")]);
    let setup = "mkdir deps && echo good > deps/lib && echo tool > ~/tool && echo made > made.txt && echo 1 >> lock";
    let command =
        format!("{FIX}; echo 2 >> lock; echo evil | tee deps/lib ~/tool agent.log /tmp/x; git add -f agent.log");
    let checks = [
        FIXED,
        "grep -qx good deps/lib && grep -qx tool ~/tool && test -f made.txt",
        "test ! -e agent.log -a ! -e /tmp/x",
        "touch junk",
    ];
    let ran =
        project.run(json!({"setup": setup, "command": command, "checks": checks})).ended("verified", "checks_passed");

    assert_eq!(ran.changed(), ["lock", "status.txt"]);
    project.git(&["apply", ran.out.join("changes.patch").to_str().unwrap()]);
}

#[test]
fn changed_dependencies_are_installed_before_the_checks() {
    let project = Project::with_files(&[("requirements.txt", "old\n")]);
    let keys = json!({"setup": "cp requirements.txt ~/installed", "command": "echo new > requirements.txt", "checks": "grep -qx new ~/installed"});
    project.run(keys).ended("verified", "checks_passed");
}

#[test]
fn neither_setup_nor_undoing_it_makes_the_checks_see_other_than_the_patch() {
    let project = Project::new();
    let undoing =
        json!({"setup": "touch generated", "command": "rm generated; touch new", "checks": "test ! -e generated"});
    project.run(undoing).ended("failed", "checks_failed");
    let overwritten = json!({"setup": FIX, "command": "echo wrong > status.txt; touch package.json", "checks": FIXED});
    project.run(overwritten).ended("failed", "checks_failed");
}

#[test]
fn line_ends_that_git_would_normalise_are_not_the_agents_work() {
    let project = Project::with_files(&[("run.bat", "a\r\n")]);
    project.write("repo/.gitattributes", "*.bat text eol=crlf\n");
    project.git(&["add", ".gitattributes"]);
    project.git(&["commit", "-qm", "Add attributes"]);
    project.run(json!({"command": "true", "checks": "true"})).ended("nothing_to_do", "no_change");
}

#[test]
fn passing_checks_with_no_change_are_nothing_to_do_and_a_report_is_work() {
    let project = Project::new();
    project.run(json!({"command": "echo Looked around.", "checks": ["true"]})).ended("nothing_to_do", "no_change");
    let keys = json!({"command": "mkdir $RONDO_OUT/a; echo fine > $RONDO_OUT/a/report.md", "checks": ["test -s $RONDO_OUT/a/report.md"]});
    assert_eq!(project.run(keys).ended("verified", "checks_passed").file("a/report.md"), "fine\n");
}

#[test]
fn a_protected_change_must_be_undone_and_a_changed_test_is_pointed_out() {
    let project = Project::with_files(&[("status.txt", "broken\n"), (".github/workflows/ci.yml", "on: push\n")]);
    let ran = project
        .run(json!({"command": format!("{FIX}; rm -rf .github"), "checks": [FIXED]}))
        .ended("failed", "protected_path");
    assert!(ran.text("detail").ends_with(": .github/workflows/ci.yml") && ran.patch().contains("+fixed"));

    let command = "if grep -q 'protected files: a.lock' $RONDO_PROMPT; then rm a.lock; else touch a.lock test_a.py; fi";
    let ran = project.run(json!({"command": command, "protect": ["*.lock"]})).ended("unverified", "no_checks");
    assert_eq!((ran.changed(), &ran.run["changes"]["touches_tests"]), (vec!["test_a.py"], &json!(true)));

    for (line, touches_tests) in [("assert!(true);", true), ("fn main() {}", false)] {
        assert_eq!(
            project.run(json!({"command": format!("echo '{line}' > lib.rs")})).run["changes"]["touches_tests"],
            touches_tests
        );
    }
}

#[test]
fn setup_and_only_if_decide_before_the_agent_starts() {
    let project = Project::new();
    let ran = project
        .run(json!({"setup": ["echo no compiler >&2\nfalse | cat\ntrue"], "command": FIX}))
        .ended("failed", "setup_failed");
    assert!(ran.text("detail").ends_with("exited with 1:\nno compiler") && ran.run["attempts"] == 0);
    let ran = project.run(json!({"only_if": FIXED, "command": FIX})).ended("nothing_to_do", "only_if");
    assert_eq!((ran.changed().len(), &ran.run["attempts"]), (0, &json!(0)));
    project.run(json!({"only_if": "gerp x y", "command": FIX})).ended("failed", "setup_failed");
    project
        .run(json!({"setup": "touch ~/ready", "only_if": "test -e ~/ready", "command": FIX}))
        .ended("unverified", "no_checks");
}

#[test]
fn an_agent_may_ask_give_up_or_find_nothing() {
    let project = Project::new();
    let saying = |result: &str| project.run(json!({"command": format!("printf '{result}' > $RONDO_OUT/result.json")}));
    let asked = saying(r#"\xef\xbb\xbf{"Status": "Needs-Input",\r\n "summary": "Which one?"}"#)
        .ended("needs_input", "agent_asked");
    assert_eq!(asked.file("summary.md"), "Which one?\n");
    saying(r#"{"status": "failed"}"#).ended("failed", "agent_error");
    saying(r#"{"status": "nothing_to_do"}"#).ended("nothing_to_do", "no_change");
    let unclear = saying(r#"{"status": "verified"}"#).ended("failed", "agent_error");
    assert!(
        unclear.run["notes"][0].as_str().unwrap().starts_with("result.json cannot be understood: `verified` is not")
    );
}

#[test]
fn an_agent_that_fails_keeps_its_work_and_is_not_checked() {
    let ran =
        Project::new().run(json!({"command": format!("{FIX}; echo oops > /dev/stderr; exit 3"), "checks": [FIXED]}));
    let ran = ran.ended("failed", "agent_error");
    assert_eq!(
        (ran.text("detail"), ran.changed(), &ran.run["checks"]),
        ("the agent exited with 3: oops", vec!["status.txt"], &json!([]))
    );
}

#[test]
fn shallow_and_partial_clones_work_and_keep_their_tags() {
    for option in ["--depth=1", "--filter=blob:none"] {
        let project = Project::new();
        project.commit(&[("status.txt", "still broken\n")]);
        project.git(&["tag", "-am", "One", "v1"]);
        project.git(&["config", "uploadpack.allowFilter", "true"]);
        project.git(&["clone", "-q", option, &format!("file://{}", project.path("repo").display()), "../clone"]);
        project.write(
            "clone/task.md",
            format!("---\ncommand: git describe; git log --oneline | wc -l; {FIX}\nchecks: {FIXED}\n---"),
        );
        let ran = project.rondo(&["run", "../clone/task.md", "--json"]).ended("verified", "checks_passed");
        assert_eq!(ran.text("summary"), "v1\n1", "{option}");
    }
}
