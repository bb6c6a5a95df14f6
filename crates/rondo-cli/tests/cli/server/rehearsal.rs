//! `rondo rehearse`, on events that a served loop has really had.

use serde_json::json;

use crate::support::{pick, server::Server};

#[test]
fn an_edit_is_compared_with_the_current_revision_and_changes_nothing() {
    let server = Server::new();
    let with = |when, day| json!({"command": "true", "triggers": {"on": "custom:build.*", "when": when}, "concurrency": {"mode": "allow"}, "limits": {"run": {"usd": 2}, "day": day}});
    let post = |branch: &str| {
        server.ok("POST /v1/events", json!({"name": "custom:build.failed", "payload": {"branch": branch}}))
    };
    post("before the loop");
    server.project.write_loop(with(json!({"event.branch": "main"}), json!({})));
    let unsaved = server.rondo(&["rehearse", ".rondo/task.md"]);
    assert_eq!(pick(&unsaved, "proposed.skipped proposed.likely_usd current"), json!([1, null, null]));

    let loop_path = format!("/v1/loops/{}", server.rondo(&["apply", ".rondo/task.md"])["id"].as_str().unwrap());
    for (count, branch) in (1..).zip(["main", "main", "\u{1b}[2Jother", "\u{1b}[2Jother"]) {
        post(branch);
        server.until_fires(&loop_path, count);
        server.patience.wait_until(
            "each admitted event has had its run",
            || server.finished_runs(&loop_path),
            |runs| runs.len() == count.min(2),
        );
    }
    server.project.write_loop(with(json!({"event.branch": {"not": "before the loop"}}), json!({"runs": 3, "usd": 5})));
    let report = server.rondo(&["rehearse", ".rondo/task.md", "--since", "1 hour"]);
    let counts = |tally| pick(&report[tally], "runs skipped refused worst_case_usd");
    assert_eq!([counts("proposed"), counts("current")], [json!([3, 1, 1, 5.0]), json!([2, 3, 0, 4.0])]);
    assert_eq!(pick(&report["changes"][1], "current.reason proposed.reason count"), json!(["filtered", "day_runs", 1]));

    let printed = server.project.rondo(&["rehearse", ".rondo/task.md"]).stdout;
    assert!(
        printed.contains("skipped (filtered) → refused (day_runs): limits.day.runs is 3")
            && !printed.contains('\u{1b}'),
        "{printed}"
    );
    assert_eq!(
        (pick(&server.get(&loop_path), "revision finished_runs"), server.until_fires(&loop_path, 4).len()),
        (json!([1, 2]), 4)
    );
}
