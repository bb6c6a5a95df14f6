//! Files in Git LFS, with the real git-lfs in the user's checkout and a real Gitea as the server.

use std::fs;

use serde_json::json;

use super::checked_by;
use crate::support::{Project, gitea::Repo, model::Model, server::Server};

const ATTRIBUTES: &str = "*.bin filter=lfs diff=lfs merge=lfs -text\n";

fn add_large_file(project: &Project) {
    project.git(&["lfs", "install", "--local"]);
    project.commit(&[
        (".gitattributes", ATTRIBUTES),
        ("data/old model.bin", &"weights ".repeat(20_000)),
        ("empty.bin", ""),
    ]);
}

const HAS_OLD: &str = "[ $(wc -c < 'data/old model.bin') = 160000 ]";

#[test]
fn files_come_from_the_checkout_and_new_ones_are_pointers_with_their_objects() {
    let project = Project::new();
    add_large_file(&project);
    let mut keys =
        checked_by(&[HAS_OLD, "grep 'new weights' new.bin && test -z \"$(git status -s)\""], json!({"setup": HAS_OLD}));
    keys["command"] = format!("{HAS_OLD} && test -z \"$(git status -s)\" && echo new weights > new.bin").into();
    let ran = project.run(keys).ended("verified", "checks_passed");
    assert_eq!(ran.changed(), ["new.bin"]);
    let oid = ran.patch().split_once("+oid sha256:").unwrap().1[..64].to_owned();
    assert_eq!(ran.file(&format!("lfs-objects/{oid}")), "new weights\n");

    assert_eq!(project.rondo(&["shell", "task", "-c", "cat new.bin"]).stdout, "new weights\n");
    assert_eq!(project.rondo(&["checkout", "task", "--branch", "work"]).exit, 0);
    project.git(&["switch", "-q", "work"]);
    assert_eq!(fs::read_to_string(project.path("repo/new.bin")).unwrap(), "new weights\n");
    project.git(&["lfs", "fsck"]);
}

#[test]
fn a_secret_inside_a_large_file_fails_the_run() {
    let project = Project::with_files(&[(".gitattributes", ATTRIBUTES)]).env("TOKEN", "made-up-secret-value");
    let ran = project
        .run(json!({"command": "echo $TOKEN > new.bin", "secrets": "TOKEN", "limits": {"run": {"attempts": 1}}}));
    assert_eq!(ran.run["reason"], "secret_in_patch", "{}", ran.run);
    let mut names = ran.run["artifacts"].as_array().unwrap().iter().map(|artifact| artifact["name"].as_str().unwrap());
    assert!(names.all(|name| !ran.file(name).contains("made-up-secret-value")));
}

#[test]
fn a_file_that_cannot_be_had_or_is_too_large_stays_a_pointer_and_is_named() {
    let pointer =
        |size: u64| format!("version https://git-lfs.github.com/spec/v1\noid sha256:{size:064}\nsize {size}\n");
    let project = Project::with_files(&[
        (".gitattributes", ATTRIBUTES),
        ("gone.bin", &pointer(5)),
        ("huge.bin", &pointer(1 << 40)),
    ]);
    let mut keys = checked_by(&["grep oid gone.bin"], json!({}));
    keys["command"] = "grep 'only pointers: gone.bin' $RONDO_PROMPT && touch made".into();
    let ran = project.run(keys).ended("verified", "checks_passed");
    assert!(
        ran.notes().contains("only pointers: huge.bin (a run gets up to") && ran.changed() == ["made"],
        "{}",
        ran.run
    );
}

#[test]
fn a_connection_downloads_and_uploads_and_its_credential_goes_nowhere_else() {
    let repo = Repo::new();
    let elsewhere = Model::using(1);
    add_large_file(&repo.project);
    repo.project.git(&["push", "-q", "origin", "main"]);
    repo.project.commit(&[(".lfsconfig", &format!("[lfs]\nurl = {}\n", elsewhere.url))]);
    repo.project.git(&["push", "-q", "--no-verify", "origin", "main"]);
    repo.by_owner("PATCH ", json!({"private": true}));

    let command = format!("{HAS_OLD} && echo new weights > new.bin");
    let run = repo
        .serve(json!({}))
        .run(json!({"command": command, "checks": HAS_OLD, "repos": repo.url, "deliver": "pull_request"}));
    assert_eq!(run["outcome"], "verified", "{run}");
    let branch = run["deliveries"][0]["branch"].as_str().unwrap();
    assert!(repo.file(branch, "new.bin").as_str().unwrap().contains("\nsize 12\n"));
    assert_eq!(repo.by_owner(&format!("GET /media/new.bin?ref={branch}"), json!({})), "new weights\n");
    assert_eq!(elsewhere.count(|_| true), 0);
}

#[test]
fn a_pointer_that_leads_nowhere_is_never_verified() {
    let project = Project::new();
    add_large_file(&project);
    let pointer = format!("git show 'HEAD:data/old model.bin' | sed 's/:.\\{{64\\}}$/:{}/'", "1".repeat(64));
    let mut keys = checked_by(&["true"], json!({}));
    keys["command"] = format!("{pointer} > made-up.bin").into();
    let ran = project.run(keys.clone()).ended("failed", "checks_failed");
    assert!(ran.run["checks"][0]["output"].as_str().unwrap().ends_with("content: made-up.bin"), "{}", ran.run);

    keys["command"] = format!("{pointer} > sample.txt && git show 'HEAD:data/old model.bin' > copy.bin").into();
    project.run(keys).ended("verified", "checks_passed");
}

#[test]
fn the_objects_of_carried_work_outlast_every_cache_and_reach_a_branch() {
    let project = Project::new();
    add_large_file(&project);
    let repo = project.path("repo").display().to_string();
    let server = Server::start(project, &["--allow-repo", &repo]);
    let command = "if [ -e first.bin ]; then cat first.bin first.bin > second.bin; else echo weights > first.bin; fi";
    let loop_path = server.create(json!({"repos": repo, "carry": true, "command": command, "checks": "true"}));
    let run = || server.until_status(&server.fire(&loop_path), "finished");
    run();
    for mirror in fs::read_dir(server.project.path("data/mirrors")).unwrap().flatten() {
        let _ = fs::remove_dir_all(mirror.path().join("lfs"));
    }
    server.rondo(&["checkout", run()["id"].as_str().unwrap(), "--branch", "work"]);
    server.project.git(&["switch", "-q", "work"]);
    let read = |name: &str| fs::read_to_string(server.project.path(&format!("repo/{name}"))).unwrap();
    assert_eq!([read("first.bin"), read("second.bin")], ["weights\n", "weights\nweights\n"]);
}
