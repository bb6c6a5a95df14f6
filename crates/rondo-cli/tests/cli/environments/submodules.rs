//! Submodules from the user's checkout, and through a connection to a real Gitea.

use serde_json::json;

use super::checked_by;
use crate::support::{FIX, FIXED, Project, forge::TestForge, gitea::Repo};

/// Adds `library` to `project` as the submodule `vendor`.
fn add(project: &Project, library: &str) {
    add_at(project, library, "vendor");
}

pub(super) fn add_at(project: &Project, library: &str, path: &str) {
    project.git(&["-c", "protocol.file.allow=always", "submodule", "add", "-q", library, path]);
    project.git(&["-c", "protocol.file.allow=always", "submodule", "update", "-q", "--init", "--recursive"]);
    project.commit(&[]);
}

fn head(project: &Project) -> String {
    project.git(&["rev-parse", "HEAD"]).trim().to_owned()
}

/// Gives a project whose submodule is one commit behind its library, and has a submodule of its own.
fn with_library() -> (Project, Project) {
    let inner = Project::with_files(&[("inner.txt", "inner\n")]);
    let library = Project::with_files(&[("version.txt", "1\n"), ("old.txt", "")]);
    add(&library, inner.path("repo").to_str().unwrap());
    library.git(&["rm", "-q", "old.txt"]);
    library.commit(&[("version.txt", "2\n")]);
    let project = Project::new();
    add(&project, library.path("repo").to_str().unwrap());
    project.git(&["-C", "vendor", "checkout", "-q", "HEAD~"]);
    project.commit(&[]);
    (project, library)
}

#[test]
fn nested_submodules_are_there_for_setup_the_agent_and_the_checks() {
    let (project, _library) = with_library();
    let is_there =
        "grep 1 vendor/version.txt && test -e vendor/vendor/inner.txt && git submodule update --init --recursive";
    let setup = format!("{is_there} && touch vendor/built");
    let mut keys = checked_by(&[is_there, "test -e vendor/built"], json!({"setup": setup}));
    keys["command"] = format!("{is_there} && {FIX}").into();
    keys["network"] = "none".into();
    for _ in ["with the setup run", "with the setup cached"] {
        let ran = project.run(keys.clone()).ended("verified", "checks_passed");
        assert_eq!((ran.changed(), ran.notes()), (vec!["status.txt"], String::new()));
    }
}

#[test]
fn a_submodule_in_a_spare_has_the_references_that_its_remote_has_now() {
    let (project, library) = with_library();
    let mut keys = checked_by(&["true"], json!({"setup": "touch ~/made"}));
    keys["command"] = "git -C vendor rev-parse origin/main".into();
    for version in ["3", "4"] {
        library.commit(&[("version.txt", version)]);
        project.git(&["-C", "vendor", "fetch", "-q"]);
        assert_eq!(project.run(keys.clone()).run["summary"], head(&library));
    }
}

#[test]
fn a_later_stage_can_put_files_in_the_place_of_a_submodule_that_an_earlier_one_added() {
    let library = Project::new();
    let add = format!(
        "mkdir vendor && git config -f .gitmodules submodule.vendor.path vendor && \
         git update-index --add --cacheinfo 160000,{},vendor",
        head(&library)
    );
    let stages = json!([
        {"name": "add", "command": add},
        {"name": "unname", "command": "rm .gitmodules"},
        {"name": "remove", "command": format!("git rm -q --cached vendor && {FIX}; touch vendor/file && git add vendor")},
    ]);
    assert_eq!(Project::new().run(json!({"stages": stages})).changed(), ["status.txt", "vendor/file"]);
}

#[test]
fn a_moved_pointer_is_in_the_patch_and_the_checks_see_its_commit() {
    let (project, library) = with_library();
    let newest = head(&library);
    let moves = [
        "git -C vendor checkout -q origin/main".to_owned(),
        format!("git update-index --cacheinfo 160000,{newest},vendor"),
    ];
    for command in moves {
        let mut keys = checked_by(
            &["grep 2 vendor/version.txt && test ! -e vendor/old.txt && test -z \"$(git status -s)\""],
            json!({}),
        );
        keys["command"] = command.into();
        keys["setup"] = "cp vendor/version.txt ~/built".into();
        keys["checks"].as_array_mut().unwrap().push("grep 2 ~/built".into());
        let ran = project.run(keys).ended("verified", "checks_passed");
        assert_eq!((ran.changed(), ran.notes()), (vec!["vendor"], String::new()));
        assert!(ran.patch().contains(&format!("+Subproject commit {newest}")));
    }
    let shown = project.rondo(&["run", ".rondo/task.md"]).stdout;
    assert!(shown.contains("rondo checkout") && !shown.contains("Apply with"), "{shown}");
    assert_eq!(project.rondo(&["checkout", "task", "--branch", "bump"]).exit, 0);
    assert_eq!(project.git(&["rev-parse", "bump:vendor"]).trim(), newest);

    let removed = project.run(json!({"command": "git rm -q vendor", "checks": "test ! -e vendor/version.txt"}));
    assert_eq!(removed.ended("verified", "checks_passed").changed(), [".gitmodules", "vendor"]);
    let vendor = "git rm -q --cached vendor && rm -rf vendor/{.git,.gitmodules,vendor} && git add vendor";
    let vendored =
        project.run(json!({"command": vendor, "checks": "grep 1 vendor/version.txt && test ! -e vendor/.git"}));
    assert_eq!(
        vendored.ended("verified", "checks_passed").changed(),
        ["vendor", "vendor/old.txt", "vendor/version.txt"]
    );
}

#[test]
fn a_pointer_that_leads_nowhere_is_never_verified_and_work_inside_a_submodule_is_kept() {
    let (project, _library) = with_library();
    let mut keys = checked_by(&["true"], json!({}));
    keys["command"] = format!("git update-index --cacheinfo 160000,{},vendor", "2".repeat(40)).into();
    let ran = project.run(keys.clone()).ended("failed", "checks_failed");
    assert!(ran.run["checks"][0]["output"].as_str().unwrap().contains("its commit 2222222222 could not be fetched"));

    for edit in [
        "echo 3 > vendor/vendor/inner.txt",
        "cd vendor && echo 3 > version.txt && git commit -qam 3 && cd .. && git add vendor",
    ] {
        keys["command"] = format!("{FIX} && {edit}").into();
        let ran = project.run(keys.clone()).ended("verified", "checks_passed");
        assert!(ran.changed() == ["status.txt"] && ran.notes().ends_with(": vendor\n"), "{}", ran.run);
    }
}

#[test]
fn a_submodule_that_cannot_be_fetched_is_named_and_makes_the_host_run_nothing() {
    let private = Project::with_files(&[("private.txt", "")]);
    let ran_on_host = private.path("ran");
    let addresses = [private.path("repo").display().to_string(), format!("ext::touch {}", ran_on_host.display())];
    for address in addresses {
        let project = Project::with_files(&[
            ("status.txt", ""),
            (".gitmodules", &format!("[submodule \"lib\"]\npath = lib\nurl = {address}\n")),
        ]);
        project.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{},lib", head(&private))]);
        project.git(&["commit", "-qm", "Add lib"]);
        let command = format!("grep 'the submodule lib is empty' $RONDO_PROMPT && test ! -e lib/private.txt && {FIX}");
        let ran = project.run(json!({"command": command, "checks": FIXED})).ended("verified", "checks_passed");
        assert!(
            ran.notes().contains("run `git submodule update --init --recursive` in your checkout"),
            "{}",
            ran.notes()
        );
    }
    assert!(!ran_on_host.exists());
}

#[test]
fn a_connection_fetches_a_private_submodule_only_if_the_loops_own_base_names_it() {
    let [app, library, other] = [(); 3].map(|()| Repo::new());
    let point_at = |branch: &str, repo: &Repo| {
        let commit = repo.commit("main", &[("private.txt", &repo.url)]);
        repo.by_owner("PATCH ", json!({"private": true}));
        app.commit(
            branch,
            &[(
                ".gitmodules",
                &format!("[submodule \"lib\"]\npath = lib\nurl = ../{}.git\n", repo.url.rsplit('/').next().unwrap()),
            )],
        );
        app.project.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{commit},lib")]);
        app.project.git(&["commit", "-qm", "Point at it"]);
        app.project.git(&["push", "-q", "origin", branch]);
    };
    point_at("main", &library);
    let server = app.serve(json!({}));
    let command = "cat lib/private.txt; cat lib/.git/config /rondo/mirror/submodules/*/about; touch made";
    let loop_path = server.create(json!({"command": command, "checks": "test -e lib/private.txt", "repos": app.url, "limits": {"run": {"attempts": 1}}}));
    server.fire(&loop_path);
    let run = server.until_runs(&loop_path, 1).remove(0);
    assert_eq!(run["outcome"], "verified", "{run}");
    assert!(!server.transcript(&run).contains(&app.gitea.bot.key));

    point_at("topic", &other);
    server.ok(&format!("POST {loop_path}/fires"), json!({"with": {"base": "topic"}}));
    let run = server.until_runs(&loop_path, 2).remove(1);
    assert!(
        run["reason"] == "checks_failed" && run["notes"][0].as_str().unwrap().contains("the submodule lib is empty"),
        "{run}"
    );
}
