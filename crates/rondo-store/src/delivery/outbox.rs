//! The messages that carry notices to other channels than the inbox.

use jiff::Timestamp;
use rondo_core::{
    definition::Destination,
    ids::{Home, NoticeId, OutboxId},
    notices::{MessageState, MessageStatus, Notice},
};

use crate::{
    Conn, Result, Tx,
    db::{
        columns::from_row,
        sql::{first_of_each_project, sql},
    },
};

from_row!(MessageStatus { to, state, tries, error });

from_row! {
    /// A message whose time has come.
    pub struct DueMessage {
        pub id: OutboxId,
        pub home: Home,
        pub destination: Destination,
        pub notice: Notice,
        pub tries: u64,
    }
}

pub async fn insert(tx: &mut Tx, notice: NoticeId, to: &Destination, now: Timestamp) -> Result<()> {
    sql!(
        "INSERT INTO outbox (id, notice_id, destination, state, tries, next_at) VALUES ($1, $2, $3, 'pending', 0, $4)",
        crate::ids::next::<OutboxId>(),
        notice,
        to,
        now
    )
    .run(tx)
    .await
}

pub async fn of_notice(db: &mut Conn, notice: NoticeId) -> Result<Vec<MessageStatus>> {
    sql!(r#"SELECT destination AS "to", state, tries, error FROM outbox WHERE notice_id = $1 ORDER BY id"#, notice)
        .all(db)
        .await
}

/// Lists the next message for each destination, so that a slow one holds up no other.
pub async fn due(db: &mut Conn, now: Timestamp) -> Result<Vec<DueMessage>> {
    let due = "SELECT outbox.*, project_id, project_id AS home, record AS notice
               FROM outbox JOIN notices ON notices.id = notice_id WHERE outbox.id IN (
                   SELECT MIN(outbox.id) FROM outbox JOIN notices ON notices.id = notice_id
                   WHERE next_at IS NOT NULL AND next_at <= $1 GROUP BY project_id, destination)";
    sql!(first_of_each_project(due, "tries, next_at"), now).all_readable(db).await
}

pub async fn next_due(db: &mut Conn, now: Timestamp) -> Result<Option<Timestamp>> {
    sql!("SELECT MIN(next_at) FROM outbox WHERE next_at IS NOT NULL AND next_at > $1", now).one(db).await
}

pub async fn record_try(
    tx: &mut Tx,
    id: OutboxId,
    state: MessageState,
    error: Option<&str>,
    next_at: Option<Timestamp>,
) -> Result<()> {
    sql!(
        "UPDATE outbox SET state = $2, error = $3, next_at = $4, tries = tries + 1 WHERE id = $1",
        id,
        state,
        error,
        next_at
    )
    .run(tx)
    .await
}
