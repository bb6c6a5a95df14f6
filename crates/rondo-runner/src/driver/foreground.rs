//! Serves `rondo run`: it takes one run to its end while a person waits, and clears up after earlier runs that were
//! killed.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result, bail};
use rondo_agents::{Purpose, Request};
use rondo_app::{
    fires::{self, FireCall},
    resources::forges::ForgeClient,
    runs,
};
use rondo_core::{
    catalog::resources::ResolvedResources,
    definition::{AgentConfig, Definition, HOST_IMAGE, repo_key},
    delivery::WorkspaceRepo,
    fire::Fire,
    ids::{Home, LoopId, RunId},
    outcome::Reason,
    problem::Problem,
    run::{Base, Run},
};
use rondo_environments::Observer;
use rondo_forge::Checkout;
use rondo_sandbox::remove_tree;
use rondo_store as store;
use tracing::Instrument;

use super::whole_run::drive_to_end;
use crate::{Control, Runner, sweeper};

/// What came of firing a loop in the foreground.
pub enum Fired {
    Ran(Box<Run>),
    Refused(Fire),
}

impl Runner {
    /// Finds what would doom a run before one is recorded or anything is spent. It also installs the agent.
    pub async fn preflight(
        &self,
        definition: &Definition,
        resources: &ResolvedResources,
        control: &Control,
    ) -> Result<()> {
        for builtin in definition.agents().filter_map(AgentConfig::builtin) {
            self.app.upstreams.check(builtin.provider())?;
        }
        let reviewer = definition.reviewer.as_ref().map(|reviewer| (&reviewer.agent, &resources.reviewer));
        for (config, agent) in [(&definition.agent, &resources.agent)].into_iter().chain(reviewer) {
            let Some(agent) = agent else { continue };
            let observer = Observer { on_event: &|event| control.publish(event), halted: control.token() };
            let is_for_image = resources.image.as_ref().is_some_and(|image| image != HOST_IMAGE);
            let request =
                Request { purpose: Purpose::Agent, is_for_image, registries: &resources.registries, observer };
            let installed = self.installer.ensure(agent, request).await?;
            if config.command.is_none() {
                installed.check_default_program()?;
            }
        }
        Ok(())
    }

    /// Changes a run's base so that its result is delivered to the checkout's `origin`.
    pub async fn base_for_delivery(&self, base: Base) -> Result<Base> {
        let checkout = Checkout { root: base.repo.clone() };
        let repo = repo_key(&checkout.origin().await.unwrap_or_default());
        if ForgeClient::find(&self.app, Home::Foreground.project(), &repo).await?.is_none() {
            bail!(Problem::new("no connection serves the checkout's `origin`", "`rondo connections save` makes one"));
        }
        let unpushed =
            || Problem::new("HEAD is not on its branch at `origin`, and would be published too", "push it first");
        let target = Some(checkout.pushed_branch().await.ok_or_else(unpushed)?);
        Ok(Base {
            parts: vec![WorkspaceRepo { repo, commit: base.commit.clone(), target, ..WorkspaceRepo::default() }],
            ..base
        })
    }

    /// Fires the loop and, if that is admitted, takes the run to its end.
    pub async fn run(
        &self,
        definition: &Definition,
        base: Option<&Base>,
        call: &FireCall,
        control: Control,
    ) -> Result<Fired> {
        let id = store::ids::next::<RunId>();
        // The lock is held from before the run exists, so that no other process takes the run for abandoned.
        let _lock = self.run_locks.try_lock(id)?.context("the new run is already claimed")?;
        let fire = fires::fire_in_foreground(&self.app, definition, base, call, id).await?;
        if fire.run_id.is_none() {
            remove_tree(&self.run_locks.folder(id)).await?;
            return Ok(Fired::Refused(fire));
        }
        drive_to_end(self, runs::load(&self.app, id).await?, control)
            .instrument(tracing::info_span!("run", run_id = %id))
            .await?;
        if let Err(error) = self.tidy_after(fire.loop_id).await {
            tracing::warn!("what has expired could not be removed: {error:#}");
        }
        Ok(Fired::Ran(Box::new(runs::view(&self.app, id).await?)))
    }

    /// Does what a server does in the background, since the data folder may have none.
    async fn tidy_after(&self, loop_id: LoopId) -> Result<()> {
        runs::carried::compact(&self.app, loop_id).await?;
        self.app.mirrors.pack_changed().await?;
        sweeper::sweep(self).await
    }

    /// Ends the runs whose process died, keeping their work, and removes the folders that finished runs left behind.
    pub async fn recover(&self) -> Result<Vec<Run>> {
        let unfinished = store::runs::running_in_foreground(&mut self.app.read()).await?;
        let ids: BTreeSet<RunId> = self.run_locks.runs_with_folders()?.chain(unfinished).collect();
        let mut recovered = Vec::new();
        for id in ids {
            // A folder with no run yet belongs to one that is just being admitted, and a served run to its server.
            if !runs::load(&self.app, id).await.is_ok_and(|run| run.home == Home::Foreground) {
                continue;
            }
            // Failing to lock a run means that its own process is alive, and may be removing its folder.
            let Ok(Some(_lock)) = self.run_locks.try_lock(id) else { continue };
            let control = Control::default();
            control.halt(Reason::Interrupted.because("Rondo was killed during the run"));
            if drive_to_end(self, runs::load(&self.app, id).await?, control).await? {
                recovered.push(runs::view(&self.app, id).await?);
            }
        }
        Ok(recovered)
    }

    /// Gives the folder that holds a foreground run's artifacts.
    pub fn artifacts_of(&self, run: RunId) -> PathBuf {
        self.app.blobs.path(&store::runs::artifacts::folder(&self.app.store, run))
    }
}
