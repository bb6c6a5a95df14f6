//! Fires, runs, and what they do to a loop.

use serde_json::{Value, json};

use super::{LOOPS, User, native_path, run_path, shell};
use crate::support::{
    Project,
    model::{Model, ask},
    pick,
    server::Server,
};

fn callable() -> Value {
    json!({"triggers": [{"type": "api"}]})
}

fn limited(line: &str, limits: Value) -> Value {
    json!({"agent": null, "command": line, "limits": limits})
}

#[test]
fn a_payload_is_announced_small_and_reaches_the_prompt() {
    let server = Server::new();
    let user = User::admin(&server);
    let loop_ = user.make_with(callable(), shell("cat"));
    let line = format!("POST {LOOPS}{}/trigger/", loop_["id"].as_str().unwrap());
    let refusals =
        [String::new(), json!({"a": "x".repeat(65_536)}).to_string()].map(|body| server.send(&server.key, &line, body));
    assert_eq!(refusals.map(|(status, error)| (status, error.as_object().unwrap().len())), [(411, 1), (413, 1)]);
    assert_eq!(user.ok_on(&loop_, "GET runs/", json!({})), json!({"results": [], "next_cursor": null}));

    let run = server.until_status(&run_path(&user.ok_on(&loop_, "POST trigger/", json!({"ticket": 7}))), "finished");
    assert!(run["summary"].as_str().unwrap().contains(r#"{"ticket":7}"#));
}

#[test]
fn a_paused_loop_and_one_whose_owner_has_gone_do_not_run() {
    let server = Server::new();
    let owner = User::member(&server, "owner");
    let admin = User::admin(&server);
    let loop_ = owner.make_with(json!({"visibility": "team"}), shell("sleep 600"));
    assert_eq!(
        pick(&owner.ok_on(&loop_, "POST trigger/", json!({})), "created reason task_id"),
        json!([false, "disabled", null])
    );
    let run = run_path(&owner.start(&loop_));

    for (status, reason) in [("deactivated", "owner_deactivated"), ("removed", "owner_removed_from_org")] {
        server.rondo(&["users", "set", "owner", status]);
        assert_eq!(server.until_status(&run, "finished")["outcome"], "stopped");
        assert_eq!(
            (&admin.read(&loop_)["disabled_reason"], &admin.start(&loop_)["reason"]),
            (&json!(reason), &json!("disabled"))
        );
        admin.ok_on(&loop_, "PATCH", json!({"enabled": true}));
        assert_eq!(
            (&admin.start(&loop_)["reason"], owner.on(&loop_, "GET", json!({})).0),
            (&json!("owner_inactive"), 401)
        );
    }
    admin.ok_on(&loop_, "PATCH", json!({"take_ownership": true}));
    assert_eq!(admin.start(&loop_)["reason"], "created");
}

#[test]
fn the_fifth_fire_with_no_budget_pauses_the_loop() {
    let model = Model::using(100);
    let server = Server::start(Project::new().model(&model), &[]);
    let user = User::admin(&server);
    let loop_ = user.make_with(json!({}), limited(&ask("m", 500, 900), json!({"day": {"tokens": 1900}})));
    assert_eq!(user.finish(&loop_)["outcome"], "unverified");
    for failures in 1..=5 {
        assert_eq!(user.start(&loop_)["reason"], "gate_blocked");
        let reason = (failures == 5).then_some("usage_limited");
        assert_eq!(pick(&user.read(&loop_), "consecutive_failures disabled_reason"), json!([failures, reason]));
    }
    assert!(user.read(&loop_)["last_error"].as_str().unwrap().contains("limits.day.tokens"));
}

#[test]
fn each_overlap_policy_is_followed_and_a_delete_ends_no_run() {
    let server = Server::start(Project::new(), &["--capacity", "8"]);
    let user = User::admin(&server);
    for (policy, reason, first_ends) in
        [("skip", "overlap_skipped", false), ("allow", "created", false), ("cancel_previous", "created", true)]
    {
        let loop_ = user.make_with(json!({"overlap_policy": policy}), shell("sleep 600"));
        let first = user.start(&loop_);
        let second = user.start(&loop_);
        assert_eq!(second["reason"], reason);
        if first_ends {
            server.until_status(&run_path(&first), "finished");
            let cancelled = user.ok_on(&loop_, "GET runs/?status=cancelled", json!({}));
            assert_eq!(
                (&cancelled["results"][0]["id"], &user.read(&loop_)["consecutive_failures"]),
                (&first["task_run_id"], &json!(0))
            );
        } else {
            user.on(&loop_, "DELETE", json!({}));
            assert_eq!(
                (&server.get(&run_path(&first))["status"], &server.get(&native_path(&loop_))["status"]),
                (&json!("running"), &json!("draining"))
            );
        }
    }
}

#[test]
fn a_run_that_hangs_fails_and_frees_the_loop() {
    let server = Server::new();
    let user = User::admin(&server);
    let loop_ = user.make_with(json!({}), limited("sleep 600", json!({"run": {"time": "1s"}})));
    assert_eq!((&user.finish(&loop_)["reason"], &user.start(&loop_)["reason"]), (&json!("timeout"), &json!("created")));
}

#[test]
fn failures_are_counted_until_a_success_and_the_fifth_pauses() {
    let server = Server::new();
    let user = User::admin(&server);
    let loop_ = user.make_with(json!({}), shell("true"));
    let after = |keys: Value| {
        server.ok(&format!("PATCH {}", native_path(&loop_)), keys);
        user.finish(&loop_);
        let shown = user.read(&loop_);
        json!([
            shown["last_run_status"],
            shown["consecutive_failures"],
            shown["last_error"].is_string(),
            shown["disabled_reason"]
        ])
    };
    assert_eq!(after(json!({"setup": "false"})), json!(["failed", 1, true, null]));
    assert_eq!(after(json!({"setup": null})), json!(["completed", 0, false, null]));
    (1..5).for_each(|count| assert_eq!(after(limited("false", json!({"run": {"attempts": 1}})))[1], count));
    assert_eq!(after(json!({})), json!(["failed", 5, true, "repeated_failures"]));
    server.until_notice("has paused itself");
    server.until_notice("had a run fail");

    assert_eq!(
        pick(&user.ok_on(&loop_, "PATCH", json!({"enabled": true})), "disabled_reason consecutive_failures"),
        json!([null, 5])
    );
    assert_eq!(after(json!({})), json!(["failed", 6, true, "repeated_failures"]));
}
