//! Launch runs, environments and findings.

use serde_json::json;

use super::{LOOPS, ended, refusal, register_agent};
use crate::support::{pick, server::Server};

const RUNS: &str = "/experimental/launch-runs";

#[test]
fn a_launch_run_belongs_to_no_loop_and_can_be_read_resumed_and_cancelled() {
    let server = Server::new();
    register_agent(
        &server,
        "[ $RONDO_INPUT_mode = quick ] || sleep 600; echo $STAGE $(cat status.txt) $(grep -c parentLaunchRunId $TRIGGER_EVENTS)",
    );
    let environment = json!({"workspaceName": "default", "name": "ci", "envFile": "STAGE=blue\r\n"});
    let environment = server.ok("POST /experimental/environments", environment)["data"]["id"].take();
    server.project.git(&["tag", "v1"]);
    server.project.commit(&[("status.txt", "later\n")]);
    let mut body = json!({"workspaceName": "default", "skill": "changelog", "repo": server.project.path("repo"), "agent": "tessl",
                          "snapshot": "v1", "environmentId": environment, "inputs": {"mode": "quick"}, "label": "Once", "metadata": {"a": 1}});
    let (status, created) = server.call(&server.key, &format!("POST {RUNS}"), body.clone());
    let path = format!("{RUNS}/{}", created["data"]["id"].as_str().unwrap_or_else(|| panic!("{created}")));
    assert_eq!(
        (status, pick(&ended(&server, &created["data"]["id"]), "status label summary metadata loopId config.skillRef")),
        (201, json!(["completed", "Once", "blue broken 0", {"a": 1}, null, "changelog"]))
    );
    assert!(
        server
            .get(&format!("{path}/logs"))
            .as_str()
            .unwrap()
            .contains("{\"type\":\"log\",\"text\":\"blue broken 0\"}\n")
    );
    assert_eq!(
        ended(&server, &server.ok(&format!("POST {path}/resume"), json!({}))["data"]["id"])["summary"],
        "blue broken 1"
    );

    body["inputs"]["mode"] = "slow".into();
    let slow = server.ok(&format!("POST {RUNS}"), body.clone())["data"]["id"].take();
    assert_eq!(pick(&server.get(&format!("{RUNS}?status=pending")), "meta.count data.0.id"), json!([1, slow]));
    server.ok(&format!("POST {RUNS}/{}/cancel", slow.as_str().unwrap()), json!({}));
    assert_eq!((&ended(&server, &slow)["status"], &server.get(LOOPS)["data"]), (&json!("cancelled"), &json!([])));

    body["skill"] = "acme/unknown".into();
    assert!(refusal(&server, &format!("POST {RUNS}"), body).contains("`rondo skills upload FOLDER`"));
}

#[test]
fn a_finding_is_observed_linked_and_starts_the_loop_that_waits_for_one() {
    let server = Server::new();
    register_agent(&server, "grep -o tessl:finding.created $TRIGGER_EVENTS");
    let triage = json!({"key": "triage", "action": {"skill": "issue-triage", "agent": "tessl"}, "triggers": [{"name": "new", "on": ["tessl:finding.created"]}]});
    let triage = server.ok(&format!("POST {LOOPS}"), triage)["data"].take();
    let findings =
        format!("/experimental/projects/{}/findings", triage["attributes"]["project"]["id"].as_str().unwrap());
    let seen = json!({"observedAt": "2026-01-02T03:04:05Z", "evidence": ["log line"]});
    let mut new = json!({"schemaVersion": 1, "title": "t", "analysis": "a", "recommendation": "r", "expectedImprovement": "e", "tags": ["ci"], "observations": [seen]});
    let path =
        server.ok(&format!("POST {findings}"), new.clone())["links"]["self"].as_str().unwrap().replace(&server.url, "");
    assert_eq!(
        server.until_runs(&format!("/v1/loops/{}", triage["id"].as_str().unwrap()), 1)[0]["summary"],
        "tessl:finding.created"
    );

    let observed =
        server.ok(&format!("PATCH {path}"), json!({"observations": [{"evidence": ["again"]}]}))["data"]["attributes"]
            .take();
    assert_eq!(
        pick(&observed, "observations.0.observedAt observations.1.evidence"),
        json!([seen["observedAt"], ["again"]])
    );
    let link = json!({"type": "ticket", "url": "https://example.com/1"});
    server.ok(&format!("POST {path}/links"), link.clone());
    assert_eq!(
        ["open", "in-progress"]
            .map(|state| server.get(&format!("{findings}?filter[state]={state}&tag=ci"))["meta"]["count"].take()),
        [0, 1]
    );
    assert_eq!(server.ok(&format!("DELETE {path}/links"), link)["data"]["attributes"]["state"], "open");

    new["observations"] = json!([seen, seen]);
    assert!(refusal(&server, &format!("POST {findings}"), new).starts_with("Bad Request observations: "));
}
