//! What a served `tessl.json` does.

use serde_json::{Value, json};

use super::{LOOPS, attributes, ended, register_agent};
use crate::support::{Project, patience, pick, server::Server};

const SKILL: &str = "---\nname: fix\ndescription: Fixes it.\n---\nFix.\n";

fn serve(manifest: Value, files: &[(&str, &str)]) -> Server {
    let manifest = manifest.to_string();
    let server = Server::start(
        Project::with_files(&[&[("tessl.json", manifest.as_str()), ("skills/fix/SKILL.md", SKILL)], files].concat()),
        &[],
    );
    server.rondo(&["sync", "."]);
    server
}

fn id_of(server: &Server, key: &str) -> Value {
    server.get(&format!("{LOOPS}?filter[key]={key}"))["data"][0]["id"].take()
}

fn trigger(server: &Server, name: &str, body: Value) -> Value {
    server.ok(&format!("POST /experimental/projects/1/actions/{name}/trigger"), body)["data"]["attributes"].take()
}

#[test]
fn a_run_reads_and_writes_tessls_files_and_none_reaches_its_patch() {
    let hook = "echo \"$SKILL $INPUTS $(grep -c ticket \"$TRIGGER_EVENTS\")\" > hooked";
    let manifest = json!({"triggers": {"filed": {"on": ["custom:filed"], "action": {
        "skill": "file:./skills/fix", "agent": "tessl-agent", "instructions": "Be brief.", "inputs": {"n": "{{ event.ticket }}"},
    }}}});
    let server = serve(manifest, &[(".tessl/cloud-launch-setup.sh", hook), ("launch-result.json", "committed\n")]);
    register_agent(
        &server,
        r#"cat hooked .cloud-launch/{instructions.md,inputs.json,trigger-events.json} | tr -d ' \n' > $RONDO_OUT/seen
        echo changed >> .cloud-launch/inputs.json; echo '!.cloud-launch' > .gitignore
        echo "{\"status\": \"succeeded\", \"summary\": \"$TESSL_LAUNCH_RUN_ID\", \"output\": {\"n\": 1}}" > launch-result.json"#,
    );
    server.ok("POST /v1/events", json!({"name": "custom:filed", "payload": {"ticket": 7}}));
    let id = id_of(&server, "filed");
    let run = &server.until_runs(&format!("/v1/loops/{}", id.as_str().unwrap()), 1)[0];
    assert_eq!(
        pick(run, "summary changes.files_changed changes.files.0.path"),
        json!([run["id"], 1, ".gitignore"]),
        "{run}"
    );
    assert_eq!(
        server.get(&format!("/v1/runs/{}/artifacts/seen", run["id"].as_str().unwrap())),
        r#"file:skills/fix{"n":"7"}1Bebrief.{"n":"7"}[{"event":"custom:filed","payload":{"ticket":7}}]"#
    );
    assert_eq!(
        pick(&ended(&server, &run["id"]), "label result.output config.triggerSource"),
        json!(["filed", {"n": 1}, "webhook"])
    );

    let commit = server.project.git(&["rev-parse", "HEAD"]);
    assert_eq!(
        pick(
            &attributes(&server, &id),
            "source.declaredIn source.commit.sha label createdBy.kind action.resolvedSkill.description"
        ),
        json!(["triggers", commit.trim(), "filed", "project", "Fixes it."])
    );
}

#[test]
fn params_overlays_and_overrides_shape_each_run() {
    let action = |overlays: Value, selectors: Value| {
        json!({"skill": "file:skills/fix", "agent": "tessl", "instructions": "plain", "overlays": overlays, "selectOverlays": selectors,
               "params": {"size": {"type": "string", "actionOnly": true}, "note": {"type": "string", "optional": true}}})
    };
    let manifest = json!({
        "actions": {
            "by-name": action(json!({"large": {"instructions": "careful"}}), json!(["{{ inputs.size }}"])),
            "by-when": action(json!([{"when": {"inputs.size": {"in": ["large"]}}, "instructions": "careful"}]), Value::Null),
        },
        "triggers": {"filed": {"on": ["custom:filed"], "action": {"use": "by-when", "instructions": "own", "inputs": {"size": "large", "note": "n"}}}},
    });
    let server = serve(manifest, &[]);
    register_agent(&server, "cat .cloud-launch/{instructions.md,inputs.json} | tr -d ' \\n'");
    for name in ["by-name", "by-when"] {
        let said = |body| ended(&server, &trigger(&server, name, body)["launchRunId"])["summary"].take();
        assert_eq!(["small", "large"].map(|size| said(json!({"inputs": {"size": size}}))), ["plain{}", "careful{}"]);
        assert_eq!(said(json!({"inputs": {"size": "large"}, "instructions": "asked"})), "asked{}");
        assert_eq!(pick(&trigger(&server, name, json!({})), "verdict code"), json!(["refused", "missing_input"]));
    }
    server.ok("POST /v1/events", json!({"name": "custom:filed"}));
    let id = id_of(&server, "by-when");
    assert_eq!(
        server.until_runs(&format!("/v1/loops/{}", id.as_str().unwrap()), 4)[3]["summary"],
        r#"own{"note":"n"}"#
    );
    assert_eq!(pick(&attributes(&server, &id), "runNow triggers.0.overrides.instructions"), json!([false, "own"]));
}

#[test]
fn events_join_a_waiting_run_and_manual_runs_do_not() {
    let action = json!({"skill": "file:skills/fix", "agent": "tessl"});
    let server = serve(
        json!({"actions": {"fix": action}, "triggers": {"filed": {"on": ["custom:filed"], "action": "fix"}}}),
        &[],
    );
    register_agent(&server, "sleep 600");
    (0..3).for_each(|_| drop(server.ok("POST /v1/events", json!({"name": "custom:filed"}))));
    let loop_path = format!("/v1/loops/{}", id_of(&server, "fix").as_str().unwrap());
    assert_eq!(server.until_fires(&loop_path, 3), ["started admitted", "queued busy", "joined waiting"]);
    let [one, again, other] =
        ["a", "a", "b"].map(|id| trigger(&server, "fix", json!({"requestId": id}))["launchRunId"].take());
    assert!(one == again && one != other && other.is_string());
}

#[test]
fn what_is_missing_is_a_recorded_refusal_that_says_how_to_supply_it() {
    let manifest = json!({
        "environment": "Shared CI",
        "actions": {"audit": {"skill": "acme/tools@1.2.0#fix", "agent": "tessl"}},
        "triggers": {"filed": {"on": ["custom:filed"], "action": "audit", "when": {"event.by": "{{ linear.tesslApp.userId }}"}}},
    });
    let server = serve(manifest, &[]);
    let id = id_of(&server, "audit");
    let mut count = 0;
    let mut refusal = || {
        server.ok("POST /v1/events", json!({"name": "custom:filed", "payload": {"by": "made-up-id"}}));
        count += 1;
        server.until_fires(&format!("/v1/loops/{}", id.as_str().unwrap()), count);
        attributes(&server, &id)["triggers"][0]["lastRefusal"]["message"].to_string()
    };
    assert!(refusal().contains("`rondo connections save NAME FILE`"));
    server.ok(
        "PUT /v1/connections/linear",
        json!({"type": "linear", "url": server.url, "token": "made-up", "accounts": {"tesslApp": "made-up-id"}}),
    );
    assert!(refusal().contains("`rondo environments save "));
    server.ok(
        "POST /experimental/environments",
        json!({"workspaceName": "default", "name": "Shared CI", "envFile": "A=1"}),
    );
    assert!(refusal().contains("`rondo agents add "));
    register_agent(&server, "true");
    assert!(refusal().contains("`rondo skills upload FOLDER`"));
    assert_eq!(server.get(LOOPS)["data"][0]["attributes"]["triggers"][0]["lastRefusal"], Value::Null);
    server.rondo(&["skills", "upload", "skills/fix"]);
    assert_eq!(refusal(), "null");

    let registry = json!({"workspace": "acme", "tile": "tools", "version": "1.2.0"});
    let resolved =
        json!({"kind": "registry", "name": "fix", "registry": registry, "path": null, "description": "Fixes it."});
    assert_eq!(
        pick(&attributes(&server, &id), "action.resolvedSkill triggers.0.when"),
        json!([resolved, {"event.by": "{{ linear.tesslApp.userId }}"}])
    );
    server.patience.wait_until(
        "no warning is left",
        || server.rondo(&["sync"])["warnings"].take(),
        |warnings| *warnings == json!([]),
    );
}

#[test]
fn a_schedule_fires_and_says_when_it_last_did() {
    let server = serve(
        json!({"schedules": {"often": {"cron": "* * * * *", "skill": "file:skills/fix", "agent": "tessl"}}}),
        &[],
    )
    .with_patience(patience::TIMER);
    register_agent(&server, r#"echo '{"status": "no_action", "reason": "All is well."}' > launch-result.json"#);
    let id = id_of(&server, "often");
    let run = &server.until_runs(&format!("/v1/loops/{}", id.as_str().unwrap()), 1)[0];
    assert_eq!(
        pick(&ended(&server, &run["id"]), "outcome.status summary config.triggerSource"),
        json!(["no_action", "All is well.", "scheduled"])
    );
    let shown = attributes(&server, &id);
    assert!(shown["triggers"][0]["lastRunAt"].is_string() && shown["source"]["declaredIn"] == "schedules");
}

#[test]
fn tessls_files_are_also_in_a_workdir_and_reach_no_patch() {
    let action = json!({"skill": "file:skills/fix", "agent": "tessl", "workdir": "app"});
    let server = serve(json!({"actions": {"fix": action}}), &[("app/main.txt", "")]);
    register_agent(
        &server,
        r#"cp .cloud-launch/inputs.json seen; echo '{"summary": "From the folder."}' > launch-result.json"#,
    );
    let run = server
        .until_status(&server.fire(&format!("/v1/loops/{}", id_of(&server, "fix").as_str().unwrap())), "finished");
    assert_eq!(
        pick(&run, "summary changes.files_changed changes.files.0.path"),
        json!(["From the folder.", 1, "app/seen"])
    );
}
