//! What model calls may spend, and what they are booked as.

use futures_util::future::join_all;
use rondo_app::budget::{RunBudget, abandon_calls};
use rondo_core::{
    budget::{BudgetRequest, Decision, Scope, charge::Charge},
    ids::{CallId, ProjectId},
    models::usage::{Amount, Usage},
    money::Usd,
    outcome::Reason,
    prices::Price,
    run::Spend,
};
use rondo_testkit::{Database, PRICE, TestApp, granted, model_request, on_both};
use serde_json::json;

use crate::support::{minutes, start_in_foreground};

on_both!(
    racing_reservations_never_pass_a_shared_cap,
    settling_returns_what_was_not_used,
    an_unpriced_call_makes_the_cost_unknown,
    successful_runs_cannot_pass_the_days_budget,
    a_lowered_cap_reaches_a_run_that_is_going_on,
    a_run_that_passes_midnight_spends_from_the_new_day,
    a_halted_run_is_granted_nothing,
);

/// Asks for 1,000 tokens in all.
async fn reserve(budget: &RunBudget, price: Option<Price>) -> Decision<(CallId, u64)> {
    budget.reserve(&BudgetRequest { price, ..model_request(900, 100) }).await.unwrap()
}

async fn racing_reservations_never_pass_a_shared_cap(app: TestApp) {
    let other = app.reopen().await;
    let limits = json!({"day": {"tokens": 5500}});
    let runs = [start_in_foreground(&app, &limits).await, start_in_foreground(&other, &limits).await];
    let budgets = [app.budget(runs[0]).await, other.budget(runs[1]).await];
    let decisions = join_all((0..20).map(|n| reserve(&budgets[n % 2], Some(PRICE)))).await;
    assert_eq!(decisions.iter().filter(|decision| **decision == Decision::WaitForRoom(Scope::Day)).count(), 15);

    // Runs that end with calls still open are booked their estimates, and nobody waits for those any more.
    for run in runs {
        app.finish(run, Reason::Interrupted).await;
    }
    let late = other.budget(start_in_foreground(&other, &limits).await).await;
    let refused = reserve(&late, Some(PRICE)).await;
    assert_eq!(refused, Decision::OverBudget("limits.day.tokens is 5.5k, with 5k used".into()));
}

async fn settling_returns_what_was_not_used(app: TestApp) {
    let other = app.reopen().await;
    let run = start_in_foreground(&app, &json!({"run": {"tokens": 1100}})).await;
    let budget = app.budget(run).await;
    let call = granted(reserve(&budget, Some(PRICE)).await);
    assert_eq!(reserve(&budget, Some(PRICE)).await, Decision::WaitForRoom(Scope::Run));

    let usage = Usage { input: 10, cache_read: 20, cache_write: 25, long_cache_write: 5, output: 40 };
    budget.settle(call, Charge::of_usage(usage, Some(PRICE))).await.unwrap();
    budget.settle(call, Charge::default()).await.unwrap();
    let settled = Spend {
        usd: Some(Usd(100)),
        estimated_usd: Usd(0),
        tokens: 100,
        input_tokens: 10,
        cache_read_tokens: 20,
        cache_write_tokens: 30,
        output_tokens: 40,
        calls: 1,
        estimated: false,
    };
    assert_eq!(other.run(run).await.spend, settled);

    let lost = granted(reserve(&budget, Some(PRICE)).await);
    budget.update(lost, Amount { tokens: 600, usd: Usd(600) }).await.unwrap();
    assert_eq!(other.run(run).await.spend, settled);
    abandon_calls(&app, run).await.unwrap();
    let estimated =
        Spend { usd: Some(Usd(700)), estimated_usd: Usd(600), tokens: 700, calls: 2, estimated: true, ..settled };
    // A settlement that comes after that must not give the reservation back a second time.
    budget.settle(lost, Charge::default()).await.unwrap();
    assert_eq!(other.run(run).await.spend, estimated);
    assert_eq!(
        reserve(&budget, Some(PRICE)).await,
        Decision::OverBudget("limits.run.tokens is 1.1k, with 700 used".into())
    );
}

async fn an_unpriced_call_makes_the_cost_unknown(app: TestApp) {
    let run = start_in_foreground(&app, &json!({})).await;
    let budget = app.budget(run).await;
    assert_eq!(app.run(run).await.spend.usd, Some(Usd(0)));
    for price in [Some(PRICE), None] {
        let call = granted(reserve(&budget, price).await);
        budget.settle(call, Charge::of_usage(Usage { input: 7, ..Usage::default() }, price)).await.unwrap();
    }
    let spend = app.run(run).await.spend;
    assert_eq!((spend.usd, spend.tokens), (None, 14));
}

async fn successful_runs_cannot_pass_the_days_budget(app: TestApp) {
    let limits = json!({"run": {"usd": 0.3}, "day": {"usd": 1}});
    let loop_ = app.create_loop(json!({"triggers": [{"every": "1m"}], "limits": limits})).await;
    for now in minutes(6) {
        app.clock.set(now);
        for run in app.tick().await {
            app.spend(run, 300_000).await;
            app.finish(run, Reason::ChecksPassed).await;
        }
    }
    let restarted = app.reopen().await;
    let loop_ = loop_.through(&restarted);
    app.move_to("01T09:00");
    loop_.fire().await;
    let started = "started admitted 1";
    assert_eq!(loop_.fires().await, [started, started, started, "refused day_budget 3", "refused day_budget 1"]);
    assert_eq!(restarted.inbox().await, ["over_budget"]);
    assert_eq!(restarted.tick_at("02T00:00").await.len(), 1);
}

async fn a_lowered_cap_reaches_a_run_that_is_going_on(app: TestApp) {
    let loop_ = app.create_loop(json!({"limits": {"day": {"tokens": 9000}}})).await;
    let budget = app.budget(loop_.fire_run().await).await;
    let call = granted(reserve(&budget, Some(PRICE)).await);
    budget.settle(call, Charge::of_usage(Usage { input: 1000, ..Usage::default() }, Some(PRICE))).await.unwrap();

    loop_.through(&app.reopen().await).edit(json!({"limits": {"day": {"tokens": 1500}}})).await;
    let refused = reserve(&budget, Some(PRICE)).await;
    assert_eq!(refused, Decision::OverBudget("limits.day.tokens is 1.5k, with 1k used".into()));
}

async fn a_run_that_passes_midnight_spends_from_the_new_day(app: TestApp) {
    let loop_ = app.create_loop(json!({"limits": {"day": {"tokens": 1500}, "total": {"tokens": 2500}}})).await;
    app.move_to("01T23:59:59.999");
    let run = loop_.fire_run().await;
    let budget = app.budget(run).await;
    app.spend(run, 1000).await;
    let refused = reserve(&budget, Some(PRICE)).await;
    assert_eq!(refused, Decision::OverBudget("limits.day.tokens is 1.5k, with 1k used".into()));

    app.move_to("02T00:00");
    app.spend(run, 1000).await;
    app.move_to("03T00:00");
    let refused = reserve(&budget, Some(PRICE)).await;
    assert_eq!(refused, Decision::OverBudget("limits.total.tokens is 2.5k, with 2k used".into()));
}

async fn a_halted_run_is_granted_nothing(app: TestApp) {
    let run = app.create_loop(json!({})).await.fire_run().await;
    let budget = app.budget(run).await;
    granted(reserve(&budget, Some(PRICE)).await);
    rondo_app::runs::cancel(&app, &app.admin, run).await.unwrap();
    assert_eq!(reserve(&budget, Some(PRICE)).await, Decision::Wait);
}

#[tokio::test]
async fn on_postgresql_a_model_call_waits_for_no_scope_and_a_fire_for_no_other_project() {
    let app = TestApp::open(Database::Postgres).await;
    let loop_ = app.create_loop(json!({"concurrency": {"mode": "allow"}})).await;
    let run = loop_.fire_run().await;
    let other_project = app.store.write(rondo_store::Scope::Project(ProjectId(99))).await.unwrap();
    loop_.fire_run().await;
    other_project.commit().await.unwrap();

    let everything = app.store.write(rondo_store::Scope::Installation).await.unwrap();
    app.spend(run, 1000).await;
    // PostgreSQL would have ended this transaction if the call had waited for it.
    everything.commit().await.unwrap();
    assert_eq!(app.run(run).await.spend.tokens, 1000);
}
