//! The database is lost in the middle of a model call's accounts. A call that stayed open would hold up every request
//! near the cap.

use axum::{http::StatusCode, response::IntoResponse};
use serde_json::json;

use crate::support::{
    Project,
    cluster::Cluster,
    model::{Model, ask, message},
    patience, pick,
    services::Installation,
};

/// Spends up to a cap. The first time that a call's row meets `change`, the database performs `harm`.
fn assert_metered_exactly(change: &str, harm: &str, meanwhile: impl FnOnce(&Installation)) {
    let model =
        Model::new(
            |request| if request.is_token_count() { StatusCode::NOT_FOUND.into_response() } else { message(900, 100) },
        );
    let mut cluster = Cluster::new(Project::new().model(&model));
    let server = cluster.server();
    let _worker = cluster.worker("");
    cluster.installation.query(&format!(
        "CREATE SEQUENCE turns;
         CREATE FUNCTION harm() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM {}; RETURN NULL; END';
         CREATE TRIGGER harm AFTER {change} ON model_calls WHEN (nextval('turns') = 1) EXECUTE FUNCTION harm()",
        harm.replace('\'', "''")
    ));
    let command = format!("while :; do {}; done", ask("m", 900, 100));
    let run = server.api.fire(&server.api.create(json!({"command": command, "limits": {"run": {"tokens": 5000}}})));
    meanwhile(&cluster.installation);

    let finished = server.api.until_status(&run, "finished");
    let calls = model.calls().iter().filter(|request| !request.is_token_count()).count();
    assert!(calls > 1);
    assert_eq!(pick(&finished, "reason spend.tokens spend.estimated"), json!(["over_budget", calls * 1000, false]));
}

#[test]
fn a_settlement_that_is_cut_off_is_made_again() {
    assert_metered_exactly("UPDATE", "pg_terminate_backend(pg_backend_pid())", |_| {});
}

#[test]
fn a_reservation_whose_commit_is_never_answered_is_given_back() {
    // The transaction is committed, and then waits for a standby that does not exist.
    assert_metered_exactly("INSERT", "set_config('synchronous_commit', 'on', true)", |installation| {
        let cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                   WHERE wait_event = 'SyncRep' AND datname = current_database()";
        patience::FAILOVER.wait_until(
            "the waiting commit is cut off",
            || installation.query(cut),
            |answer| answer == "t\n",
        );
    });
}
