//! One try at a served run, in the server itself or on a worker: from what is stored of it to its end, or its next wait.

use std::time::Duration;

use anyhow::{Context, Result};
use rondo_app::{budget, is_cut_off, runs};
use rondo_core::{ids::RunId, outcome::Reason, run::progress::Progress, text};
use rondo_store as store;
use rondo_store::{StoreError, runs::StoredRun};
use tokio::time::Instant;
use tracing::Instrument;

use crate::{Control, Runner, driver, runner::unless_cut_off};

/// Before a run whose driver failed is tried again.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

pub(crate) enum Served {
    Finished,
    /// It waits in the queue, or is another's now.
    PutDown,
    /// It is still running, and needs another try.
    Interrupted,
}

impl Runner {
    pub(crate) async fn serve(&self, run: RunId, control: Control) -> Served {
        // A task of its own, so that a panic counts as an interruption like any other failure.
        let runner = self.clone();
        let span = tracing::info_span!(parent: None, "run", run_id = %run);
        let driven = tokio::spawn(async move { runner.take_up(run, control).await }.instrument(span)).await;
        let error = match driven.map_err(Into::into).flatten() {
            Ok(served) => return served,
            Err(error) if matches!(error.downcast_ref(), Some(StoreError::Superseded)) => return Served::PutDown,
            Err(error) => error,
        };
        tracing::error!(run_id = %run, "{error:#}");
        // An outage is no fault of the run's, and does not count against it.
        if is_cut_off(&error) {
            let _ = budget::abandon_calls(&self.app, run).await;
        } else if runs::interrupt(&self.app, run).await.unwrap_or(false) && self.give_up(run, &error).await.is_ok() {
            return Served::PutDown;
        }
        tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        Served::Interrupted
    }

    async fn take_up(&self, id: RunId, control: Control) -> Result<Served> {
        let _claim = match &self.assigned {
            Some(stint) => stint.claim(self, &control).await?,
            None => self.claims.claim(id)?.context("another process holds the run")?,
        };
        let mut run = runs::load(&self.app, id).await?;
        let began = Instant::now();
        let timer = driver::start_timer(self, &run, &run.progress, &control);
        let fetched = control.token().run_until_cancelled(self.fetch_base(&mut run, &control)).await;
        drop(timer);
        run.progress.elapsed += began.elapsed();
        if let Some(Err(error)) = fetched {
            let mut progress = run.progress.clone();
            if let Some(park) = self.wait_for_forge(&run, &mut progress, &error) {
                return Ok(runs::queue::back_off(&self.app, &run, &progress, &park).await.map(|()| Served::PutDown)?);
            }
            control.halt(Reason::SetupFailed.because(unless_cut_off(error)?));
        }
        let loop_id = run.loop_id;
        if !self.complete(run, control).await? {
            return Ok(Served::PutDown);
        }
        tracing::info!(run_id = %id, %loop_id, "the run has finished");
        Ok(Served::Finished)
    }

    async fn fetch_base(&self, run: &mut StoredRun, control: &Control) -> Result<()> {
        match &run.base {
            Some(base) if self.assigned.is_some() && !self.app.mirrors.has(base) => self.regain_base(run, base).await?,
            None if !run.definition.repos.is_empty() && !run.progress.is_redelivery => match self.base(run).await? {
                Some(base) => store::runs::set_base(&self.app.store, run.id, run.base.insert(base)).await?,
                None => control.halt(Reason::NoChange.because("the pull request is no longer open")),
            },
            Some(_) | None => {}
        }
        Ok(())
    }

    /// Finishes a run that cannot even store its artifacts, so that it holds up no stop. Its folder stays.
    async fn give_up(&self, run: RunId, error: &anyhow::Error) -> Result<()> {
        let ending = Reason::InternalError.because(text::one_line(&format!("{error:#}"), 1000));
        let run = runs::load(&self.app, run).await?;
        Ok(runs::finish(&self.app, &run, &Progress { ending: Some(ending), ..run.progress.clone() }, &[]).await?)
    }
}
