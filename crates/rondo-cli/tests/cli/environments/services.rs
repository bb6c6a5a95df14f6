//! Real PostgreSQL and Redis, and servers of the project's own, inside each sandbox.

use serde_json::json;

use super::{checked_by, source_of};
use crate::support::{Project, Sleeper, script::scripted};

#[test]
fn the_checks_get_the_data_that_setup_made_and_none_of_the_agents() {
    let count = "psql -At \"$DATABASE_URL\" -c 'SELECT string_agg(who, $$ $$) FROM rows'";
    let add = |who: &str| {
        format!("psql -c \"INSERT INTO rows VALUES ('{who}')\" && redis-cli -u $REDIS_URL rpush rows {who}")
    };
    let holds =
        |who: &str| format!("[ \"$({count})\" = '{who}' ] && [ \"$(redis-cli lrange rows 0 -1 | xargs)\" = '{who}' ]");
    let checks = [holds("setup"), add("check"), holds("setup check"), "test -e second".to_owned()];
    let ran = Project::new().with_agent_cache().run(json!({
        "environment": {"services": ["postgres@17", "Redis"]},
        "setup": ["psql -c 'CREATE TABLE rows (who text)'", add("setup")],
        "command": format!("{} && grep 'postgres, redis' $RONDO_PROMPT && if [ -e first ]; then touch second; fi; touch first", add("agent")),
        "checks": checks,
        "evidence": false,
    }));
    let ran = ran.ended("verified", "checks_passed");
    assert_eq!((&ran.run["attempts"], ran.changed()), (&json!(2), vec!["first", "second"]));
    assert!(source_of(&ran, "postgres").starts_with("conda:postgresql@17."));
}

#[test]
fn a_service_of_the_project_is_ready_before_the_work_and_ends_with_it() {
    let sleeper = Sleeper::new();
    let fetch = "curl -sf localhost:8025/status.txt";
    let service = json!({"name": "web", "run": format!("{}; ~/serve", sleeper.detach()), "ready": fetch});
    let install = "echo 'sleep 0.3; exec python3 -m http.server 8025' > ~/serve && chmod +x ~/serve";
    let mut keys = checked_by(&[fetch], json!({"setup": install, "services": service}));
    keys["command"] = format!("{fetch} > made").into();
    Project::new().run(keys).ended("verified", "checks_passed");
    assert!(!sleeper.is_alive());
}

#[test]
fn a_service_that_does_not_start_fails_the_run_with_its_log_before_any_model_call() {
    let model = scripted(100);
    let project = Project::new().model(&model).with_agent_cache().env("TOKEN", "made-up-secret-value");
    let service = json!({"name": "mail", "run": "echo cannot use $TOKEN; exit 3", "ready": "false"});
    let ran = project.run(json!({"agent": "claude", "secrets": "TOKEN", "environment": {"services": service}}));
    let detail = ran.ended("failed", "setup_failed").text("detail").to_owned();
    assert!(
        detail.starts_with("the service `mail` exited with 3 before it was ready\nIts log ends:\ncannot use "),
        "{detail}"
    );
    assert!(!detail.contains("made-up-secret-value") && model.calls().is_empty());

    project
        .run(checked_by(&[], json!({"services": "mysql"})))
        .refused(&["`mysql` is not a built-in service", "ready: COMMAND"]);
    project.run(checked_by(&[], json!({"services": ["redis", "redis@7"]}))).refused(&["names `redis` twice"]);
}

#[test]
fn an_empty_variable_removes_the_one_that_a_service_sets() {
    let environment = json!({"services": "redis", "variables": {"REDIS_URL": "", "OWN": ""}});
    let keys = checked_by(&["! printenv REDIS_URL && printenv OWN && redis-cli ping"], environment);
    Project::new().with_agent_cache().run(keys).ended("verified", "checks_passed");
}

#[test]
fn a_patch_that_breaks_a_service_fails_the_checks_and_the_next_attempt_can_mend_it() {
    let project = Project::with_files(&[("serve.sh", "touch ~/.services/api/up\n")]).with_agent_cache();
    let api = json!({"name": "api", "run": "rm -f ~/.services/api/up; sh serve.sh", "ready": "rm ~/.services/api/up"});
    let breaks = "echo 'echo no such table; exit 3' > serve.sh";
    let mends = "redis-cli ping && git checkout serve.sh && touch mended";
    let mut keys = checked_by(&["test -e mended"], json!({"services": [api, "redis"]}));
    keys["command"] = format!("if grep 'no such table' $RONDO_PROMPT; then {mends}; else {breaks}; fi").into();
    keys["limits"] = json!({"run": {"attempts": 2}});
    assert_eq!(project.run(keys.clone()).ended("verified", "checks_passed").changed(), ["mended"]);

    keys["limits"] = json!({"run": {"attempts": 1}});
    let ran = project.run(keys).ended("failed", "checks_failed");
    let output = "the service `api` exited with 3 before it was ready\nIts log ends:\nno such table";
    assert!(ran.run["checks"][0]["output"].as_str().unwrap().starts_with(output), "{}", ran.run);
    let opened = project.rondo(&["shell", ran.text("id"), "-c", "redis-cli ping"]);
    assert!(opened.stdout == "PONG\n" && opened.stderr.contains(output), "{}", opened.stderr);
}

#[test]
fn a_service_that_dies_later_is_named_in_the_output_of_the_check() {
    let run = "until [ -e ~/crash ]; do sleep 0.02; done; echo out of sockets; exit 4";
    let check = "touch ~/crash; until grep -q 'has exited' ~/.services/api.log; do sleep 0.02; done; false";
    let keys = checked_by(&[check], json!({"services": {"name": "api", "run": run, "ready": "true"}}));
    let ran = Project::new().run(keys).ended("failed", "checks_failed");
    assert_eq!(ran.run["checks"][0]["output"], "the service `api` has exited with 4\nIts log ends:\nout of sockets");
}

#[test]
fn a_service_that_fails_whatever_the_patch_costs_no_further_attempt() {
    let on_second_start = "mkdir ~/.services/api/lock";
    let outside_the_agents_sandbox = "printenv RONDO_PROMPT";
    for line in [on_second_start, outside_the_agents_sandbox] {
        let api = json!({"name": "api", "run": format!("{line} && touch ~/up"), "ready": "rm ~/up"});
        let keys = json!({"command": "touch made", "checks": ["true", "true"], "environment": {"services": api}});
        assert_eq!(Project::new().run(keys).ended("failed", "setup_failed").run["attempts"], 1, "{line}");
    }
}
