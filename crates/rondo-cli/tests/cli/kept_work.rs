//! Whatever the agent left anywhere in git is in the patch or in a named artifact, and any checkout that git can use works.

use std::fs;

use serde_json::json;

use crate::support::{FIX, FIXED, Project, Ran};

fn leftovers(ran: &Ran) -> Vec<&str> {
    let names = ran.run["artifacts"].as_array().unwrap().iter().map(|artifact| artifact["name"].as_str().unwrap());
    names.filter(|name| name.starts_with("left-in-git/")).collect()
}

#[test]
fn work_that_is_only_in_git_is_kept_as_a_patch_that_applies() {
    let project = Project::with_files(&[("status.txt", "broken\n"), (".gitignore", "ignored/\n*.log\n.rondo\n")]);
    let work = format!("{FIX}; echo new > new.txt");
    let commit = "git add -A; git commit -qm Work";
    for (label, command) in [
        ("worktree-fix", format!("git worktree add -q ignored/fix; cd ignored/fix; {work}; {commit}")),
        ("worktree-f", format!("git worktree add -qb fix '.claude/f[1]'; cd .claude/f*; {work}")),
        ("worktree-away", format!("git worktree add -q --detach /tmp/away; cd /tmp/away; {work}")),
        ("stash", format!("{work}; git stash -qu")),
        ("fix", format!("git switch -qc fix; {work}; git commit -qam Half; {commit}; git switch -q main")),
        ("tag-done", format!("{work}; {commit}; git tag -am Done done; git reset -q --hard HEAD~")),
        ("abandoned-commit", format!("git switch -q --detach; {work}; {commit}; git switch -q main")),
        (
            "unnamed-commit",
            format!("git worktree add -q --detach /tmp/a; cd /tmp/a; {work}; {commit}; cd /work; rm -r /tmp/a"),
        ),
        (
            "autostash",
            format!(
                "git commit -q --allow-empty -m Empty; {work}; git add -A; git rebase -q --autostash -x false HEAD~; true"
            ),
        ),
        ("last-commit", format!("{work}; {commit}; git checkout -q HEAD~ .; rm new.txt")),
        ("staged", format!("{work}; git add -A; echo broken > status.txt; rm new.txt")),
    ] {
        let ran = project.run(json!({"command": command, "checks": "true"})).ended("nothing_to_do", "no_change");
        let [name] = leftovers(&ran)[..] else { panic!("{label}: {}", ran.stdout) };
        assert!(ran.text("detail").contains("left-in-git/"), "{}", ran.stdout);
        assert!(name.contains(label) && ran.notes().contains(name) && ran.changed().is_empty(), "{}", ran.stdout);
        project.git(&["apply", "--check", ran.out.join(name).to_str().unwrap()]);
        assert!(
            ran.file(name).contains("+fixed\n") && ran.file(name).contains("+new\n"),
            "{label}: {}",
            ran.file(name)
        );
    }
    let removed = format!("git worktree add -q --detach /tmp/a; cd /tmp/a; {work}; git commit -qam Work; cd /work");
    let removed =
        project.run(json!({"command": format!("{removed}; git worktree remove -f /tmp/a; echo > status.txt")}));
    assert!(removed.file(leftovers(&removed)[0]).contains("+fixed"));
    let undone = project.run(json!({"command": format!("{work}; git stash -qu; git stash drop -q")}));
    assert_eq!((leftovers(&undone), undone.notes()), (vec!["left-in-git/1-dropped-stash.patch"], String::new()));
    let forced =
        project.run(json!({"command": format!("{FIX}; echo kept > a.log; git add -f a.log; git commit -qam Log")}));
    assert!(forced.changed() == ["status.txt"] && forced.file(leftovers(&forced)[0]).contains("+kept"));
}

#[test]
fn work_that_the_patch_took_up_is_not_kept_twice() {
    let project = Project::new();
    project.git(&["tag", "v1"]);
    project.commit(&[("later.txt", "")]);
    for command in [
        format!("echo draft > status.txt; git commit -qam Draft; git commit -q --amend -m Better; git add -A; {FIX}"),
        format!("git switch -qc fix; {FIX}; git commit -qam Fix; git switch -q main; git merge -q --squash fix"),
        format!("{FIX}; git stash -q; git checkout -q v1; git switch -q main; git stash apply -q"),
        format!("{FIX}; git stash -q; git stash pop -q; git commit -qam Fix; git notes add -m Seen; git repack -qa"),
        format!("{FIX}; touch junk; git add -A; git commit -qm Fix; git rm -q junk; git commit -q --amend -m Fix"),
        format!("git worktree add -q /tmp/old v1; git branch old v1; {FIX}"),
    ] {
        let ran = project.run(json!({"command": command, "checks": FIXED})).ended("verified", "checks_passed");
        assert_eq!((ran.changed(), ran.notes()), (vec!["status.txt"], String::new()), "{command}");
    }
}

#[test]
fn a_secret_in_work_that_was_left_in_git_is_masked() {
    let project = Project::new().env("TOKEN", "made-up-secret-51f0aa");
    let ran = project.run(json!({"secrets": ["TOKEN"], "command": r"printf '\0%s\n' $TOKEN > blob; git stash -qu"}));
    let patch = ran.file(leftovers(&ran)[0]);
    assert!(patch.contains("TOKEN") && !patch.contains("51f0aa"), "{patch}");
}

#[test]
fn every_kind_of_checkout_that_git_can_use_works() {
    let project = Project::with_files(&[("status.txt", "broken\n"), ("docs/a.md", "a\n")]);
    let tree = project.git(&["rev-parse", "HEAD^{tree}"]);
    let who = "Test <test@example.com> 1313584730 +051800";
    let malformed = project.write("commit", format!("tree {tree}author {who}\ncommitter {who}\n\nOld\n"));
    let commit = project.git(&["hash-object", "-w", "-t", "commit", "--literally", malformed.to_str().unwrap()]);
    project.git(&["reset", "-q", "--hard", commit.trim()]);
    project.commit(&[("docs/a.md", "b\n")]);
    let origin = format!("file://{}", project.path("repo").display());
    let ways: [(&str, &[&str]); 4] = [
        ("linked", &["worktree", "add", "-q", "--detach", "../linked"]),
        ("borrowing", &["clone", "-q", "--shared", ".", "../borrowing"]),
        ("sparse", &["clone", "-q", "--sparse", &origin, "../sparse"]),
        ("sparse and partial", &["clone", "-q", "--sparse", "--filter=blob:none", &origin, "../sparse and partial"]),
    ];
    project.git(&["config", "uploadpack.allowFilter", "true"]);
    ways.iter().for_each(|(_, arguments)| drop(project.git(arguments)));
    fs::write(project.path("home/.gitconfig"), "[transfer]\nfsckObjects = true\n").unwrap();
    for (folder, _) in ways {
        let file =
            project.write(&format!("{folder}/task.md"), format!("---\ncommand: {FIX}\nchecks: grep b docs/a.md\n---"));
        project.rondo(&["run", file.to_str().unwrap(), "--json"]).ended("verified", "checks_passed");
    }
}

#[test]
fn a_branch_of_a_partial_clone_has_its_target_even_if_their_names_collide() {
    let project = Project::new();
    project.commit(&[("later.txt", "a\n")]);
    project.git(&["config", "uploadpack.allowFilter", "true"]);
    project.git(&[
        "clone",
        "-q",
        "--filter=blob:none",
        &format!("file://{}", project.path("repo").display()),
        "../clone",
    ]);
    let check = "test \"$(git diff --name-only origin/main...HEAD | xargs)\" = 'status.txt task.md'";
    let file = project.write("clone/task.md", format!("---\ncommand: {FIX}\nchecks: {check}\n---"));
    for arguments in [&["branch", "-m", "main/fix"][..], &["add", "task.md"], &["commit", "-qm", "Add a loop"]] {
        project.git(&[&["-C", "../clone"], arguments].concat());
    }
    project.rondo(&["run", file.to_str().unwrap(), "--json"]).ended("verified", "checks_passed");
}
