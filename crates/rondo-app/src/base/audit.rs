//! Records who changed or fired what. An entry is written in the transaction of the change itself.

use jiff::Timestamp;
use rondo_core::identity::{
    AuditEntry,
    access::{Author, Caller},
};
use rondo_store as store;
use rondo_store::Tx;

use super::error::Result;

/// The name of whoever acts on a foreground run, which takes opening the data folder.
pub(crate) const OPERATOR: &str = "operator";

pub(crate) async fn record(
    tx: &mut Tx,
    caller: &Caller,
    action: &str,
    subject: impl ToString,
    now: Timestamp,
) -> Result<()> {
    record_by_name(tx, &caller.org, &caller.name, action, subject, now).await
}

/// Records what someone did who may have no key, such as a writer on a forge.
pub(crate) async fn record_by_name(
    tx: &mut Tx,
    org: &str,
    actor: &str,
    action: &str,
    subject: impl ToString,
    now: Timestamp,
) -> Result<()> {
    let entry = AuditEntry {
        id: store::ids::next(),
        actor: actor.to_owned(),
        action: action.to_owned(),
        subject: subject.to_string(),
        created_at: now,
    };
    Ok(store::identity::audit::insert(tx, org, &entry).await?)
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
