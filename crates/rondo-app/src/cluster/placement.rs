//! Keeps each run that should be going on with one living worker.

use async_trait::async_trait;
use rondo_core::{
    cluster::Placement,
    run::progress::{Progress, Step},
};
use rondo_store as store;
use rondo_store::{
    Scope,
    cluster::{
        assignments,
        signals::{self, Channel},
    },
};

use crate::{App, Result, free_slots::FreeSlots, runs};

/// How a run reaches the worker that it has been assigned to.
#[async_trait]
pub trait Handover: Send + Sync {
    /// It must be safe to repeat.
    async fn hand_over(&self, placement: &Placement) -> anyhow::Result<()>;

    /// Finds out whether runs can be handed over at all.
    async fn check(&self) -> anyhow::Result<()>;
}

/// Gives the id of the installation that shares the database, which the first caller founds.
pub async fn installation_id(app: &App) -> Result<String> {
    Ok(store::cluster::installation::join(&app.store, &app.blobs).await?)
}

/// Finishes the runs that were halted before any worker took them up. They have no work to save.
pub(crate) async fn finish_withdrawn(app: &App) -> Result<()> {
    for (id, ending) in assignments::withdraw_halted(&app.store).await? {
        let run = runs::load(app, id).await?;
        runs::finish(app, &run, &Progress { step: Step::Finish, ending: Some(ending), ..run.progress.clone() }, &[])
            .await?;
    }
    Ok(())
}

/// Finds workers for the running runs that have none.
pub(crate) async fn assign_running(app: &App) -> Result<()> {
    if assignments::unassigned(&mut app.read()).await?.is_empty() {
        return Ok(());
    }
    let mut tx = app.write(Scope::Installation).await?;
    let mut slots = FreeSlots::read(app, &mut tx).await?;
    let mut has_assigned = false;
    for run in assignments::unassigned(&mut tx).await? {
        let last_worker = run.last_worker.as_deref();
        if run.halt.is_some() {
            has_assigned |= slots.take_any(&mut tx, run.id, last_worker).await?;
            signals::send(&mut tx, Channel::Halts, None).await?;
        } else {
            has_assigned |= slots.take(&mut tx, run.id, run.runs_on.as_deref(), last_worker).await?;
        }
    }
    if has_assigned { app.commit_and_wake(tx).await } else { Ok(tx.commit().await?) }
}
