//! The migration that counts runs apart from spend, and leaves a run only with a worker that has taken it up.

use rondo_testkit::Database;
use serde_json::json;

use crate::old_database::{OldDatabase, on_both};

on_both!(run_counts_and_spend_both_survive, only_a_run_that_was_taken_up_keeps_its_worker);

async fn before(database: Database) -> OldDatabase {
    OldDatabase::new(database, 1).await
}

async fn run_counts_and_spend_both_survive(mut db: OldDatabase) {
    for (period, runs, usd) in [("loop a", 7, 300), ("project 1 2026-01-01", 9, 0), ("run b", 1, 20)] {
        db.insert("tallies", json!({"period": period, "runs": runs, "tokens": 1, "usd": usd, "open_calls": 0})).await;
    }
    db.migrate().await;
    assert_eq!(db.pairs("SELECT period, runs FROM run_counts").await, json!({"loop a": 7, "project 1 2026-01-01": 9}));
    assert_eq!(
        db.pairs("SELECT period, usd FROM tallies").await,
        json!({"loop a": 300, "project 1 2026-01-01": 0, "run b": 20})
    );
}

async fn only_a_run_that_was_taken_up_keeps_its_worker(mut db: OldDatabase) {
    db.insert("projects", json!({"id": 1, "org": "default", "limits": {}})).await;
    let loop_ = json!({
        "id": "loop", "project_id": 1, "name": "nightly", "definition": {}, "revision": 1, "state": {},
        "status": "active", "is_troubled": 0, "created_at": 1,
    });
    db.insert("loops", loop_).await;
    for (id, held_in) in [("at work", json!(2)), ("placed anew", json!(1)), ("only placed", json!(null))] {
        let run = json!({
            "id": id, "loop_id": "loop", "project_id": 1, "definition": {}, "status": "running", "progress": {},
            "inputs": {}, "thread": id, "mode": "queue", "lane": "", "periods": "", "ready_at": 0, "runs_on": "",
            "created_at": 1,
            "worker": "a", "stint": 2, "held_in": held_in, "hand_at": 9, "checkpoint": "kept",
        });
        db.insert("runs", run).await;
    }
    db.migrate().await;
    assert_eq!(
        db.pairs("SELECT id, worker FROM runs WHERE hand_over_at IS NULL AND checkpoint = 'kept' AND epoch = 2").await,
        json!({"at work": "a", "placed anew": null, "only placed": null})
    );
}
