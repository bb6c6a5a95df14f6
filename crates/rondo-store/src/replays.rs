//! Writes that a client may send again, because it did not hear the answer.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rondo_core::access::{Caller, KeyScope};
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use sqlx::{Any, Transaction};

use crate::{Store, audit, columns::Columns};

const REMEMBERED_FOR: SignedDuration = SignedDuration::from_hours(24);

/// Who asks for a write, and when.
#[derive(Clone, Debug)]
pub struct Writing {
    pub caller: Caller,
    /// The same in each try of one request.
    pub request_id: Option<String>,
    pub now: Timestamp,
}

/// A write that has not been done before.
pub(crate) struct Fresh<'a> {
    pub(crate) tx: Transaction<'static, Any>,
    writing: &'a Writing,
    action: &'static str,
    request: Option<String>,
}

pub(crate) enum Begun<'a, T> {
    Fresh(Fresh<'a>),
    Answered(T),
}

impl Store {
    /// `about` is the name or id that the request gave.
    pub(crate) async fn begin_once<'a, T: DeserializeOwned>(
        &self,
        writing: &'a Writing,
        action: &'static str,
        about: &str,
    ) -> Result<Begun<'a, T>> {
        writing.caller.needs(KeyScope::Write)?;
        let digest = |id| hex::encode(Sha256::digest(format!("{} {action} {about:?} {id}", writing.caller.actor)));
        let mut tx = self.write().await?;
        let request = writing.request_id.as_ref().map(digest);
        let earlier = sqlx::query("SELECT answer FROM replays WHERE request = $1").bind(request.clone());
        Ok(match earlier.fetch_optional(&mut *tx).await? {
            Some(row) => Begun::Answered(row.json("answer")?),
            None => Begun::Fresh(Fresh { tx, writing, action, request }),
        })
    }
}

impl Fresh<'_> {
    /// Commits the write together with its answer and its entry in the audit log.
    pub(crate) async fn commit<T: Serialize>(mut self, subject: impl ToString, answer: T) -> Result<T> {
        let Writing { caller, now, .. } = self.writing;
        if let Some(request) = self.request {
            let forget = sqlx::query("DELETE FROM replays WHERE created_at < $1");
            forget.bind((*now - REMEMBERED_FOR).as_millisecond()).execute(&mut *self.tx).await?;
            let insert = sqlx::query("INSERT INTO replays (request, answer, created_at) VALUES ($1, $2, $3)");
            let insert = insert.bind(request).bind(serde_json::to_string(&answer)?).bind(now.as_millisecond());
            insert.execute(&mut *self.tx).await?;
        }
        audit::record(&mut self.tx, caller, self.action, subject, *now).await?;
        self.tx.commit().await?;
        Ok(answer)
    }
}

/// Begins a write, or returns from the calling function with the answer that it got before.
macro_rules! once {
    ($store:expr, $writing:expr, $action:expr, $about:expr) => {
        match $store.begin_once($writing, $action, $about).await? {
            $crate::replays::Begun::Fresh(fresh) => fresh,
            $crate::replays::Begun::Answered(answer) => return Ok(answer),
        }
    };
}

pub(crate) use once;
