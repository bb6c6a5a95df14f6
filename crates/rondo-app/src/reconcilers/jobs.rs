//! Runs what waits on a forge or a channel beside the reconciler that wants it, so that one slow service holds up no other.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, PoisonError},
};

use tracing::Instrument;

use crate::{App, Wakeup};

const MOST_AT_ONCE: usize = 16;

/// The jobs of one reconciler that are under way, by name.
#[derive(Clone, Default)]
pub(super) struct BackgroundJobs(Arc<Mutex<HashSet<String>>>);

impl BackgroundJobs {
    /// Does nothing while a job of this name is under way, or too many are. The work is then still due at the next pass.
    pub(super) fn start(
        &self,
        app: &App,
        name: String,
        job: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) {
        let mut under_way = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if under_way.len() >= MOST_AT_ONCE || !under_way.insert(name.clone()) {
            return;
        }
        let app = app.clone();
        let jobs = self.clone();
        let job = tokio::spawn(job.instrument(tracing::info_span!("job", job = name)));
        tokio::spawn(async move {
            let done = job.await.map_err(Into::into).flatten();
            jobs.0.lock().unwrap_or_else(PoisonError::into_inner).remove(&name);
            match done {
                Ok(()) => app.wake(Wakeup::Outside),
                Err(error) => tracing::warn!(job = name, "{error:#}"),
            }
        });
    }
}
