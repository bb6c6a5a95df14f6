//! Secrets reach the sandbox and nowhere else.

use std::fs;

use serde_json::json;

use crate::support::{
    KEY, Project,
    connector::call,
    model::{Model, ask},
    script::scripted,
    server::Server,
};

const VALUE: &str = "made-up-secret-93b4d1";

fn with_secret(project: Project) -> Server {
    let server = Server::start(project, &[]);
    server.ok("POST /v1/secrets", json!({"name": "TOKEN", "value": VALUE}));
    server
}

/// Looks through the server's log, all that its API says of the runs, and every file that it has kept.
#[track_caller]
fn assert_nowhere(server: &Server) {
    server.patience.wait_until("no workspace is left", || server.project.live_run(), Option::is_none);
    let answers = ["runs", "secrets", "secrets/TOKEN", "findings", "audit"]
        .map(|path| server.get(&format!("/v1/{path}")).to_string());
    assert!(!(answers.concat() + &server.process.stderr()).contains(&VALUE[..18]), "{answers:?}");
    for entry in walkdir::WalkDir::new(server.project.path("data"))
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        assert!(!String::from_utf8_lossy(&fs::read(entry.path()).unwrap()).contains(&VALUE[..18]), "{entry:?}");
    }
}

#[test]
fn a_secret_is_in_no_log_database_file_or_reply_however_it_is_printed() {
    let server = with_secret(Project::new());
    let finding = json!({"title": "$TOKEN", "analysis": "a", "recommendation": "r", "expected_improvement": "e", "evidence": ["$TOKEN"]});
    let lines = [
        "echo whole $TOKEN; echo $TOKEN >&2",
        "printf 'split %s' ${TOKEN:0:9}; sleep 0.2; echo ${TOKEN:9}",
        r"printf 'coloured %s\e[0m%s\n' ${TOKEN:0:9} ${TOKEN:9}",
        r#"echo "{\"key\": \"$TOKEN\"}""#,
        "for n in {16370..16385}; do printf %${n}s ''; printf $TOKEN; done >&2",
        "echo in a file $TOKEN > $RONDO_OUT/report.md; touch $RONDO_OUT/$TOKEN",
        r#"echo "{\"summary\": \"said $TOKEN\"}" > $RONDO_OUT/result.json"#,
        "curl -s http://$TOKEN.example",
        &call("rondo", "record_finding", finding),
        &call("rondo", "update_context", json!({"text": "$TOKEN", "based_on": 0})),
        &call("rondo", "ask_for_attention", json!({"message": "$TOKEN"})),
    ];
    let keys = json!({"secrets": ["TOKEN"], "context": "notes", "setup": "echo $TOKEN", "command": lines.join("\n"),
                      "checks": "echo $TOKEN", "reviewer": {"command": "echo $TOKEN"}, "network": "none"});
    let run = server.run(keys);
    let artifact = |name: &str| server.get(&format!("/v1/runs/{}/artifacts/{name}", run["id"].as_str().unwrap()));

    assert_eq!(
        (&run["outcome"], &run["summary"], artifact("report.md")),
        (&json!("verified"), &json!("said [secret TOKEN]"), json!("in a file [secret TOKEN]\n"))
    );
    for start in ["whole ", "split ", "coloured ", "\"key\": \""] {
        assert!(artifact("transcript.log").as_str().unwrap().contains(&format!("{start}[secret TOKEN]")), "{start}");
    }
    assert_eq!(
        (&server.get("/v1/contexts/notes")["text"], &run["attention"]),
        (&json!("[secret TOKEN]"), &json!(["[secret TOKEN]"]))
    );
    assert_nowhere(&server);
}

#[test]
fn a_real_agents_stream_is_masked_too() {
    let model = scripted(100);
    let server = with_secret(Project::new().model(&model).with_agent_cache());
    for agent in ["claude", "codex"] {
        let run = server.run(json!({"agent": agent, "secrets": "TOKEN", "instructions": "[[sh:echo is $TOKEN]]"}));
        assert!(server.transcript(&run).contains("    is [secret TOKEN]\n"), "{agent}");
    }
    assert_nowhere(&server);
}

#[test]
fn a_patch_that_holds_a_secret_is_not_accepted_and_is_stored_masked() {
    let server = with_secret(Project::new());
    for command in ["echo $TOKEN > text", r"printf '\0%s' $TOKEN > binary", "touch $TOKEN"] {
        let run = server.run(json!({"secrets": "TOKEN", "command": command, "limits": {"run": {"attempts": 1}}}));
        assert_eq!(
            (&run["reason"], &run["detail"]),
            (&json!("secret_in_patch"), &json!("the changes hold [secret TOKEN]")),
            "{command}"
        );
    }
    let mending = "if [ -e text ]; then echo clean; else echo $TOKEN; fi > next; mv next text";
    assert_eq!(server.run(json!({"secrets": "TOKEN", "command": mending, "checks": "true"}))["outcome"], "verified");
    assert_nowhere(&server);
}

#[test]
fn a_patch_may_show_or_remove_a_secret_that_the_repository_already_has() {
    let project =
        Project::with_files(&[("settings", "user: postgres\nport: 1\nowner: postgres\n")]).env("DB_USER", "postgres");
    let ran = project.run(json!({"secrets": "DB_USER", "command": "sed -i -e s/1/2/ -e /owner/d settings"}));
    project.git(&[
        "apply",
        "--check",
        ran.ended("unverified", "no_checks").out.join("changes.patch").to_str().unwrap(),
    ]);
}

#[test]
fn a_run_masks_what_it_was_given_even_after_a_change_and_a_crash() {
    let mut server = with_secret(Project::new());
    let command = "[ -e ~/seen ] && exec cat ~/seen; echo $TOKEN > ~/seen; touch ready; sleep 99";
    let run = server.fire(&server.create(json!({"secrets": "TOKEN", "command": command})));
    server.project.until_live_file("ready");
    server.ok("POST /v1/secrets/TOKEN", json!({"value": "another-value"}));
    server.restart();
    assert_eq!(server.until_status(&run, "finished")["summary"], "[secret TOKEN]");
}

#[test]
fn embedded_without_its_key_file_a_secret_is_lost_and_says_so() {
    let mut server = with_secret(Project::new());
    let loop_path = server.create(json!({"secrets": "TOKEN", "command": "true"}));
    fs::remove_file(server.project.path("data/secrets.key")).unwrap();
    server.restart();
    assert!(
        server.ok(&format!("POST {loop_path}/fires"), json!({}))["detail"]
            .as_str()
            .unwrap()
            .contains("restore the secrets.key")
    );
}

#[test]
fn embedded_a_foreground_run_takes_a_secret_from_its_users_variable_or_else_the_org() {
    let server = with_secret(Project::new().env("OWN", "own-value"));
    let ran = server.project.run(json!({"secrets": ["TOKEN", "OWN"], "command": "echo $TOKEN $OWN"}));
    assert_eq!(ran.text("summary"), "[secret TOKEN] [secret OWN]");
    server
        .project
        .run(json!({"secrets": "NONE", "command": "true"}))
        .refused(&["task.md:2: secrets: there is no secret `NONE`"]);
    assert_eq!(server.run(json!({"command": "echo ${TOKEN-unset} ${OWN-unset}"}))["summary"], "unset unset");
}

#[test]
fn an_orgs_model_key_goes_to_the_orgs_address_and_the_operators_never_does() {
    let operators = Model::using(1);
    let orgs = Model::using(1);
    let server = Server::start(Project::new().model(&operators), &[]);
    let set = |key: &str, name: &str, value: &str| {
        server.call(key, "POST /v1/secrets", json!({"name": name, "value": value})).0
    };
    let keys = json!({"command": ask("m", 1, 9)});

    assert_eq!(
        [
            set(&server.key_for(None, json!(["write"])), "ANTHROPIC_BASE_URL", &orgs.url),
            set(&server.key, "ANTHROPIC_BASE_URL", &orgs.url)
        ],
        [403, 200]
    );
    assert!(server.run(keys.clone())["summary"].as_str().unwrap().contains("ANTHROPIC_API_KEY holds no key"));
    set(&server.key, "ANTHROPIC_API_KEY", "orgs-own-key");
    server.run(keys.clone());
    assert_eq!(
        (operators.calls().len(), orgs.calls().iter().map(|call| call.key()).collect::<Vec<_>>()),
        (0, vec!["orgs-own-key"])
    );

    let other = server.as_new_org("other");
    server.ok("PATCH /v1/orgs/other", json!({"allowance": {"tokens": 1000}}));
    other.run(keys.clone());
    assert_eq!(operators.calls()[0].key(), KEY);
    set(&other.key, "ANTHROPIC_API_KEY", "others-key");
    set(&other.key, "ANTHROPIC_BASE_URL", &orgs.url.replace("127.0.0.1", "localhost"));
    assert!(other.run(keys)["summary"].as_str().unwrap().ends_with("502") && orgs.calls().len() == 1);
}
