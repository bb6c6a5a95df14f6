//! One placing of a run on this worker, and the gate at which its driver waits between two steps.

use std::{fs::File, time::Duration};

use anyhow::Result;
use rondo_core::{cluster::Assignment, run::progress::Step};
use rondo_store as store;
use tokio::sync::watch;

use crate::{Control, Runner, workspace::Workspace};

pub(crate) struct AssignedRun {
    pub(crate) ticket: Assignment,
    pub(crate) gate: Gate,
    pub(crate) checkpoint_every: Duration,
}

/// Holds nothing while a step is being taken.
#[derive(Clone, Default)]
pub(crate) struct Gate(watch::Sender<Option<Passage>>);

#[derive(Clone, Copy)]
pub(super) enum Passage {
    Before(Step),
    Over,
    Interrupted,
}

impl AssignedRun {
    /// Tells the database that this worker has the run, before any of its sandboxes starts.
    pub(crate) async fn claim(&self, runner: &Runner, control: &Control) -> Result<File> {
        let Assignment { run, epoch: stint } = self.ticket;
        let taken = store::cluster::assignments::take_up(&runner.app.store, run).await?;
        taken.halt.into_iter().for_each(|ending| control.halt(ending));
        let claim = runner.claims.wait_for(run).await?;
        if taken.workspace_epoch.is_none() {
            Workspace::new(runner.claims.folder(run), None, None, &runner.app.mirrors).mark_as_built_in(stint)?;
        }
        Ok(claim)
    }
}

impl Gate {
    pub(crate) async fn pass(&self, next: Step) {
        self.0.send_replace(Some(Passage::Before(next)));
        let _ = self.0.subscribe().wait_for(Option::is_none).await;
    }

    /// Opens it if the driver is waiting, and gives where the driver is after that step.
    pub(super) async fn let_through(&self) -> Passage {
        self.0.send_if_modified(|at| at.take_if(|at| matches!(at, Passage::Before(_))).is_some());
        self.0.subscribe().wait_for(Option::is_some).await.ok().and_then(|at| *at).unwrap_or(Passage::Interrupted)
    }

    pub(super) fn end(&self, how: Passage) {
        self.0.send_replace(Some(how));
    }
}
