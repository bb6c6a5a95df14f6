//! Whatever an agent prints or plants, Rondo neither hangs, follows it nor runs it.

use std::fs;

use serde_json::json;

use crate::support::{FIXED, Project, patience};

#[test]
fn nothing_planted_in_git_is_run_or_believed() {
    // Each trap would run where the workspace is writable, and leave its mark in the patch.
    let plant = r#"
        printf '#!/bin/sh\necho ran >> /work/status.txt\n' > /tmp/trap; chmod +x /tmp/trap
        git init -q nested && (cd nested && echo x > x && git add x && git commit -qm x && echo y > x)
        echo fixed > status.txt; echo hidden > hidden.txt
        git update-index --assume-unchanged status.txt; echo hidden.txt >> .git/info/exclude
        for config in .git/config nested/.git/config ~/.gitconfig; do
            for key in core.fsmonitor filter.x.clean diff.external; do git config -f $config $key /tmp/trap; done
        done
        cp /tmp/trap .git/hooks/post-index-change; mkdir -p ~/.local/bin; cp /tmp/trap ~/.local/bin/git
        echo '* filter=x -diff' > .gitattributes"#;
    let ran = Project::new().run(json!({"command": plant, "checks": [FIXED]})).ended("verified", "checks_passed");
    assert_eq!(ran.changed(), [".gitattributes", "hidden.txt", "nested/x", "status.txt"]);
    assert!(ran.patch().ends_with("-broken\n+fixed\n"), "{}", ran.patch());
    assert_eq!(ran.run["notes"], json!([]));
}

#[test]
fn a_wrecked_workspace_still_yields_its_patch_and_is_removed() {
    let wreck = "echo fixed > status.txt; rm -rf .git pipe dir; mkfifo pipe .gitignore .gitattributes; ln -s /etc dir
                 mkdir shut; echo x > shut/x; chmod 0 shut/x shut
                 (cd ~; mkdir -p $(printf 'd/%.0s' {1..1500}); chmod 0 d); chmod 0 .";
    let files = [("status.txt", "broken\n"), ("pipe", "was a file\n"), ("dir/passwd", "was a folder\n")];
    for project in [
        Project::with_files(&files).with_patience(patience::FLOOD),
        Project::with_files(&files).with_patience(patience::FLOOD).unprivileged(),
    ] {
        let ran =
            project.run(json!({"command": wreck, "checks": [FIXED, "test -L dir"]})).ended("verified", "checks_passed");
        assert_eq!(ran.changed(), ["dir", "dir/passwd", "pipe", "shut/x", "status.txt"]);
        assert_eq!(fs::read_dir(project.path("data/runs")).unwrap().count(), 0);
    }
}

#[test]
fn what_no_patch_can_hold_is_named_and_kept() {
    let project = Project::with_files(&[(".gitmodules", "")]).with_patience(patience::FLOOD);
    project.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{},module", "1".repeat(40))]);
    project.git(&["commit", "-qm", "Add a submodule"]);
    let command = "truncate -s 2G huge; mkdir 'GIT~1'; touch 'GIT~1/a' module/b small";
    let ran = project.run(json!({"setup": "truncate -s 2G data", "command": command})).ended("unverified", "no_checks");
    assert!(
        ran.changed() == ["small"] && ran.notes().ends_with("work, for 30d: GIT~1/a, huge, module\n"),
        "{}",
        ran.stdout
    );
    assert_eq!(project.live_file("module/b").as_deref(), Some(""));

    let setup = "echo theirs > module/b";
    assert!(!project.run(json!({"setup": setup, "command": "cat module/b"})).notes().contains("a patch cannot hold"));
    assert!(project.run(json!({"setup": setup, "command": "echo mine > module/b"})).notes().ends_with(": module\n"));

    let deep = "name=$(printf d%.0s {1..200}); for _ in {1..22}; do mkdir $name; cd $name; done; touch work";
    let ran = project.run(json!({"command": deep}));
    assert!(ran.notes().ends_with("work, for 30d: paths of over 4,096 bytes\n"), "{}", ran.stdout);
    // Such work cannot be set apart from the rest, so everything around it stays too.
    assert!(project.path(&format!("data/runs/{}/agent/home", ran.text("id"))).exists());

    let sparse = project.run(json!({"command": "truncate -s 99M {1..500}"})).ended("failed", "too_large");
    assert!(sparse.text("detail").contains("the workspace is kept in"));
}

#[test]
fn only_plain_files_become_artifacts_and_none_passes_for_rondos_own() {
    let project = Project::new().with_patience(patience::FLOOD);
    let secret = project.write("home/secret", r#"{"summary": "SECRET"}"#);
    let command = format!(
        "cd $RONDO_OUT; ln -s '{0}' result.json; ln -s '{0}' link; ln -s '{0}/..' folder; mkfifo pipe; truncate -s 1G big
         mkdir .git; touch .git/config $'\\e[2J'; echo fake > changes.patch; echo real > report.md",
        secret.display()
    );
    let ran = project.run(json!({"command": command, "checks": "true"})).ended("verified", "checks_passed");

    let mut names: Vec<_> = fs::read_dir(&ran.out).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["agent-changes.patch", "report.md", "run.json", "transcript.log"]);
    assert!(!ran.stdout.contains("SECRET") && ran.run["notes"].as_array().unwrap().len() == 6, "{}", ran.stdout);
}

#[test]
fn out_replaces_an_earlier_runs_artifacts_and_nothing_else() {
    let project = Project::new();
    let run = |command: &str| {
        project.write_loop(json!({"command": command}));
        project.rondo(&["run", ".rondo/task.md", "--out", "."])
    };
    let first = run("touch new; cd $RONDO_OUT; echo 1 | tee status.txt report.md");
    assert!(
        first.stderr.contains("status.txt would overwrite something") && project.path("repo/changes.patch").exists()
    );
    run("echo 2 > $RONDO_OUT/report.md");

    let read = |name: &str| fs::read_to_string(project.path("repo").join(name)).ok();
    assert_eq!(
        [read("status.txt"), read("report.md"), read("changes.patch")],
        [Some("broken\n".into()), Some("2\n".into()), None]
    );
    project.write("repo/summary.md", "the user's own");
    run("echo Done.").refused(&["summary.md is in the way"]);
}

#[test]
fn what_an_agent_prints_or_names_stays_text() {
    let project = Project::new();
    let escape = r"$'\e]0;title\a\e[2J\r\xff'";
    project.write_loop(json!({"command": format!("echo a{escape}b; printf '\\0'; touch f{escape}"), "checks": format!("echo {escape}; false")}));
    let ran = project.rondo(&["run", ".rondo/task.md", "--out", "../out"]);
    let shown =
        format!("{}{}{}", ran.stdout, ran.stderr, fs::read_to_string(project.path("out/transcript.log")).unwrap());
    assert!(shown.contains("a\u{fffd}b") && !shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
}
