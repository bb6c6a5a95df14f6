//! Providers that have turned Rondo away. All served runs that share a credential wait together.
//!
//! A credential is named by its provider, and by the org if it is the org's own.

use rondo_core::{outcome::Reason, run::backoff::Backoff};
use rondo_store as store;
use rondo_store::{Scope, Tx, runs::backoffs};

use crate::{App, Result};

/// Gives the wait that is in force for one model of a credential.
pub async fn in_force(app: &App, credential: &str, model: &str) -> Result<Option<Backoff>> {
    let now = app.now();
    let found = backoffs::for_either(&mut app.read(), credential, &model_key(credential, model)).await?;
    Ok(found.into_iter().filter(|backoff| backoff.until > now).max_by_key(|backoff| backoff.until))
}

/// A refused key holds back all of its models, and any other backoff only `model`. A shorter wait does not replace a
/// longer one.
pub async fn begin(app: &App, credential: &str, model: &str, backoff: &Backoff) -> Result<()> {
    let key = if backoff.reason == Reason::KeyRejected { credential.to_owned() } else { model_key(credential, model) };
    let now = app.now();
    let mut tx = app.write(Scope::Installation).await?;
    // Agents choose the names of models, so the waits that are over must not pile up.
    for (other_key, other) in backoffs::list(&mut tx).await? {
        if other.until <= now || (other_key == key && other.until < backoff.until) {
            backoffs::delete(&mut tx, &other_key).await?;
        }
    }
    backoffs::insert(&mut tx, &key, backoff).await?;
    Ok(tx.commit().await?)
}

/// Lets the runs that wait for a working key try again at once, since a key may have been replaced.
pub async fn retry_rejected_keys(app: &App) -> Result<()> {
    let mut tx = app.write(Scope::Installation).await?;
    forget_rejected_keys(&mut tx).await?;
    app.commit_and_wake(tx).await
}

/// Does what [`retry_rejected_keys`] does, as part of a transaction that has the scope of the installation.
pub(crate) async fn forget_rejected_keys(tx: &mut Tx) -> Result<()> {
    backoffs::delete_with_reason(tx, Reason::KeyRejected).await?;
    store::runs::queue::end_backoffs(tx, None, Reason::KeyRejected).await?;
    Ok(())
}

fn model_key(credential: &str, model: &str) -> String {
    format!("{credential}\n{model}")
}
