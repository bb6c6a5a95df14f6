//! Runs what waits on a forge or a channel beside the reconciler that wants it, so that one slow service holds up no other.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, PoisonError},
};

use rondo_core::ids::ProjectId;
use rondo_store::DUE_PER_PROJECT;
use tracing::Instrument;

use crate::{App, Wakeup};

/// The names of one reconciler's jobs that are under way. Each project has places of its own, so its hung services
/// delay no other project.
#[derive(Clone, Default)]
pub(super) struct BackgroundJobs(Arc<Mutex<HashMap<ProjectId, HashSet<String>>>>);

impl BackgroundJobs {
    /// Does nothing while a job of this name is under way, or too many of the project's are. The work is then still due
    /// at the next pass.
    pub(super) fn start(
        &self,
        app: &App,
        project: ProjectId,
        name: String,
        job: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let under_way = all.entry(project).or_default();
        if under_way.len() as u64 >= DUE_PER_PROJECT || !under_way.insert(name.clone()) {
            return;
        }
        let app = app.clone();
        let jobs = self.clone();
        let job = tokio::spawn(job.instrument(tracing::info_span!("job", %project, job = name)));
        tokio::spawn(async move {
            let done = job.await.map_err(Into::into).flatten();
            jobs.0.lock().unwrap_or_else(PoisonError::into_inner).entry(project).or_default().remove(&name);
            match done {
                Ok(()) => app.wake(Wakeup::Outside),
                Err(error) => tracing::warn!(%project, job = name, "{error:#}"),
            }
        });
    }
}
