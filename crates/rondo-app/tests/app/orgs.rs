//! What another org or project can take of the operator's money and machine.

use std::time::Duration;

use futures_util::future::join_all;
use jiff::SignedDuration;
use rondo_app::{identity::orgs, runs};
use rondo_core::{
    budget::{Allowance, Decision},
    definition::Ceilings,
    identity::access::Denied,
    models::provider::Provider,
    outcome::Reason,
    run::{backoff::Backoff, progress::Progress},
};
use rondo_testkit::{TestApp, loop_edit, model_request, on_both, verdict};
use serde_json::json;

use crate::support::denied;

on_both!(
    another_org_spends_only_its_allowance_of_the_operators_keys,
    a_suspended_org_runs_nothing_until_it_is_resumed,
    only_the_operators_own_loops_pass_the_ceilings,
    a_project_leaves_the_last_slot_to_another_that_has_active_loops,
    an_org_gets_no_more_slots_by_making_projects,
    one_projects_backoffs_delay_no_others,
);

async fn another_org_spends_only_its_allowance_of_the_operators_keys(app: TestApp) {
    let guest = app.other_org("guest").await.caller;
    let loop_ = app.create_loop_as(&guest, loop_edit(json!({"limits": {"day": {"usd": 100_000}}}))).await;
    let run = loop_.fire_run().await;
    let budget = app.budget(run).await;
    let request = model_request(0, 1000);
    let Decision::OverBudget(refusal) = budget.reserve(&request).await.unwrap() else { panic!("it was not refused") };
    assert!(refusal.contains("rondo orgs cap guest"), "{refusal}");

    let allowance = Some(Allowance { usd: None, tokens: Some(3500) });
    assert!(matches!(denied(orgs::update(&app, &guest, "guest", allowance, None).await), Denied::Forbidden(_)));
    orgs::update(&app, &app.admin, "guest", allowance, None).await.unwrap();
    app.spend(run, 1000).await;
    let decisions = join_all((0..9).map(|_| budget.reserve(&request))).await;
    assert_eq!(decisions.iter().filter(|decision| matches!(decision, Ok(Decision::Grant(_)))).count(), 2);

    let with_own_key = app.budget(run).await.with_own_keys(vec![request.provider]);
    assert!(matches!(with_own_key.reserve(&request).await.unwrap(), Decision::Grant(_)));
    app.finish(run, Reason::NoChecks).await;
    let listed = orgs::list(&app, &app.admin).await.unwrap();
    assert_eq!(
        listed.iter().map(|it| (&*it.org.name, it.tokens_today)).collect::<Vec<_>>(),
        [("default", 0), ("guest", 3000)]
    );

    app.move_to("02T00:00");
    app.spend(loop_.fire_run().await, 3500).await;
}

async fn a_suspended_org_runs_nothing_until_it_is_resumed(app: TestApp) {
    let guest = app.other_org("guest").await;
    let loop_ = app.create_loop_as(&guest.caller, loop_edit(json!({"triggers": {"every": "1h"}}))).await;
    let (live, queued) = (loop_.fire_run().await, loop_.fire_run().await);
    orgs::update(&app, &app.admin, "guest", None, Some(true)).await.unwrap();
    app.finish_halted(live).await;
    assert_eq!(json!(app.run(queued).await)["outcome"], "stopped");
    assert!(app.authenticate(&guest.token).await.is_none());
    assert!(app.tick_at("01T01:00").await.is_empty());
    assert_eq!(loop_.fires().await.last().unwrap(), "refused org_suspended 1");

    orgs::update(&app, &app.admin, "guest", None, Some(false)).await.unwrap();
    assert_eq!(app.tick_at("01T02:00").await.len(), 1);
    assert!(matches!(denied(orgs::update(&app, &app.admin, "default", None, Some(true)).await), Denied::Conflict(_)));
}

async fn only_the_operators_own_loops_pass_the_ceilings(app: TestApp) {
    let ceilings = Ceilings { memory: 8 << 30, disk: 30 << 30, processes: 9000, time: Duration::from_hours(2) };
    let app = app.reopen_with(|options| options.settings.ceilings = ceilings).await;
    let greedy =
        json!({"limits": {"run": {"memory": "1000G", "disk": "1000G", "processes": 1_000_000, "time": "300d"}}});
    let callers = [app.other_org("guest").await.caller, app.member("member").await.caller, app.admin.clone()];
    for (caller, is_lowered) in callers.iter().zip([true, true, false]) {
        let run = app.stored_run(app.create_loop_as(caller, loop_edit(greedy.clone())).await.fire_run().await).await;
        let own = &run.definition.limits.run;
        let are_lowered = [
            own.memory == ceilings.memory,
            own.disk == ceilings.disk,
            own.processes == 9000,
            own.time == ceilings.time,
        ];
        assert_eq!((are_lowered, run.progress.notes.len()), ([is_lowered; 4], if is_lowered { 4 } else { 0 }));
    }
}

async fn a_project_leaves_the_last_slot_to_another_that_has_active_loops(app: TestApp) {
    let greedy = app.create_loop(json!({"concurrency": {"mode": "allow"}})).await;
    let modest = app.create_loop_as(&app.other_project().await.caller, loop_edit(json!({}))).await;
    let first = greedy.fire_run().await;
    assert_eq!(verdict(&greedy.fire().await), "queued no_capacity");
    assert_eq!(app.tick().await, [first]);
    let fire = modest.fire().await;
    assert_eq!(verdict(&fire), "started admitted");

    app.finish(fire.run_id.unwrap(), Reason::NoChecks).await;
    modest.command(rondo_core::loops::LoopCommand::Pause).await;
    assert_eq!(app.tick().await.len(), 2);
}

async fn an_org_gets_no_more_slots_by_making_projects(app: TestApp) {
    let guest = app.other_org("guest").await.caller;
    app.create_loop_as(&guest, loop_edit(json!({}))).await;
    app.create_loop(json!({})).await.fire_run().await;
    let second = app.create_loop_as(&app.other_project().await.caller, loop_edit(json!({}))).await;
    assert_eq!(verdict(&second.fire().await), "queued no_capacity");
    orgs::update(&app, &app.admin, "guest", None, Some(true)).await.unwrap();
    assert_eq!(app.tick().await.len(), 2);
}

async fn one_projects_backoffs_delay_no_others(app: TestApp) {
    let guest = app.other_org("guest").await.caller;
    let until = app.now() + SignedDuration::from_mins(10);
    let backoff = Backoff { provider: Some(Provider::Openai), cause: None, reason: Reason::RateLimited, until };
    let mut parked = Vec::new();
    for caller in [&app.admin, &app.admin, &app.admin, &guest] {
        let run = app.create_loop_as(caller, loop_edit(json!({}))).await.fire_run().await;
        runs::queue::back_off(&app, &app.stored_run(run).await, &Progress::default(), &backoff).await.unwrap();
        parked.push(run);
    }
    assert_eq!(json!(app.run(parked[1]).await)["awaits"]["until"], json!(until + SignedDuration::from_secs(2)));
    assert_eq!(json!(app.run(parked[3]).await)["awaits"]["until"], json!(until));
    app.clock.set(until);
    assert_eq!(app.tick().await, [parked[0], parked[3]]);
}
