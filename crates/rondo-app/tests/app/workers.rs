//! How workers claim runs and lose them, on PostgreSQL.

use std::time::Duration;

use futures_util::future::{join, join_all};
use rondo_app::cluster::{
    claims::{Claimant, claim},
    workers::register,
};
use rondo_core::{budget::charge::Charge, cluster::NotClaimed, ids::RunId};
use rondo_store::cluster::workers::Registration;
use rondo_testkit::{Database, TestApp, granted, model_request};
use serde_json::json;

async fn start_worker(app: &TestApp) -> String {
    let worker = Registration {
        name: "one".into(),
        labels: Vec::new(),
        capacity: 99,
        lease: Duration::from_hours(1),
        is_draining: false,
        hindrance: None,
    };
    register(app, &worker).await.unwrap()
}

async fn epoch_for(app: &TestApp, run: RunId, lease_token: &str) -> Result<u64, NotClaimed> {
    let claimant = Claimant { name: "one", lease_token, labels: &[], has_slot: true };
    claim(app, run, &claimant).await.unwrap().map(|claim| claim.assignment.epoch)
}

#[tokio::test]
async fn a_process_whose_name_was_taken_gets_none_of_its_successors_runs() {
    let app = TestApp::open(Database::Postgres).await;
    let old = start_worker(&app).await;
    let run = app.create_loop(json!({})).await.fire_run().await;
    let epoch = epoch_for(&app, run, &old).await.unwrap();
    assert_eq!(epoch_for(&app, run, &old).await, Ok(epoch));

    let new = start_worker(&app).await;
    assert_eq!(epoch_for(&app, run, &new).await, Ok(epoch + 1));
    assert_eq!(epoch_for(&app, run, &old).await, Err(NotClaimed::Elsewhere));
}

#[tokio::test]
async fn closing_a_lost_workers_calls_fails_no_live_call() {
    let app = TestApp::open(Database::Postgres).await;
    let app = app.reopen_with(|options| options.settings.capacity = 99).await;
    let mut lease = start_worker(&app).await;
    let (mut lost, mut live) = (Vec::new(), Vec::new());
    for name in ["a", "b", "c"] {
        let loop_ = app.create_loop(json!({"name": name, "concurrency": {"mode": "allow"}})).await;
        lost.push(loop_.fire_run().await);
        live.push(app.budget(loop_.fire_run().await).await);
    }
    // A run that is interrupted more often is ended.
    for _ in 0..3 {
        for run in &lost {
            epoch_for(&app, *run, &lease).await.unwrap();
            granted(app.budget(*run).await.reserve(&model_request(1, 1)).await.unwrap());
        }
        let calls = join_all(live.iter().map(async |budget| {
            for _ in 0..10 {
                let call = granted(budget.reserve(&model_request(1, 1)).await.unwrap());
                budget.settle(call, Charge::default()).await.unwrap();
            }
        }));
        (lease, _) = join(start_worker(&app), calls).await;
    }
    for run in lost {
        assert_eq!(app.run(run).await.spend.calls, 3);
    }
}
