//! Records who changed or fired what. An entry is written in the transaction of the change itself.

use jiff::Timestamp;
use rondo_core::identity::{
    AuditEntry,
    access::{Author, Caller},
};
use rondo_store as store;
use rondo_store::Tx;

use super::error::Result;

pub(crate) async fn record(
    tx: &mut Tx,
    caller: &Caller,
    action: &str,
    subject: impl ToString,
    now: Timestamp,
) -> Result<()> {
    let entry = AuditEntry {
        id: store::ids::next(),
        actor: caller.name.clone(),
        action: action.to_owned(),
        subject: subject.to_string(),
        created_at: now,
    };
    Ok(store::identity::audit::insert(tx, &caller.org, &entry).await?)
}

/// What a run writes names the run itself, and so needs no entry.
pub(crate) async fn record_author(
    tx: &mut Tx,
    author: Author<'_>,
    action: &str,
    subject: impl ToString,
    now: Timestamp,
) -> Result<()> {
    match author {
        Author::Person(caller) => record(tx, caller, action, subject, now).await,
        Author::Run { .. } => Ok(()),
    }
}
