//! Loops that are made and changed through the API.

use serde_json::json;

use super::{LOOPS, attributes, ended};
use crate::support::{Project, pick, script::scripted, server::Server};

#[test]
fn codex_runs_a_loop_whose_attributes_are_all_live() {
    let model = scripted(100);
    let skill = "---\nname: review\ndescription: Reviews a change.\n---\nReview.\n";
    let project =
        Project::with_files(&[("plugin/skills/review/SKILL.md", skill), ("plugin/skills/other/SKILL.md", skill)]);
    let server = Server::start(project.model(&model).with_agent_cache(), &[]);
    let repo = server.project.path("repo");
    server.rondo(&["sync", repo.to_str().unwrap()]);
    server.ok("POST /experimental/environments", json!({"workspaceName": "default", "name": "ci", "entries": {}}));

    let finding =
        json!({"title": "t", "analysis": "a", "recommendation": "r", "expected_improvement": "e", "evidence": ["e"]});
    let steps =
        format!("[[sh:cat /rondo/skills/review/SKILL.md > seen]] [[tool:mcp__rondo__record_finding {finding} ]]");
    let action = json!({
        "skill": "file:plugin#review", "agent": "codex", "effort": "high", "environment": "ci", "instructions": steps,
        "baseBranch": "main", "timeout": "20m", "tags": ["quality"], "inputs": {"depth": "full"},
        "concurrency": {"keys": ["review"], "mode": "skip"},
    });
    let triggers = json!([
        {"kind": "cron", "name": "leap", "cron": "0 3 29 2 *", "timezone": "Europe/Berlin", "overrides": {"timeout": "3h"}},
        {"kind": "event", "name": "built", "on": ["custom:built"], "when": {"event.ok": true}, "concurrency": {"debounce": "5s"}},
    ]);
    let (status, created) = server.call(
        &server.key,
        &format!("POST {LOOPS}"),
        json!({"key": "review", "action": action, "triggers": triggers}),
    );
    assert_eq!(status, 201, "{created}");
    let id = &created["data"]["id"];
    let path = created["links"]["self"].as_str().unwrap().replace(&server.url, "");
    let (status, request) = server.call(&server.key, &format!("POST {path}/trigger"), json!({}));
    let run = ended(&server, &request["data"]["attributes"]["launchRunId"]);
    assert_eq!(
        (status, pick(&run, "status outcome.status loopId config.triggerSource")),
        (202, json!(["completed", "succeeded", id, "manual"]))
    );
    assert_eq!(server.get("/v1/runs")["runs"][0]["changes"]["files"].as_array().unwrap().len(), 1);

    let mut shown = attributes(&server, id);
    assert!(
        shown["nextRunAt"].as_str().unwrap().ends_with("-02-29T02:00:00Z")
            && shown["project"]["repoUrl"] == json!(repo)
    );
    for pointer in [
        "/nextRunAt",
        "/createdAt",
        "/updatedAt",
        "/project/repoUrl",
        "/createdBy/id",
        "/action/environment/id",
        "/action/instructions",
    ] {
        assert!(shown.pointer_mut(pointer).unwrap().take().is_string(), "{pointer}");
    }
    insta::assert_json_snapshot!(shown);
}
