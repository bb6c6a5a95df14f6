//! A run's record, from its start to its end.

use rondo_app::runs;
use rondo_core::{
    outcome::{Outcome, Reason},
    run::{Artifact, ArtifactKind, RunStatus, progress::Progress},
};
use rondo_store as store;
use rondo_testkit::{Database, Installation, TestApp, ended, on_both};
use serde_json::json;

use crate::support::start_in_foreground;

on_both!(a_run_keeps_its_definition_and_finishes_once, a_run_that_keeps_being_interrupted_is_ended);

#[tokio::test]
async fn two_processes_can_open_a_new_database_at_once() {
    for database in [Database::Sqlite, Database::Postgres] {
        let installation = Installation::new(database);
        let open = || installation.open(installation.options());
        let (one, other) = tokio::join!(open(), open());
        for app in [one, other] {
            assert_eq!(store::runs::running(&mut app.read()).await.unwrap(), []);
            assert!(app.data.0.starts_with(installation.folder().canonicalize().unwrap()));
            assert_eq!(app.data.database().exists(), database == Database::Sqlite);
        }
    }
}

async fn a_run_keeps_its_definition_and_finishes_once(app: TestApp) {
    let other = app.reopen().await;
    let first = app.stored_run(start_in_foreground(&app, &json!({"run": {"attempts": 7}})).await).await;
    let second = app.stored_run(start_in_foreground(&app, &json!({})).await).await;
    assert_eq!(first.loop_id, second.loop_id);
    assert_eq!(other.stored_run(first.id).await.definition.limits.run.attempts, 7);

    let artifacts = [Artifact::new("a.md", ArtifactKind::File, 1 << 33, "x")];
    app.move_to("01T12:00");
    let finished_at = app.now();
    runs::finish(&app, &first, &ended(Reason::ChecksPassed), &artifacts).await.unwrap();
    app.move_to("01T13:00");
    runs::finish(&other, &first, &ended(Reason::Timeout), &artifacts).await.unwrap();
    store::runs::save_progress(&other.store, first.id, &Progress::default()).await.unwrap();

    let run = other.run(first.id).await;
    assert_eq!(run.status, RunStatus::Finished);
    assert_eq!((run.outcome, run.finished_at), (Some(Outcome::Verified), Some(finished_at)));
    assert_eq!((run.summary.as_str(), run.base_commit.as_deref()), ("naïve '; --", Some("abc")));
    assert_eq!(run.artifacts, artifacts);
    assert_eq!(store::runs::running_in_foreground(&mut app.read()).await.unwrap(), [second.id]);
}

async fn a_run_that_keeps_being_interrupted_is_ended(app: TestApp) {
    let run = app.create_loop(json!({})).await.fire_run().await;
    for interruption in 1..=4 {
        let is_hopeless = runs::interrupt(&app, run).await.unwrap();
        let (_, halt) = app.running().await.remove(0);
        assert_eq!(is_hopeless, interruption == 4);
        assert_eq!(halt.map(|ending| ending.reason), is_hopeless.then_some(Reason::Interrupted));
    }
}
