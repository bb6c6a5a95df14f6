//! One loop in all the APIs at once.

use serde_json::{Value, json};

use super::{
    posthog::{User, native_path},
    tessl::{LOOPS, attributes, register_agent},
};
use crate::support::{Project, github::GitHub, pick, server::Server};

#[test]
fn one_loop_runs_an_agent_of_runloops_registry_and_is_read_through_every_api() {
    let server = Server::new();
    let posthog = User::admin(&server);
    register_agent(&server, "head -1");
    let loop_ = posthog.make(json!({"visibility": "team", "triggers": [{"type": "api"}]}));
    let id = loop_["id"].as_str().unwrap();
    server.ok(&format!("PATCH {LOOPS}/{id}"), json!({"action": {"agent": "tessl"}}));
    posthog.ok_on(&loop_, "POST trigger/", json!({}));
    let run = &server.until_runs(&native_path(&loop_), 1)[0];
    assert_eq!(
        (&run["summary"], &run["agent"]),
        (&json!("Audit."), &server.get("/v1/agents?name=tessl")["agents"][0]["name"])
    );

    let ceo = format!("/api/v1/orgs/default/loops/{id}");
    server.ok(&format!("POST {ceo}/signal"), json!({"signal_type": "pause"}));
    assert_eq!(pick(&server.get(&ceo), "label status step"), json!(["Nightly audit", "paused", 1]));
    assert_eq!(
        pick(&attributes(&server, &loop_["id"]), "label status runCount"),
        json!(["Nightly audit", "paused", 1])
    );
    assert_eq!(
        pick(&server.get(&native_path(&loop_)), "label status finished_runs"),
        json!(["Nightly audit", "paused", 1])
    );
    assert_eq!(
        pick(&posthog.read(&loop_), "name enabled last_run_status"),
        json!(["Nightly audit", false, "completed"])
    );
}

#[test]
fn an_edit_through_one_api_never_drops_what_another_has_set() {
    let github = GitHub::start();
    let server = github.serve(Project::new(), json!({"poll": "off"}));
    let posthog = User::admin(&server);
    let keys = json!({
        "name": "whole", "agent": "claude@2.1.0", "effort": "minimal", "instructions": "Do it.", "skill": "changelog", "checks": ["true"],
        "repos": [{"repo": github.repo, "base": "main"}, server.project.path("repo")], "context": "notes", "inputs": {"a": "1"},
        "concurrency": {"mode": "join", "debounce": "1h"}, "limits": {"run": {"usd": 1}}, "notify": ["inbox"], "tags": "one",
        "deliver": {"as": "pull_request", "gates": ["legal"], "allow": ["comment"]},
        "triggers": [
            {"name": "hourly", "cron": "0 0 1 1 *", "catch_up": "1h", "with": {"effort": "max"}},
            {"name": "labeled", "on": "github:issues.labeled", "when": {"label": "fix"}, "senders": ["anyone"]},
            {"name": "built", "on": "custom:built"},
            {"name": "off", "every": "1d", "enabled": false},
        ],
    });
    let loop_ = server.ok("POST /v1/loops", keys.clone());
    let tessl = format!("PATCH {LOOPS}/{}", loop_["id"].as_str().unwrap());
    let path = native_path(&loop_);
    let current = || server.get(&format!("{path}/revisions"))["revisions"][0]["definition"].take();

    let theirs = attributes(&server, &loop_["id"]);
    server.ok(
        &tessl,
        ["key", "label", "description", "action", "triggers"]
            .into_iter()
            .map(|key| (key, theirs[key].clone()))
            .collect(),
    );
    posthog.ok_on(&loop_, "PATCH", posthog.read(&loop_));
    assert_eq!(current(), keys);

    let mut ours = posthog.read(&loop_);
    let mut theirs = attributes(&server, &loop_["id"])["triggers"].take();
    theirs[0]["cron"] = "0 0 2 1 *".into();
    server.ok(&tessl, json!({"action": {"timeout": "1h", "workdir": "api"}, "triggers": theirs}));
    ours["triggers"][0]["config"]["cron_expression"] = "0 0 3 1 *".into();
    ours["triggers"][1]["config"]["events"] = json!(["pull_request"]);
    posthog.ok_on(
        &loop_,
        "PATCH",
        json!({"triggers": ours["triggers"], "behaviors": {"watch_ci": false}, "overlap_policy": "allow",
                                        "notifications": {"push": {"events": ["run_failed"]}}}),
    );
    let after = current();
    let trigger =
        |name: &str| after["triggers"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap_or(&Value::Null);
    assert_eq!(pick(trigger("hourly"), "cron catch_up with"), json!(["0 0 3 1 *", "1h", {"effort": "max"}]));
    assert_eq!(
        pick(trigger("labeled"), "on when.label senders"),
        json!([["github:pull_request.*"], "fix", ["anyone"]])
    );
    assert_eq!([trigger("built"), trigger("off")], [&keys["triggers"][2], &keys["triggers"][3]]);
    assert_eq!(
        pick(&after, "limits.run repos.0 repos.1 deliver.gates deliver.watch_ci concurrency notify.0.on checks"),
        json!([{"usd": 1, "time": "1h"}, {"repo": github.repo, "base": "main", "workdir": "api"}, keys["repos"][1], ["legal"], false,
               {"mode": "allow", "debounce": "1h"}, ["failed", "stopped", "completed"], ["true"]])
    );
}
