//! Fires, runs, and what they do to a loop.

use rondo_core::outcome::Reason;
use rondo_testkit::{TestApp, on_both};
use serde_json::{Value, json};

use super::requests::{line_for, make, make_with, must, native, on, read, start, start_run};
use crate::client::{pick, server, text};

on_both!(
    a_payload_must_be_announced_and_small,
    the_trigger_route_is_throttled,
    a_key_makes_one_run_and_a_refusal_does_not_use_it_up,
    the_fifth_fire_with_no_budget_pauses_the_loop,
    a_loop_and_the_project_each_have_a_cap_that_refusals_do_not_use,
    each_overlap_policy_holds_and_deleting_a_loop_ends_no_run,
    failures_are_counted_until_a_success_and_the_fifth_pauses,
    runs_come_newest_first_in_pages,
    a_preview_makes_nothing_and_cuts_what_is_too_long,
);

async fn a_payload_must_be_announced_and_small(app: TestApp) {
    let admin = server(app).await;
    let made = make(&admin, json!({"triggers": [{"type": "api"}]})).await;
    for (body, status) in [(String::new(), 411), (json!({"a": "x".repeat(65_536)}).to_string(), 413)] {
        let reply = admin.send(&line_for(&made, "POST trigger/"), &body).await;
        assert_eq!((reply.status, reply.body.as_object().unwrap().len()), (status, 1));
    }
    assert_eq!(must(&admin, &made, "GET runs/", json!({})).await, json!({"results": [], "next_cursor": null}));
}

async fn the_trigger_route_is_throttled(app: TestApp) {
    let admin = server(app).await;
    let made = make(&admin, json!({})).await;
    for earlier in 0..1000 {
        let reply = on(&admin, &made, "POST trigger/", json!({})).await;
        if reply.status == 429 {
            assert!(earlier >= 60, "only {earlier} requests were let through");
            return assert_eq!(pick(&reply.body, "type code"), json!(["throttled_error", "throttled"]));
        }
    }
    panic!("no request was throttled");
}

async fn a_key_makes_one_run_and_a_refusal_does_not_use_it_up(app: TestApp) {
    let admin = server(app).await;
    let made = make(&admin, json!({"triggers": [{"type": "api"}], "overlap_policy": "allow", "enabled": false})).await;
    let retrying = admin.with_header("idempotency-key", "once");
    let fire = async |line| retrying.send(&line_for(&made, line), "{}").await.body;
    assert_eq!(fire("POST run/").await["reason"], "disabled");
    must(&admin, &made, "PATCH", json!({"enabled": true})).await;
    for line in ["POST run/", "POST trigger/"] {
        let mut first = fire(line).await;
        assert_eq!(pick(&first, "created reason"), json!([true, "created"]));
        first["created"] = false.into();
        assert_eq!(fire(line).await, first);
    }
    assert_eq!(must(&admin, &made, "GET runs/", json!({})).await["results"].as_array().unwrap().len(), 2);
}

async fn the_fifth_fire_with_no_budget_pauses_the_loop(app: TestApp) {
    let admin = server(app).await;
    let made = make_with(&admin, json!({}), json!({"limits": {"day": {"tokens": 1900}}})).await;
    let run = start_run(&admin, &made).await;
    admin.app.spend(run, 1000).await;
    admin.app.finish(run, Reason::NoChecks).await;
    for failures in 1..=5 {
        assert_eq!(start(&admin, &made).await["reason"], "gate_blocked");
        let reason = (failures == 5).then_some("usage_limited");
        assert_eq!(pick(&read(&admin, &made).await, "consecutive_failures disabled_reason"), json!([failures, reason]));
    }
    assert!(text(&read(&admin, &made).await["last_error"]).contains("limits.day.tokens"));
}

async fn a_loop_and_the_project_each_have_a_cap_that_refusals_do_not_use(app: TestApp) {
    let admin = server(app).await;
    let unchanged = admin.get(&native(&make(&admin, json!({})).await)).await;
    assert_eq!(unchanged["limits"]["pool"], json!({"name": "posthog", "loops": 100, "runs": 500}));
    let with_low_caps = async || {
        let fields = json!({"triggers": [{"type": "api"}], "overlap_policy": "allow"});
        make_with(&admin, fields, json!({"limits": {"day": {"runs": 2}, "pool": {"runs": 3}}})).await
    };
    let busy = with_low_caps().await;
    let second = with_low_caps().await;
    let fresh = with_low_caps().await;
    let fires = [
        (&busy, "POST run/", "created"),
        (&busy, "POST trigger/", "created"),
        (&busy, "POST run/", "rate_capped"),
        (&busy, "POST trigger/", "rate_capped"),
        (&second, "POST run/", "created"),
        (&fresh, "POST run/", "team_rate_capped"),
    ];
    for (loop_, line, reason) in fires {
        assert_eq!(must(&admin, loop_, line, json!({})).await["reason"], reason);
    }
    assert_eq!(must(&admin, &fresh, "GET runs/", json!({})).await["results"], json!([]));

    // A loop of Rondo's own API is outside the pool.
    let run = admin.fire(&admin.create_loop("native", json!({})).await).await;
    assert!(admin.app.tick().await.contains(&run));
}

async fn each_overlap_policy_holds_and_deleting_a_loop_ends_no_run(app: TestApp) {
    let admin = server(app).await;
    let app = &admin.app;
    for (policy, reason) in [("skip", "overlap_skipped"), ("allow", "created")] {
        let made = make(&admin, json!({"overlap_policy": policy})).await;
        let first = start_run(&admin, &made).await;
        assert_eq!(start(&admin, &made).await["reason"], reason);
        assert_eq!(admin.status(&line_for(&made, "DELETE")).await, 204);
        assert!(app.running().await.contains(&(first, None)));
        assert_eq!(admin.get(&native(&made)).await["status"], "draining");
    }

    let made = make(&admin, json!({"overlap_policy": "cancel_previous"})).await;
    let first = start_run(&admin, &made).await;
    assert_eq!(start(&admin, &made).await["reason"], "created");
    app.finish_halted(first).await;
    let cancelled = must(&admin, &made, "GET runs/?status=cancelled", json!({})).await;
    assert_eq!(cancelled["results"][0]["id"], json!(first));
    assert_eq!(read(&admin, &made).await["consecutive_failures"], 0);
}

async fn failures_are_counted_until_a_success_and_the_fifth_pauses(app: TestApp) {
    let admin = server(app).await;
    let made = make(&admin, json!({})).await;
    let after = async |reason| {
        admin.app.finish(start_run(&admin, &made).await, reason).await;
        let mut shown = read(&admin, &made).await;
        shown["has_error"] = shown["last_error"].is_string().into();
        pick(&shown, "last_run_status consecutive_failures has_error disabled_reason")
    };
    assert_eq!(after(Reason::SetupFailed).await, json!(["failed", 1, true, null]));
    assert_eq!(after(Reason::NoChecks).await, json!(["completed", 0, false, null]));
    for count in 1..5 {
        assert_eq!(after(Reason::AgentError).await, json!(["failed", count, true, null]));
    }
    assert_eq!(after(Reason::AgentError).await, json!(["failed", 5, true, "repeated_failures"]));
    let notices = admin.get("/v1/notices?unread=true").await.to_string();
    assert!(notices.contains("has paused itself") && notices.contains("had a run fail"), "{notices}");

    let resumed = must(&admin, &made, "PATCH", json!({"enabled": true})).await;
    assert_eq!(pick(&resumed, "disabled_reason consecutive_failures"), json!([null, 5]));
    assert_eq!(after(Reason::AgentError).await, json!(["failed", 6, true, "repeated_failures"]));
}

async fn runs_come_newest_first_in_pages(app: TestApp) {
    let admin = server(app).await;
    let made = make(&admin, json!({})).await;
    let mut runs = Vec::new();
    for _ in 0..5 {
        let run = start_run(&admin, &made).await;
        admin.app.finish_with_summary(run, Reason::NoChecks, "Done.").await;
        runs.push(run);
    }
    let mut cursor = json!("undecodable");
    while let Some(after) = cursor.as_str() {
        let mut page = must(&admin, &made, &format!("GET runs/?limit=2&cursor={after}"), json!({})).await;
        for run in page["results"].as_array().unwrap() {
            assert_eq!(
                pick(run, "id status output loop_trigger_id"),
                json!([runs.pop().unwrap(), "completed", {"final_message": "Done."}, null])
            );
        }
        cursor = page["next_cursor"].take();
    }
    assert_eq!(runs, []);
    assert_eq!(on(&admin, &made, "GET runs/?limit=101", json!({})).await.body["code"], "max_value");
}

async fn a_preview_makes_nothing_and_cuts_what_is_too_long(app: TestApp) {
    let admin = server(app).await;
    let made = make(&admin, json!({"enabled": false})).await;
    let preview = async |body| must(&admin, &made, "POST preview/", body).await;
    assert_eq!(
        pick(&preview(json!({})).await, "instructions trigger_type trigger_context"),
        json!(["Audit.", "schedule", "Trigger: schedule\nLoop: Nightly audit\nPrevious fire: none"])
    );
    let context = async |payload: Value| {
        text(&preview(json!({"trigger_type": "api", "payload": payload})).await["trigger_context"]).to_owned()
    };
    assert_eq!(context(json!({})).await, "Trigger: api");
    assert!(context(json!({"b": 1, "a": 2})).await.ends_with("```\n{\n  \"a\": 2,\n  \"b\": 1\n}\n```"));
    assert!(context(json!({"a": "é".repeat(40_000)})).await.ends_with("é\n```\n[truncated at 65536 bytes]"));
    assert_eq!(admin.get(&format!("{}/fires", native(&made))).await["fires"], json!([]));
}
