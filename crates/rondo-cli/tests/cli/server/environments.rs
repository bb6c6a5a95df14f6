//! Environments: variables, network, tools and a cached setup.

use serde_json::{Value, json};

use crate::support::{Project, model::Model, server::Server};

#[test]
fn setup_runs_again_only_when_an_input_changes_and_no_run_can_spoil_it() {
    let server = Server::start(
        Project::with_files(&[
            ("package.json", "1"),
            ("code", "a"),
            ("edit.sh", "echo x >> code"),
            (".gitignore", "deps"),
        ]),
        &[],
    );
    let setup =
        "mkdir deps; echo $RANDOM$RANDOM > deps/stamp; cp deps/stamp ~/stamp; cp package.json deps/; sh edit.sh";
    server.ok("PUT /v1/environments/node", json!({"setup": setup}));
    let loop_path = server.create(json!({
        "environment": "node",
        "repos": [server.project.path("repo")],
        "command": "cmp deps/stamp ~/stamp && cat deps/stamp deps/package.json code; echo spoilt | tee deps/stamp ~/stamp > new",
        "checks": "cmp deps/stamp ~/stamp && ! grep spoilt deps/stamp && test -e new -a -e code",
    }));
    let next = || {
        let run = server.until_status(&server.fire(&loop_path), "finished");
        assert_eq!((&run["outcome"], &run["changes"]["files_changed"]), (&json!("verified"), &json!(1)), "{run}");
        let (stamp, files) = run["summary"].as_str().unwrap().split_once('\n').unwrap();
        (stamp.to_owned(), files.to_owned())
    };
    let first = next();
    assert_eq!((next(), next(), &*first.1), (first.clone(), first.clone(), "1a"));
    server.project.commit(&[("code", "b")]);
    assert_eq!(next(), (first.0.clone(), "1b".into()));
    for version in 2..7 {
        server.project.commit(&[("package.json", &version.to_string())]);
        let changed = next();
        assert!(changed.0 != first.0 && changed.1 == format!("{version}b"));
    }
    let folders = std::fs::read_dir(server.project.path("data/setups"))
        .unwrap()
        .filter(|entry| entry.as_ref().unwrap().path().is_dir());
    assert!(folders.count() <= 4);
}

#[test]
fn a_folder_that_a_later_commit_removes_does_not_live_on_in_the_cache() {
    let project = Project::with_files(&[("old/deep/module.py", "")]);
    let keys = json!({"environment": {"setup": "true"}, "command": "touch new", "checks": "test -d old", "limits": {"run": {"attempts": 1}}});
    project.run(keys.clone()).ended("verified", "checks_passed");
    project.git(&["rm", "-rq", "old"]);
    project.commit(&[]);
    assert!(project.run(keys).ended("failed", "checks_failed").stderr.contains("cached"));
}

#[test]
fn changed_dependencies_are_checked_without_the_old_ones_and_without_the_setups_edits() {
    let project = Project::with_files(&[("requirements.txt", "six\n"), ("code", "committed\n")]);
    let environment = json!({"setup": "mkdir -p ~/lib; cd ~/lib; xargs -r touch < /work/requirements.txt; echo generated > /work/code"});
    let checks = "grep -qx committed code && test -e ~/lib/idna && ! test -e ~/lib/six";
    let keys = json!({"environment": environment, "command": "test -e ~/lib/six && echo idna > requirements.txt", "checks": checks});
    project.run(keys).ended("verified", "checks_passed");
}

#[test]
fn looking_through_a_setup_for_secrets_ends_with_the_runs_time() {
    let environment = json!({"secrets": "TOKEN", "setup": "truncate -s 15G ~/sparse-{1..1000}"});
    let keys = json!({"environment": environment, "command": "true", "limits": {"run": {"time": "2s"}}});
    Project::new().env("TOKEN", "made-up-secret").run(keys).ended("failed", "timeout");
}

#[test]
fn racing_runs_share_one_setup_and_a_failed_one_is_not_kept() {
    let server = Server::start(Project::new(), &["--capacity", "4"]);
    let counter = Model::using(1);
    let setup =
        format!("curl -s {}/_tokens; curl -s -d '{{\"max_tokens\": 1}}' {0} > ~/made; [ $OK = yes ]", counter.url);
    let save = |ok: &str| {
        let network = [counter.url.trim_start_matches("http://")];
        server.ok("PUT /v1/environments/shared", json!({"setup": setup, "network": network, "variables": {"OK": ok}}))
    };
    save("no");
    let loop_path =
        server.create(json!({"environment": "shared", "command": "test -s ~/made", "concurrency": {"mode": "allow"}}));
    let race =
        || [(); 3].map(|()| server.fire(&loop_path)).map(|run| server.until_status(&run, "finished")["reason"].take());
    assert_eq!((race(), counter.calls().len()), ([(); 3].map(|()| json!("setup_failed")), 3));
    save("yes");
    assert_eq!((race(), counter.calls().len()), ([(); 3].map(|()| json!("no_checks")), 4));
}

#[test]
fn a_setup_that_leaves_a_secret_behind_is_not_cached() {
    let project = Project::new().env("TOKEN", "made-up-secret");
    let environment = json!({"secrets": "TOKEN", "setup": "echo $TOKEN > ~/.npmrc"});
    let ran = project.run(json!({"environment": environment, "command": "touch new", "checks": "test -s ~/.npmrc"}));
    let ran = ran.ended("verified", "checks_passed");
    assert_eq!(
        ran.run["notes"],
        json!(["the environment's setup is not cached, because it left [secret TOKEN] in home/.npmrc"])
    );
    assert!(
        walkdir::WalkDir::new(project.path("data/setups"))
            .into_iter()
            .all(|entry| entry.unwrap().file_name() != ".npmrc")
    );
}

#[test]
fn a_foreground_run_caches_the_setup_that_its_file_writes_out() {
    let project = Project::new().unprivileged();
    let keys = json!({"environment": {"setup": "echo $RANDOM$RANDOM > ~/stamp"}, "command": "cat ~/stamp"});
    let [first, second] = [(); 2].map(|()| project.run(keys.clone()).ended("unverified", "no_checks"));
    assert!(
        first.text("summary") == second.text("summary") && second.stderr.contains("Setup of the environment: cached")
    );
}

#[test]
fn tools_are_packages_or_folders_that_the_operator_allows() {
    let project = Project::new().with_agent_cache();
    project.write_program("tools/greeter/bin/greet", "echo hello");
    let server = Server::start(project, &["--allow-mount", "../tools"]);
    let tools = json!(["npm:semver@7.6.3", server.project.path("tools/greeter")]);
    server.ok("PUT /v1/environments/tools", json!({"tools": tools}));
    server.ok("PUT /v1/roles/equipped", json!({"command": "greet; semver 1.2.3; touch new", "environment": "tools"}));
    let run = server.run(json!({"role": "equipped", "checks": "greet && ! touch /opt/tools/greeter/x"}));
    assert_eq!((&run["outcome"], &run["summary"]), (&json!("verified"), &json!("hello\n1.2.3")));
    assert_eq!(run["equipment"][0], json!({"kind": "tool", "name": "semver", "source": "npm:semver@7.6.3"}));

    for folder in ["tools/../home", "data", "missing"] {
        let keys = json!({"name": "n", "command": "true", "environment": {"tools": [server.project.path(folder)]}});
        assert_eq!(server.call(&server.key, "POST /v1/loops", keys).1["field"], "environment", "{folder}");
    }
}

#[test]
fn a_private_address_needs_the_operators_environment_or_flag() {
    let named = Model::using(1);
    let flagged = Model::using(1);
    let host = |model: &Model| format!("localhost:{}", model.port());
    let server = Server::start(Project::new(), &["--allow-host", &host(&flagged)]);
    let command = format!(
        "for host in {} {}; do no_proxy= NO_PROXY= curl -s -o /dev/null -w '%{{http_code}} ' $host/_tokens; done",
        host(&named),
        host(&flagged)
    );
    let network = json!([host(&named), host(&flagged)]);
    let other = server.as_new_org("other");
    for (org, expected) in [(&*server, "404 404"), (&other, "403 404")] {
        org.ok("PUT /v1/environments/inside", json!({"network": network}));
        assert_eq!(org.run(json!({"command": command, "environment": "inside"}))["summary"], expected);
    }
    assert_eq!(server.run(json!({"command": command, "environment": {"network": network}}))["summary"], "403 404");
    let widening = json!({"name": "n", "command": "true", "environment": "inside", "network": "full"});
    assert_eq!(server.call(&server.key, "POST /v1/loops", widening).1["field"], "network");
}

#[test]
fn an_environment_is_saved_from_a_file_and_its_mistakes_are_shown_at_their_lines() {
    let server = Server::new();
    server
        .project
        .write("repo/env.yaml", "\u{feff}Variables:\r\n  Mode: fast\r\nsecrets: [OPENAI_API_KEY]\r\nsetpu: x\r\n");
    let save = || server.project.rondo(&["environments", "save", "ci", "env.yaml"]);
    save().refused(&["env.yaml:3: secrets[0]: a model key never enters a sandbox", "env.yaml:4: setpu: unknown key"]);
    server.project.write("repo/env.yaml", "variables: {PYTHON: 3.10}");
    save().refused(&["variables.PYTHON: YAML would change it"]);
    server.project.write("repo/env.yaml", "Variables:\n  Mode: fast\n");
    assert_eq!(save().exit, 0);
    let loop_path = server.create(json!({"command": "echo $Mode", "environment": "ci"}));
    assert_eq!(server.until_status(&server.fire(&loop_path), "finished")["summary"], "fast");
    server.rondo(&["environments", "rm", "ci"]);
    assert_eq!(server.ok(&format!("POST {loop_path}/fires"), json!({}))["reason"], "missing_equipment");
}

#[test]
fn a_script_that_setup_names_is_an_input_and_only_the_loops_own_base_fills_the_cache() {
    let project = Project::with_files(&[("install.sh", "cp tool ~/tool"), ("tool", "main's")]);
    project.git(&["checkout", "-qb", "topic"]);
    project.commit(&[("tool", "the branch's")]);
    project.git(&["checkout", "-q", "main"]);
    let server = Server::start(project, &[]);
    let repo = server.project.path("repo");
    let on_topic = json!({"name": "topic", "on": "custom:topic", "with": {"base": "topic"}});
    let loop_path = server.create(json!({
        "command": "cat ~/tool", "environment": {"setup": "sh install.sh"}, "repos": repo, "triggers": on_topic,
    }));
    server.ok("POST /v1/events", json!({"name": "custom:topic"}));
    assert_eq!(server.until_runs(&loop_path, 1)[0]["summary"], "the branch's");
    let on_main = || server.until_status(&server.fire(&loop_path), "finished")["summary"].take();
    assert_eq!(on_main(), "main's");
    server.project.commit(&[("install.sh", "echo newer > ~/tool")]);
    assert_eq!(on_main(), "newer");
}

#[test]
fn what_one_fire_chooses_is_neither_cached_for_nor_carried_to_another() {
    let project = Project::with_files(&[("a/tool", "a"), ("b/tool", "b")]);
    project.git(&["checkout", "-qb", "topic"]);
    project.commit(&[("a/unmerged", "")]);
    project.git(&["checkout", "-q", "main"]);
    let server = Server::start(project, &[]);
    let setup = "echo $(cat tool) $RONDO_INPUT_named $(env | grep -c _other=) > ~/made";
    let keys = json!({
        "command": "cat ~/made", "environment": {"setup": setup}, "inputs": {"named": "", "other": ""},
        "repos": {"repo": server.project.path("repo"), "workdir": "a"},
    });
    let cached = server.create(keys.clone());
    let summary = |loop_path: &str, fire: Value| {
        let run = server.ok(&format!("POST {loop_path}/fires"), fire)["run_id"].take();
        server.until_status(&format!("/v1/runs/{}", run.as_str().unwrap()), "finished")["summary"].take()
    };
    let fires = [json!({"with": {"workdir": "b"}}), json!({"inputs": {"named": "x", "other": "y"}}), json!({})];
    assert_eq!(fires.map(|fire| summary(&cached, fire)), ["b 0", "a x 0", "a 0"]);

    let command = "date +%N >> work; ls | xargs";
    let carrying = server.create(json!({"command": command, "carry": true, "repos": keys["repos"]}));
    let fires = [json!({"with": {"base": "topic"}}), json!({})];
    assert_eq!(fires.map(|fire| summary(&carrying, fire)), ["tool unmerged work", "tool work"]);
}
