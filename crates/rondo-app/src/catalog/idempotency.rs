//! Writes that a client may send again, because it did not hear the answer.

use jiff::{SignedDuration, Timestamp};
use rondo_core::identity::access::{Caller, KeyScope};
use rondo_store::{Scope, Tx, catalog::replays};
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use crate::{App, Result, base::audit};

const REMEMBERED_FOR: SignedDuration = SignedDuration::from_hours(24);

/// Who asks for a write.
#[derive(Clone, Debug)]
pub struct WriteContext {
    pub caller: Caller,
    /// The client's id for the request, which is the same in each try.
    pub request_id: Option<String>,
}

/// A write that has not been done before.
pub(super) struct FirstTry<'a> {
    pub(super) tx: Tx,
    pub(super) now: Timestamp,
    caller: &'a Caller,
    action: &'static str,
    request: Option<String>,
}

pub(super) enum Begun<'a, T> {
    FirstTry(FirstTry<'a>),
    Answered(T),
}

/// `about` is the name or the id that the request gave.
pub(super) async fn begin<'a, T: DeserializeOwned>(
    app: &App,
    context: &'a WriteContext,
    action: &'static str,
    about: &str,
) -> Result<Begun<'a, T>> {
    let caller = &context.caller;
    caller.needs(KeyScope::Write)?;
    let digest = |id| hex::encode(Sha256::digest(format!("{} {action} {about:?} {id}", caller.actor)));
    let request = context.request_id.as_ref().map(digest);
    let mut tx = app.write(Scope::Installation).await?;
    if let Some(request) = &request
        && let Some(answer) = replays::find(&mut tx, request).await?
    {
        return Ok(Begun::Answered(serde_json::from_value(answer)?));
    }
    Ok(Begun::FirstTry(FirstTry { tx, now: app.now(), caller, action, request }))
}

impl FirstTry<'_> {
    /// Commits the write together with its answer and its entry in the audit log.
    pub(super) async fn commit<T: Serialize>(mut self, subject: impl ToString, answer: T) -> Result<T> {
        if let Some(request) = &self.request {
            replays::delete_before(&mut self.tx, self.now - REMEMBERED_FOR).await?;
            replays::insert(&mut self.tx, request, &serde_json::to_value(&answer)?, self.now).await?;
        }
        audit::record(&mut self.tx, self.caller, self.action, subject, self.now).await?;
        self.tx.commit().await?;
        Ok(answer)
    }
}

/// Begins a write, or returns from the calling function with the answer that the same request got before.
macro_rules! begin_or_replay {
    ($app:expr, $context:expr, $action:expr, $about:expr) => {
        match $crate::catalog::idempotency::begin($app, $context, $action, $about).await? {
            $crate::catalog::idempotency::Begun::FirstTry(write) => write,
            $crate::catalog::idempotency::Begun::Answered(answer) => return Ok(answer),
        }
    };
}
pub(super) use begin_or_replay;
