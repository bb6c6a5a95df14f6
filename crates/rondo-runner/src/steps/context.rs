//! Holds what the steps of one run share, and lets them wait for work in a way that a halt cuts short.

use std::{
    fs::File,
    path::PathBuf,
    pin::pin,
    sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError},
};

use anyhow::Context;
use rondo_app::is_cut_off;
use rondo_core::{
    adapters::LayoutRun,
    catalog::resources::ResolvedResources,
    outcome::{Ending, Reason},
    run::{
        backoff::Backoff,
        progress::{InstalledResources, Progress},
    },
};
use rondo_gateway::Grants;
use rondo_sandbox::{Ahead, KillTimedOut, Spec};
use rondo_store::{self as store, runs::StoredRun};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::error::StepError;
use crate::{
    Control, Runner,
    logs::Journal,
    workspace::{CheckpointSource, Workspace, checkpoint},
};

/// The folder in which a sandbox sees the files of the loop's `layout`.
const LAUNCH: &str = "/rondo/launch";

/// Everything that the steps of one run share.
pub(crate) struct RunContext<'a> {
    pub(crate) runner: &'a Runner,
    pub(crate) run: Arc<StoredRun>,
    pub(crate) resources: ResolvedResources,
    /// The agents, tools and skills on this machine. They are set while the run is prepared.
    pub(crate) installed: OnceLock<InstalledResources>,
    /// The shared lock that protects the run's cached setup from removal.
    pub(crate) setup_in_use: OnceLock<File>,
    /// The sandbox for the next step, launched while this step is at work.
    pub(crate) next_sandbox: Mutex<Option<Ahead>>,
    pub(crate) workspace: Workspace,
    pub(crate) control: Control,
    pub(crate) journal: Arc<Journal>,
    /// The time by which this part of the run must be over, if that is sooner than the whole run's.
    pub(crate) deadline: Option<Instant>,
}

impl RunContext<'_> {
    /// Copies the context for a part of the run that can be halted alone. For as long as the handle is held, that part
    /// is halted at `deadline`.
    pub(crate) fn for_part(&self, deadline: Instant, timeout: &str) -> (Self, AbortOnDropHandle<()>) {
        let control = self.control.for_part();
        let timer = control.halt_at(deadline, Reason::Timeout.because(timeout));
        let part = Self {
            runner: self.runner,
            run: self.run.clone(),
            resources: self.resources.clone(),
            installed: self.installed.clone(),
            setup_in_use: OnceLock::new(),
            next_sandbox: Default::default(),
            workspace: self.workspace.clone(),
            journal: Arc::new(self.journal.with_control(control.clone())),
            control,
            deadline: Some(deadline),
        };
        (part, timer)
    }

    /// Stores the progress of the run, or of the candidate.
    pub(crate) async fn save_progress(&self, progress: &Progress) -> store::Result<()> {
        match progress.candidate {
            Some(_) => store::runs::candidates::save_progress(&self.runner.app.store, self.run.id, progress).await,
            None => store::runs::save_progress(&self.runner.app.store, self.run.id, progress).await,
        }
    }

    /// Packs and stores a checkpoint of this workspace. If `stop` completes first, the earlier checkpoint stays.
    pub(crate) async fn save_checkpoint(&self, source: CheckpointSource, stop: impl Future) -> anyhow::Result<()> {
        checkpoint::save(self.runner, self.run.id, &self.workspace, source, pin!(stop)).await
    }

    /// Gives the run whose artifacts hold the work that this one takes up, if there is any.
    pub(super) async fn earlier_run(&self) -> anyhow::Result<Option<StoredRun>> {
        let run = &self.run;
        let has_own_work = run.progress.has_waited && run.progress.has_work();
        let Some(id) = has_own_work.then_some(run.id).or(run.continues) else { return Ok(None) };
        Ok(store::runs::find(&mut self.runner.app.read(), id).await?.filter(|earlier| earlier.progress.has_work()))
    }

    pub(crate) fn unless_halted(&self) -> Result<(), StepError> {
        self.control.ending().map_or(Ok(()), |ending| Err(StepError::Ended(ending)))
    }

    /// Gives the ending that a step's error causes, with secrets masked. An unreachable store stays an error.
    pub(crate) fn ending_of(&self, error: StepError) -> anyhow::Result<Ending> {
        match error {
            StepError::Ended(ending) => Ok(ending.reason.because(self.journal.mask.text(&ending.detail))),
            StepError::ServiceFailed(log) => Ok(Reason::SetupFailed.because(self.journal.mask.text(&log))),
            StepError::StoreUnreachable(error) => Err(error),
        }
    }

    /// Waits until a provider or a forge may be asked again, or the run is halted.
    pub(crate) async fn wait_out(&self, backoff: &Backoff) {
        self.control.wait_out(backoff, self.runner.app.now(), |event| self.journal.record(event)).await;
    }

    pub(super) async fn until_halted<T>(&self, work: impl Future<Output = T>) -> Result<T, StepError> {
        let done = tokio::select! {
            done = work => Some(done),
            () = self.control.halted() => None,
        };
        self.unless_halted()?;
        Ok(done.context("a halted run has no ending")?)
    }

    /// Waits for work without which the run cannot begin. If the work fails, the run's setup has failed.
    pub(super) async fn require<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> Result<T, StepError> {
        self.require_result(self.until_halted(work).await?)
    }

    /// Judges a result as `require` does. It is for work that has watched for a halt itself, because it had to see its
    /// sandboxes end.
    pub(super) fn require_result<T>(&self, result: anyhow::Result<T>) -> Result<T, StepError> {
        match result {
            Err(error) if error.is::<KillTimedOut>() || is_cut_off(&error) => Err(error.into()),
            result => self
                .unless_halted()
                .and(result.map_err(|error| StepError::Ended(Reason::SetupFailed.because(format!("{error:#}"))))),
        }
    }

    pub(crate) fn installed(&self) -> &InstalledResources {
        static NOTHING: LazyLock<InstalledResources> = LazyLock::new(InstalledResources::default);
        self.installed.get().unwrap_or(&NOTHING)
    }

    /// Keeps a sandbox for the next step, and gives the one that was kept before.
    pub(super) fn replace_next_sandbox(&self, next: Option<Ahead>) -> Option<Ahead> {
        std::mem::replace(&mut self.next_sandbox.lock().unwrap_or_else(PoisonError::into_inner), next)
    }

    /// Protects the run's cached setup and its spares from removal, for as long as this context lives.
    pub(crate) async fn hold_cache(&self) -> anyhow::Result<()> {
        let InstalledResources { setup, spares, .. } = self.installed();
        if let Some(key) = setup.as_ref().or(spares.as_ref().map(|kind| &kind.key)) {
            let _ = self.setup_in_use.set(self.runner.setup_cache.hold(key).await?);
            self.runner.setup_cache.record_use(key, self.run.loop_id)?;
        }
        Ok(())
    }

    pub(super) fn cached_setup(&self) -> Option<PathBuf> {
        self.runner.setup_cache.made(self.installed().setup.as_ref()?)
    }

    /// Gives the network access that every sandbox of the run has, without models or tools.
    pub(super) fn grants(&self) -> Grants {
        let journal = self.journal.clone();
        let resources = &self.resources;
        Grants::new(
            resources.network.clone(),
            resources.network_is_operators,
            resources.registries_in_sandboxes(),
            Arc::new(move |event| journal.handle_gateway_event(event)),
        )
    }

    /// Adds the files and the variables of the loop's `layout` to a sandbox.
    pub(super) fn with_layout(&self, spec: Spec) -> Spec {
        let Some(layout) = self.workspace.layout else { return spec };
        let variables = (layout.variables)(&self.layout_run()).into_iter();
        variables
            .fold(spec.read_only(self.workspace.launch_files(), LAUNCH), |spec, (name, value)| spec.env(name, value))
    }

    /// Gives the lines of the loop's own `setup`, after its layout's hook.
    pub(super) fn own_setup(&self) -> Vec<String> {
        let hook = self.workspace.layout.map(|layout| layout.setup_hook.to_owned());
        hook.into_iter().chain(self.run.definition.setup.iter().cloned()).collect()
    }

    pub(super) fn layout_run(&self) -> LayoutRun<'_> {
        LayoutRun { run: self.run.id, definition: &self.run.definition, inputs: &self.run.inputs, folder: LAUNCH }
    }
}
