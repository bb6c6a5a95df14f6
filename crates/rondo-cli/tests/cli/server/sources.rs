//! Registered agents, really installed from each source.

use std::{fs, process::Command};

use axum::{Json, http::StatusCode, response::IntoResponse};
use serde_json::{Value, json};

use crate::support::{Project, model::Model, packages::succeed, patience, server::Server};

fn shell(project: &Project, script: &str) {
    succeed(Command::new("sh").args(["-ec", script]).current_dir(project.path("")));
}

fn source_of(run: &Value) -> &str {
    run["equipment"][0]["source"].as_str().unwrap_or_else(|| panic!("{run}"))
}

#[test]
fn npm_and_pip_install_a_pinned_version_from_the_agents_own_registry() {
    let project = Project::new().with_patience(patience::INSTALL);
    project.write("package/package.json", r#"{"name": "own", "version": "1.0.0", "bin": {"own": "own.sh"}}"#);
    project.write_program("package/own.sh", "echo from npm; cat $RONDO_AGENT/note");
    project.write("wheel/own.py", "def main():\n    print('from pip')");
    let info = [
        ("METADATA", "Metadata-Version: 2.1\nName: own\nVersion: 1.0.0\n"),
        ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
        ("entry_points.txt", "[console_scripts]\nown = own:main\n"),
        ("RECORD", ""),
    ];
    info.iter().for_each(|(name, text)| drop(project.write(&format!("wheel/own-1.0.0.dist-info/{name}"), text)));
    shell(&project, "tar -czf own.tgz package; cd wheel; python3 -m zipfile -c ../own-1.0.0-py3-none-any.whl *");
    let files = project.path("");
    let registry = Model::new(move |request| match request.path.as_str() {
        "/own" => {
            let tarball = format!("http://{}/own.tgz", request.headers["host"].to_str().unwrap());
            let version =
                json!({"name": "own", "version": "1.0.0", "bin": {"own": "own.sh"}, "dist": {"tarball": tarball}});
            Json(json!({"name": "own", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}))
                .into_response()
        }
        "/own/" => ([("content-type", "text/html")], "<a href=\"/own-1.0.0-py3-none-any.whl\">own</a>").into_response(),
        file => fs::read(files.join(&file[1..])).map_err(|_| StatusCode::NOT_FOUND).into_response(),
    });
    let server = Server::start(project, &[]);
    let add = |name: &str, flags: &[&str]| {
        server.rondo(&[&["agents", "add", name, "--registry-url", &registry.url], flags].concat())
    };
    add("from-npm", &["--npm", "own", "--version", "1.x", "--setup", "echo and set up > note"]);
    add("from-pip", &["--pip", "own", "--version", "1.0.0"]);

    let [npm, pip] = ["from-npm", "from-pip@1.0.0"].map(|agent| server.run(json!({"agent": agent})));
    assert_eq!((source_of(&npm), &npm["summary"]), ("npm:own@1.0.0", &json!("from npm\nand set up")));
    assert_eq!(
        (source_of(&pip), &pip["summary"], &pip["agent"]),
        ("pip:own@1.0.0", &json!("from pip"), &json!("from-pip@1.0.0"))
    );

    // Only the operator's word opens a private address.
    let member = server.key_for(None, json!(["write"]));
    let calls = registry.calls().len();
    let source = json!({"type": "pip", "pip": {"package_name": "own", "registry_url": registry.url}});
    server.call(&member, "POST /v1/agents", json!({"name": "prying", "version": "1.0.0", "source": source}));
    assert_eq!(
        (&server.run(json!({"agent": "prying"}))["reason"], registry.calls().len()),
        (&json!("setup_failed"), calls)
    );
}

#[test]
fn git_installs_a_branch_a_tag_or_a_commit_and_the_run_records_the_commit() {
    let project = Project::new();
    let commits = ["one", "two"].map(|text| {
        project.commit(&[("agent.sh", &format!("#!/bin/sh\necho {text}\n"))]);
        project.git(&["tag", "-a", "-m", text, &format!("v-{text}")]);
        project.git(&["rev-parse", "HEAD"]).trim().to_owned()
    });
    project.git(&["update-server-info"]);
    let files = project.path("repo/.git");
    let forge = Model::new(move |request| {
        fs::read(files.join(&request.path[1..])).map_err(|_| StatusCode::NOT_FOUND).into_response()
    });
    let server = Server::start(project, &[]);
    let run = |repository: &str, reference: &str| {
        server.rondo(&[
            "agents",
            "add",
            "scripted",
            "--git",
            repository,
            "--ref",
            reference,
            "--setup",
            "chmod +x agent.sh; test ! -e /rondo/source",
        ]);
        server.run(json!({"agent": "scripted"}))
    };
    for (reference, expected) in [("main", 1), ("v-one", 0), (&commits[0], 0), (&commits[1][..9], 1)] {
        let ran = run(&forge.url, reference);
        assert_eq!(
            (source_of(&ran), &ran["summary"]),
            (&*format!("git:{}/#{}", forge.url, commits[expected]), &json!(["one", "two"][expected]))
        );
    }
    assert_eq!(
        (server.files("agents/logs"), &run(server.project.path("repo").to_str().unwrap(), "HEAD")["summary"]),
        (2, &json!("two"))
    );
    assert!(run(&forge.url, "gone")["detail"].as_str().unwrap().contains("no branch, tag or commit gone"));

    server.rondo(&["agents", "add", "elsewhere", "--git", server.project.path("home").to_str().unwrap()]);
    assert_eq!(
        server.call(&server.key, "POST /v1/loops", json!({"name": "n", "agent": "elsewhere"})).1["field"],
        "agent"
    );
}

#[test]
fn an_object_is_a_tar_a_tgz_or_one_file_and_is_installed_once_for_racing_runs() {
    let server = Server::start(Project::new(), &["--capacity", "4"]);
    server
        .project
        .write_program("tree/bin/greet", "cat $RONDO_AGENT/made; touch $RONDO_AGENT/x 2>/dev/null || echo read-only");
    shell(&server.project, "tar -cf a.tar -C tree .; tar -czf a.tgz -C tree .; cp tree/bin/greet a; gzip -k a");
    for file in ["a.tar", "a.tgz", "a", "a.gz"] {
        server.rondo(&[
            "agents",
            "add",
            "packed",
            "--file",
            &format!("../{file}"),
            "--setup",
            "echo $RANDOM$RANDOM > made",
        ]);
        let loop_path = server.create(json!({"agent": "packed", "concurrency": {"mode": "allow"}}));
        let runs = [(); 3].map(|()| server.fire(&loop_path)).map(|run| server.until_status(&run, "finished"));
        assert!(runs.iter().all(|run| run["summary"] == runs[0]["summary"]), "{file}: {runs:?}");
        assert!(
            runs[0]["summary"].as_str().unwrap().ends_with("\nread-only")
                && source_of(&runs[0]).starts_with("object:sha256:")
        );
    }
}

#[test]
fn what_agent_setup_installs_starts_before_a_script_that_lies_beside_it() {
    let server = Server::new().with_patience(patience::INSTALL);
    let package =
        json!({"name": "a", "version": "1.0.0", "bin": {"helper": "cli.js"}, "dependencies": {"semver": "7.6.3"}});
    server.project.write("tree/package.json", package.to_string());
    server.project.write("tree/cli.js", "#!/usr/bin/env node\nconsole.log(require('semver').inc('1.0.0', 'minor'))");
    server.project.write_program("tree/release.sh", "false");
    shell(&server.project, "tar -czf a.tgz -C tree .");
    server.rondo(&["agents", "add", "mine", "--file", "../a.tgz", "--setup", "npm install -g ."]);
    assert_eq!(server.run(json!({"agent": "mine"}))["summary"], "1.1.0");
}

#[test]
fn a_refused_archive_or_a_failed_setup_leaves_only_a_log_and_is_tried_again() {
    let server = Server::new();
    shell(&server.project, "mkdir tree; ln -s /etc/passwd tree/link; tar -czf linked.tgz -C tree .; echo true > plain");
    server.rondo(&["agents", "add", "linked", "--file", "../linked.tgz"]);
    server.rondo(&["agents", "add", "failing", "--file", "../plain", "--setup", "echo tried; exit 3"]);
    for (agent, cause) in [("linked", "link: it links outside the folder"), ("failing", "tried"), ("failing", "tried")]
    {
        let run = server.run(json!({"agent": agent}));
        assert!(run["reason"] == "setup_failed" && run["detail"].as_str().unwrap().contains(cause), "{run}");
    }
    let entries = fs::read_dir(server.project.path("data/agents")).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(entries.filter(|path| path.is_dir()).collect::<Vec<_>>(), [server.project.path("data/agents/logs")]);
    let mut logs = fs::read_dir(server.project.path("data/agents/logs")).unwrap();
    assert!(logs.all(|log| fs::read_to_string(log.unwrap().path()).unwrap().contains("Failed: ")));
}

#[test]
fn live_sandboxes_are_counted_and_a_deleted_agent_refuses_the_fire() {
    let server = Server::new();
    server.project.write_program("waiter", "sleep 99");
    let agent = server.rondo(&["agents", "add", "waiter", "--file", "../waiter"]);
    let loop_path = server.create(json!({"agent": "waiter"}));
    server.fire(&loop_path);
    let one_waiter = json!({"counts": {"waiter": 1}, "total_count": 1});
    server.patience.wait_until(
        "the agent is counted",
        || server.get("/v1/agents/devbox_counts"),
        |counts| *counts == one_waiter,
    );

    server.rondo(&["agents", "rm", agent["id"].as_str().unwrap()]);
    let fire = server.ok(&format!("POST {loop_path}/fires"), json!({}));
    assert!(fire["reason"] == "missing_equipment" && fire["detail"].as_str().unwrap().contains("rondo agents add"));
    server.ok(&format!("POST {loop_path}/stop"), json!({}));
    assert_eq!(server.get("/v1/agents/devbox_counts")["total_count"], 0);
}
