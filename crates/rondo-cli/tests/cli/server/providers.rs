//! A served run among a provider's refusals.

use axum::response::IntoResponse;
use serde_json::json;

use crate::support::{
    Project,
    model::{Model, ask, error, events, message, post},
    pick,
    server::Server,
};

#[test]
fn a_rate_limit_inside_a_stream_is_free_and_holds_back_only_its_model() {
    let limited = json!({"code": "rate_limit_exceeded", "message": "Please try again in 1h."});
    let model = Model::new(move |request| match request.body["model"].as_str() {
        Some("gpt-6.2-sol") => events(&[json!({"type": "response.failed", "response": {"error": limited}})]),
        _ => message(1, 1),
    });
    let server = Server::start(Project::new().model(&model), &[]);
    let calling = |name: &str| json!({"command": post("/v1/responses", &json!({"model": name}))});
    for _ in 0..2 {
        let waiting = server.until_status(&server.fire(&server.create(calling("gpt-6.2-sol"))), "queued");
        assert_eq!(pick(&waiting, "awaits.reason spend.usd"), json!(["rate_limited", 0.0]));
    }
    assert_eq!((&server.run(calling("gpt-6-luna"))["outcome"], model.calls().len()), (&json!("unverified"), 2));
}

#[test]
fn credit_that_runs_out_with_a_400_makes_the_run_wait_and_counts_no_failure() {
    let model = Model::new(|_| {
        error(400, json!({"type": "invalid_request_error", "message": "Your credit balance is too low"}))
    });
    let server = Server::start(Project::new().model(&model), &[]);
    let loop_path = server.create(json!({"command": format!("{}; exit 1", ask("m", 1, 9))}));
    assert_eq!(server.until_status(&server.fire(&loop_path), "queued")["awaits"]["reason"], "key_rejected");
    server.until_notice("out of credit");
    assert_eq!(server.get(&loop_path)["failures_in_a_row"], 0);
}

#[test]
fn a_request_that_can_never_fit_ends_its_run_and_holds_back_no_other() {
    let model = Model::new(|request| match request.body["max_tokens"].as_u64() {
        Some(9) => message(1, 1),
        _ => (
            [("retry-after", "3600")],
            error(429, json!({"message": "Request too large: Limit 30000, Requested 50000."})),
        )
            .into_response(),
    });
    let server = Server::start(Project::new().model(&model), &[]);
    let run = server.run(json!({"command": format!("while :; do {}; done", ask("m", 1, 50_000))}));
    assert!(run["reason"] == "rate_limited" && run["detail"].as_str().unwrap().contains("Limit 30000"), "{run}");
    assert_eq!(server.run(json!({"command": ask("m", 1, 9)}))["spend"]["tokens"], 2);
}

#[test]
fn a_reservation_is_never_shown_as_spent_and_a_crash_books_only_an_estimate() {
    let model = Model::silent();
    let mut server = Server::start(Project::new().model(&model), &[]);
    let command = format!("[ -e asked ] || {{ touch asked; {}; }}", ask("claude-sonnet-5-5", 9, 128_000));
    let loop_path = server.create(json!({"command": command}));
    let run = server.fire(&loop_path);
    server.patience.wait_for("a call at the model", || model.calls().pop());
    assert_eq!(server.get(&format!("{loop_path}/pull_requests"))["totals"]["usd"], 0.0);

    server.restart();
    let spend = server.patience.wait_until(
        "the call is closed",
        || server.get(&run)["spend"].take(),
        |spend| spend["calls"] == 1,
    );
    // Its reservation was $1.28.
    assert!(spend["usd"] == spend["estimated_usd"] && (0.01..0.3).contains(&spend["usd"].as_f64().unwrap()), "{spend}");
}
