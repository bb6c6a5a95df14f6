//! Makes the ids of new rows. Lists and queues are ordered by id, so each id is greater than all before it, whatever
//! the clock does.
//!
//! An id is a version 7 UUID while the clock is ahead of the latest id. Otherwise it counts on from that id.

use std::sync::{Mutex, PoisonError};

use uuid::Uuid;

use super::{conn::Conn, error::Result, sql::sql};

/// The tables in which the order of rows decides what happens.
const ORDERED: [&str; 4] = ["loops", "events", "fires", "runs"];
/// The other tables that are listed by id. Any change that a person makes has an entry in the audit log.
const LISTED: [&str; 6] = ["audit", "notices", "outbox", "context_entries", "observations", "pulls"];

static LATEST: Mutex<u128> = Mutex::new(0);

pub fn next<Id: From<Uuid>>() -> Id {
    let by_clock = Uuid::now_v7().as_u128();
    // The step is random, so that two servers which count on from one id do not make the same.
    let step = 1 + u128::from(by_clock as u32);
    let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    *latest = if by_clock > *latest { by_clock } else { latest.saturating_add(step) };
    Uuid::from_u128(*latest).into()
}

/// Makes the next ids greater than those that other servers have stored. Call it in a transaction that orders rows.
pub async fn catch_up(db: &mut Conn) -> Result<()> {
    if db.is_shared { advance_past(db, &ORDERED).await } else { Ok(()) }
}

/// Makes the next ids greater than those that an earlier process has stored.
pub(crate) async fn resume(db: &mut Conn) -> Result<()> {
    advance_past(db, &[&ORDERED[..], &LISTED].concat()).await
}

async fn advance_past(db: &mut Conn, tables: &[&str]) -> Result<()> {
    let queries: Vec<String> = tables.iter().map(|table| format!("SELECT MAX(id) FROM {table}")).collect();
    let greatest: Vec<Option<String>> = sql!(queries.join(" UNION ALL ")).all(db).await?;
    let stored = greatest.iter().flatten().filter_map(|id| id.parse::<Uuid>().ok());
    let stored = stored.filter(|id| id.get_version_num() == 7).map(|id| id.as_u128());
    let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    *latest = stored.fold(*latest, u128::max);
    Ok(())
}
