//! How many events each sender has tried to send in the current minute, and has had refused in all.

use jiff::Timestamp;
use rondo_core::ids::ProjectId;

use crate::{Conn, Result, Tx, db::sql::sql};

/// Counts one more event, and counts it as refused if it is past `limit`. Gives how many the minute has had.
pub async fn count_event(tx: &mut Tx, project: ProjectId, sender: &str, limit: u64, now: Timestamp) -> Result<u64> {
    sql!(
        "INSERT INTO senders (project_id, name, minute, tried, refused) VALUES ($1, $2, $3, 1, 0)
          ON CONFLICT (project_id, name) DO UPDATE SET minute = $3,
              tried = CASE WHEN senders.minute = $3 THEN senders.tried + 1 ELSE 1 END,
              refused = senders.refused + CASE WHEN senders.minute = $3 AND senders.tried >= $4 THEN 1 ELSE 0 END
          RETURNING tried",
        project,
        sender,
        now.as_second() / 60,
        limit
    )
    .one(tx)
    .await
}

/// Gives the minute in which a sender last sent an event.
pub async fn last_seen(db: &mut Conn, project: ProjectId, sender: &str) -> Result<Option<Timestamp>> {
    sql!("SELECT minute * 60000 FROM senders WHERE project_id = $1 AND name = $2", project, sender).optional(db).await
}

pub async fn refusals(db: &mut Conn, project: ProjectId) -> Result<Vec<(String, u64)>> {
    sql!("SELECT name, refused FROM senders WHERE project_id = $1 AND refused > 0 ORDER BY name", project).all(db).await
}
