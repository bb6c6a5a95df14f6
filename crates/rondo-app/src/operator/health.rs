//! Says whether this server is doing its work. Anyone may ask, so it names nothing of any org.

use std::time::Duration;

use serde::Serialize;

use crate::App;

const DATABASE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// The server works but starts no run, for a cause that other servers may share.
    Degraded,
    Draining,
    Failing,
}

/// The serialised names are public.
#[derive(Debug, Serialize)]
pub struct Health {
    pub status: Status,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
}

pub async fn check(app: &App) -> Health {
    let answer = tokio::time::timeout(DATABASE_TIMEOUT, app.store.check_reachable()).await;
    let stalled = app.last_successes.stalled();
    let conditions = [
        (!matches!(answer, Ok(Ok(()))), Status::Failing, "the database does not answer".to_owned()),
        (
            !stalled.is_empty(),
            Status::Failing,
            format!("these reconcilers are stuck or failing: {}", stalled.join(", ")),
        ),
        (app.is_draining(), Status::Draining, "the server is shutting down".to_owned()),
        (!app.starts_runs() && !app.is_draining(), Status::Degraded, "runs cannot be handed to workers".to_owned()),
        (app.disk_is_low(), Status::Degraded, "the disk is nearly full".to_owned()),
    ];
    let (statuses, problems): (Vec<Status>, _) =
        conditions.into_iter().filter(|(applies, ..)| *applies).map(|(_, status, problem)| (status, problem)).unzip();
    Health { status: statuses.first().copied().unwrap_or(Status::Ok), problems }
}
