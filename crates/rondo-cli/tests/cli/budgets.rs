//! Caps that hold with no help from the agent.

use axum::{Json, response::IntoResponse};
use rustix::process::Signal;
use serde_json::json;

use crate::support::{
    Project,
    model::{Model, ask, endless_silence, message},
    patience,
};

/// A price list in which 100,000 tokens of any kind cost a dollar.
const PRICES: &str = "[models]\ndear = { input = 10, output = 10 }";

fn endlessly(call: &str) -> String {
    format!("while :; do {call}; echo call >> calls.txt; done")
}

#[test]
fn a_cap_acts_before_the_call_that_would_pass_it() {
    // Each call costs $0.20, nearly all of it for input, so a third cannot be made to fit.
    let model = Model::using(19_700);
    let project = Project::new().model(&model);
    project.write("data/prices.toml", PRICES);
    let ran = project.run(json!({"command": endlessly(&ask("dear", 19_700, 300)), "limits": {"run": {"usd": 0.5}}}));
    let ran = ran.ended("failed", "over_budget");

    assert_eq!((model.calls().len(), &ran.run["spend"]["usd"]), (2, &json!(0.4)));
    assert_eq!(ran.text("detail"), "limits.run.usd is $0.50, with $0.40 used, and the next request did not fit");
    assert!(ran.patch().contains("+call\n+call\n") && ran.file("transcript.log").contains("}} 402\n"));
}

#[test]
fn spend_is_visible_while_the_run_goes_on() {
    let model = Model::using(700);
    let project = Project::new().model(&model);
    project.write("data/prices.toml", PRICES);
    let running = project.start(json!({"command": format!("{}; sleep 900", ask("dear", 700, 300))}));
    running.until_it_says("spent so far: $0.01, 1k tokens");
}

#[test]
fn tokens_hold_a_model_that_has_no_price() {
    let model = Model::new(|_| message(59_000, 1000));
    let ran = Project::new()
        .model(&model)
        .run(json!({"command": endlessly(&ask("flat-rate", 9, 1000)), "limits": {"run": {"tokens": "100k"}}}));
    let ran = ran.ended("failed", "over_budget");

    assert_eq!((model.calls().len(), &ran.run["spend"]["usd"]), (2, &json!(null)));
    assert!(ran.stderr.contains("cost unknown") && !ran.stderr.contains("$0"));
}

#[test]
fn a_written_dollar_limit_is_refused_for_a_model_that_has_no_price() {
    let model = Model::using(10);
    let project = Project::new().model(&model);
    let named = json!({"agent": "claude", "model": "dear", "limits": {"day": {"usd": 1}}});
    project.run(named).refused(&["task.md:4: limits.day.usd", "no known price", "prices.toml"]);

    let unnamed = json!({"command": ask("dear", 9, 100), "limits": {"day": {"usd": 1}}});
    assert!(project.run(unnamed.clone()).ended("failed", "unpriced_model").text("detail").contains("prices.toml"));
    assert_eq!(model.calls().len(), 0);

    project.write("data/prices.toml", PRICES);
    assert_eq!(project.run(unnamed).ended("unverified", "no_checks").run["spend"]["usd"], 0.0011);
}

#[test]
fn parallel_runs_use_most_of_a_shared_cap_and_never_more() {
    let model = Model::using(100);
    let project = Project::new().with_patience(patience::FLOOD).model(&model);
    let lanes = format!("for lane in 1 2 3; do {} & done; wait", endlessly(&ask("m", 9, 1000)));
    project.write_loop(json!({"command": format!("until [ -e go ]; do sleep 0.01; done; {lanes}"), "limits": {"day": {"tokens": 50_000}}}));
    let runs = [(); 3].map(|()| project.start_again());
    runs.iter().for_each(|running| running.until_it_says("Attempt 1"));
    let workspaces = std::fs::read_dir(project.path("data/runs")).unwrap();
    workspaces.for_each(|run| std::fs::write(run.unwrap().path().join("agent/work/go"), "").unwrap());
    runs.into_iter().for_each(|running| drop(running.wait().ended("failed", "over_budget")));

    let served: u64 = model.calls().iter().map(|call| 100 + call.body["max_tokens"].as_u64().unwrap()).sum();
    assert!((49_000..=50_000).contains(&served), "{served}");
}

#[test]
fn the_output_limit_is_lowered_but_never_under_the_thinking_budget() {
    let model = Model::new(|request| {
        if request.is_token_count() { Json(json!({"input_tokens": 84})).into_response() } else { message(84, 16) }
    });
    let project = Project::new().model(&model);
    let thinking = ask("m", 9000, 64_000).replace(r#"{"model""#, r#"{"thinking":{"budget_tokens":4800},"model""#);
    let command = format!("{}; {thinking}", ask("m", 9000, 64_000));
    project.run(json!({"command": command, "limits": {"run": {"tokens": 5000}}})).ended("failed", "over_budget");

    // By its bytes the first request would not have fitted at all.
    assert_eq!(model.calls().iter().map(|call| &call.body["max_tokens"]).collect::<Vec<_>>(), [4900]);
}

#[test]
fn a_refusal_ends_the_run_even_if_the_agent_succeeds() {
    let model = Model::using(10);
    let keys = json!({"command": format!("{}; touch done", ask("m", 9, 500)), "checks": ["true"], "limits": {"run": {"tokens": 0}}});
    assert_eq!(Project::new().model(&model).run(keys).ended("failed", "over_budget").changed(), ["done"]);
}

#[test]
fn a_reservation_survives_kill_9_and_nobody_waits_for_it() {
    let model = Model::silent();
    let project = Project::new().model(&model);
    let running = project.start(json!({"command": ask("m", 9, 900), "limits": {"total": {"tokens": 1500}}}));
    project.patience.wait_for("a call at the model", || model.calls().pop());
    let waiting = project.start_again();
    waiting.until_it_says("Attempt 1");
    running.signal(Signal::KILL);

    waiting.wait().ended("failed", "over_budget");
    assert_eq!(model.calls().len(), 1);
}

#[test]
fn a_counting_route_that_stalls_is_given_up() {
    let model = Model::new(|_| endless_silence());
    let project = Project::new().model(&model).with_patience(patience::TIMER);
    project.run(json!({"command": ask("m", 9, 900), "limits": {"run": {"tokens": 5}}})).ended("failed", "over_budget");
    assert_eq!((model.count(|request| request.is_token_count()), model.calls().len()), (1, 0));
}

#[test]
fn a_proxys_timeouts_are_booked_as_estimates_that_count_against_the_cap() {
    let model = Model::new(|_| axum::http::StatusCode::GATEWAY_TIMEOUT.into_response());
    let keys = json!({"command": endlessly(&ask("m", 9, 200)), "limits": {"run": {"tokens": 1500}}});
    assert_eq!(Project::new().model(&model).run(keys).ended("failed", "over_budget").run["spend"]["estimated"], true);
    assert_eq!(model.calls().len(), 3);
}

#[test]
fn a_run_past_the_loops_limit_is_refused() {
    let project = Project::new();
    project.run(json!({"command": "true", "limits": {"total": {"runs": 1}}})).ended("unverified", "no_checks");
    let refused = project.start_again().wait();
    assert_eq!((refused.exit, refused.text("code")), (1, "total_runs"));
    assert!(refused.stderr.contains("limits.total.runs is 1, with 1 used"));
}
