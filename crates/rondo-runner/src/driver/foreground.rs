//! Serves `rondo run` and the commands that direct its runs: it takes a run to its end while a person waits, and clears
//! up after earlier runs that were killed.

use std::{collections::BTreeSet, fs::File, path::PathBuf};

use anyhow::{Context, Result};
use rondo_agents::{Purpose, Request};
use rondo_app::{
    fires::{self, FireCall},
    runs,
    steering::{
        approvals::{self, Decision},
        messages,
    },
};
use rondo_core::{
    catalog::resources::ResolvedResources,
    definition::{AgentConfig, Definition, HOST_IMAGE},
    fire::Fire,
    ids::{Home, LoopId, RunId},
    outcome::Reason,
    problem::Problem,
    run::{Base, Run},
};
use rondo_environments::Observer;
use rondo_sandbox::remove_tree;
use rondo_store::{self as store, runs::StoredRun};
use tracing::Instrument;

use super::whole_run::drive_to_end;
use crate::{Control, Runner, sweeper};

/// What came of firing a loop in the foreground.
pub enum Fired {
    Ran(Box<Run>),
    /// The fire was refused, or it was a message that has joined a run which another process drives.
    NotRun(Box<Fire>),
}

/// What came of a message that a run had not taken.
enum TakenUp {
    /// This run takes it, and the file is its lock.
    By(RunId, File),
    Refused(Box<Fire>),
    /// There is no such message, or another process is to see to it.
    NotHere,
}

impl Runner {
    /// Finds what would doom a run before one is recorded or anything is spent. It also installs the agents.
    pub async fn preflight(
        &self,
        definition: &Definition,
        resources: &ResolvedResources,
        control: &Control,
    ) -> Result<()> {
        for builtin in definition.agents().filter_map(AgentConfig::builtin) {
            self.app.upstreams.check(builtin.provider())?;
        }
        let reviewer = definition.reviewer.as_ref().map(|it| (&it.agent, resources.agents.reviewer.as_ref()));
        let working =
            definition.working_agents().map(|config| (config, resources.agents.for_agent(config, definition)));
        for (config, agent) in working.chain(reviewer).collect::<Vec<_>>() {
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

    /// Fires the loop and, if that is admitted, takes the run to its end.
    pub async fn run(
        &self,
        definition: &Definition,
        base: Option<&Base>,
        call: &FireCall,
        control: Control,
    ) -> Result<Fired> {
        let (id, lock) = self.lock_new_run()?;
        let fire = fires::fire_in_foreground(&self.app, definition, base, call, id).await?;
        if fire.run_id.is_none() {
            remove_tree(&self.run_locks.folder(id)).await?;
            return Ok(Fired::NotRun(Box::new(fire)));
        }
        self.drive_line(id, lock, &control).await
    }

    /// Sends a message to a foreground run. Unless another process has that run, it then takes the run, or the one that
    /// continues it, to its end.
    pub async fn reply(&self, run: &StoredRun, text: &str, control: Control) -> Result<Fired> {
        let fire = messages::send_in_foreground(&self.app, run, text).await?;
        let Some(taker) = fire.run_id else { return Ok(Fired::NotRun(Box::new(fire))) };
        Ok(match self.take_up_stranded(taker).await? {
            TakenUp::By(id, lock) => self.drive_line(id, lock, &control).await?,
            TakenUp::Refused(refused) => Fired::NotRun(refused),
            TakenUp::NotHere => Fired::NotRun(Box::new(fire)),
        })
    }

    /// Approves or rejects a foreground run's result, and does what follows from that.
    pub async fn decide(&self, id: RunId, decision: Decision<'_>, control: Control) -> Result<Fired> {
        let lock = self.lock_idle_run(id).await?;
        approvals::decide_in_foreground(&self.app, id, decision).await?;
        self.drive_line(id, lock, &control).await
    }

    /// Offers a finished foreground run's patch as a pull request.
    pub async fn deliver(&self, run: &StoredRun, control: Control) -> Result<Fired> {
        let lock = self.lock_idle_run(run.id).await?;
        runs::deliver_in_foreground(&self.app, run).await?;
        self.drive_line(run.id, lock, &control).await
    }

    /// Takes a locked run to its end, and then each run that a message starts as the one before it ends.
    async fn drive_line(&self, mut id: RunId, mut lock: File, control: &Control) -> Result<Fired> {
        loop {
            // A limit halts only the run that has reached it, and a signal whichever is going on.
            let driven = drive_to_end(self, runs::load(&self.app, id).await?, control.for_part());
            driven.instrument(tracing::info_span!("run", run_id = %id)).await?;
            // The lock goes first, so that a message is taken up either here or by whoever has stored it.
            drop(lock);
            let next = if control.ending().is_none() { self.take_up_stranded(id).await? } else { TakenUp::NotHere };
            let TakenUp::By(next, next_lock) = next else { break };
            id = next;
            lock = next_lock;
        }
        let run = runs::view(&self.app, id).await?;
        if let Err(error) = self.tidy_after(run.loop_id).await {
            tracing::warn!("what has expired could not be removed: {error:#}");
        }
        Ok(Fired::Ran(Box::new(run)))
    }

    /// Goes on with a run that has ended or waits and has left a message, unless another process holds it.
    async fn take_up_stranded(&self, id: RunId) -> Result<TakenUp> {
        if store::runs::messages::author_of_stranded(&mut self.app.read(), id).await?.is_none() {
            return Ok(TakenUp::NotHere);
        }
        let Some(own_lock) = self.run_locks.try_lock(id)? else { return Ok(TakenUp::NotHere) };
        let (next, next_lock) = self.lock_new_run()?;
        let fire = messages::take_up_stranded(&self.app, id, Some(next)).await?;
        let taker = fire.as_ref().and_then(|fire| fire.run_id);
        for unused in [id, next].into_iter().filter(|unused| Some(*unused) != taker) {
            self.run_locks.remove_if_only_locked(unused)?;
        }
        Ok(match (taker, fire) {
            (Some(taker), _) => TakenUp::By(taker, if taker == id { own_lock } else { next_lock }),
            (None, Some(refused)) => TakenUp::Refused(Box::new(refused)),
            (None, None) => TakenUp::NotHere,
        })
    }

    /// The lock is held from before the run exists, so that no other process takes the run for abandoned.
    fn lock_new_run(&self) -> Result<(RunId, File)> {
        let id = store::ids::next();
        Ok((id, self.run_locks.try_lock(id)?.context("the new run is already claimed")?))
    }

    /// Locks a run for a delivery or a decision, and fetches its base, which the mirror may have let go since.
    async fn lock_idle_run(&self, id: RunId) -> Result<File> {
        let is_held = || Problem::new("another `rondo` command is at work on the run", "wait for that to end");
        let lock = self.run_locks.try_lock(id)?.ok_or_else(is_held)?;
        if let Some(base) = runs::load(&self.app, id).await?.base.filter(|base| !self.app.mirrors.has(base)) {
            self.app.mirrors.fetch(&base).await?;
        }
        Ok(lock)
    }

    /// Does what a server does in the background, since the data folder may have none.
    async fn tidy_after(&self, loop_id: LoopId) -> Result<()> {
        runs::carried::compact(&self.app, loop_id).await?;
        runs::conversations::remove_expired(&self.app).await?;
        self.app.mirrors.pack_changed().await?;
        sweeper::sweep(self).await
    }

    /// Ends the runs whose process died, keeping their work, and removes the folders that finished runs left behind.
    pub async fn recover(&self) -> Result<Vec<Run>> {
        approvals::process_due(&self.app).await?;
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
