//! Serves `rondo try` and `rondo shell`. A trial has a run's sandboxes, limits and caches, but no agent, and it leaves
//! no record.

use std::{
    fs::File,
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result, bail};
use rondo_app::{fires, resources::resolve, runs};
use rondo_core::{
    catalog::resources::{AgentInstalls, ResolvedResources},
    definition::Plan,
    ids::RunId,
    outcome::{Ending, Reason},
    problem::Problem,
    run::{
        Base, LFS_OBJECTS, PATCH, RefusedHost, UsedResource, advice::Advice, evidence::CheckResult, progress::Progress,
    },
};
use rondo_sandbox::remove_tree;
use rondo_store as store;
use rondo_store::runs::StoredRun;
use serde::Serialize;

use super::timer::start_timer;
use crate::{
    Control, Runner,
    logs::{Journal, Transcript},
    machine::TRIAL_MARK,
    steps::{self, Console, RunContext, RunResult},
    workspace::Workspace,
};

/// What came of trying a loop. The serialised names are public.
#[derive(Serialize)]
pub struct Tried {
    pub passed: bool,
    /// What kept the checks from running to their end, if anything did.
    pub failure: Option<String>,
    pub checks: Vec<CheckResult>,
    pub advice: Vec<Advice>,
    pub equipment: Vec<UsedResource>,
    pub refused_hosts: Vec<RefusedHost>,
    pub notes: Vec<String>,
}

/// A workspace with no run. It must be ended with [`Trial::end`].
pub struct Trial<'a> {
    context: RunContext<'a>,
    /// The run whose result is to be applied to the workspace.
    result_of: Option<RunId>,
    _timer: tokio_util::task::AbortOnDropHandle<()>,
    _lock: File,
}

impl Runner {
    /// Begins a trial of a loop on a base. It shares its cached setup with the loop's foreground runs.
    pub async fn trial(
        &self,
        plan: Plan,
        resources: ResolvedResources,
        base: Base,
        control: Control,
    ) -> Result<Trial<'_>> {
        let loop_ = fires::foreground_loop(&self.app, &plan.definition).await?;
        let run = StoredRun::unrecorded(&loop_, plan, base, self.app.now());
        self.begin_trial(run, resources, None, control)
    }

    /// Begins a trial on the result of a run.
    pub async fn trial_of_run(&self, id: RunId, control: Control) -> Result<Trial<'_>> {
        let run = runs::load(&self.app, id).await?;
        let Some(base) = run.base.as_ref().filter(|base| base.repo.is_absolute() || self.app.mirrors.has(base)) else {
            bail!(Problem::new("this machine has no commit that the run started from", "give the loop's file instead"));
        };
        let mut resources = resolve::for_trial(&self.app, &run).await?;
        if base.is_from_a_fork() {
            resources.withhold_from_fork(&run.definition.equipment.forks);
        }
        let earlier_image = run.progress.prepared.as_ref().and_then(|it| it.installed.provisions.image.as_ref());
        resources.image = earlier_image.map(|image| image.pinned.clone()).or(resources.image);
        let result_of = (run.progress.work.changes.files_changed > 0).then_some(id);
        self.begin_trial(run, resources, result_of, control)
    }

    fn begin_trial(
        &self,
        run: StoredRun,
        resources: ResolvedResources,
        result_of: Option<RunId>,
        control: Control,
    ) -> Result<Trial<'_>> {
        let id = store::ids::next::<RunId>();
        let lock = self.trial_locks.try_lock(id)?.context("the new trial is already claimed")?;
        let workspace =
            Workspace::new(self.trial_locks.folder(id), run.base.clone(), self.app.adapters.layout_of(&run.definition));
        File::create(workspace.root.join(TRIAL_MARK))?;
        let transcript = Transcript::open(&workspace.transcript(), run.definition.limits.run.log)?;
        let journal = Arc::new(Journal::new(control.clone(), transcript, resources.mask(), &Progress::default()));
        let timer = start_timer(self, &run, &Progress::default(), &control);
        let context = RunContext {
            runner: self,
            run: Arc::new(run),
            resources: ResolvedResources { agents: AgentInstalls::default(), ..resources },
            installed: OnceLock::new(),
            setup_in_use: OnceLock::new(),
            next_sandbox: Default::default(),
            workspace,
            control,
            journal,
            deadline: None,
        };
        Ok(Trial { context, result_of, _timer: timer, _lock: lock })
    }
}

impl Trial<'_> {
    pub async fn run_checks(&self) -> Result<Tried> {
        let (checks, ending) = match steps::try_checks(&self.context).await {
            Ok(checks) => (checks, None),
            Err(error) => (Vec::new(), Some(self.context.ending_of(error)?)),
        };
        let mut progress = Progress::default();
        self.context.journal.copy_to(&mut progress);
        let failed = checks.iter().filter(|check| !check.passed).map(|check| check.output.as_str());
        let of_setup = ending.iter().filter(|ending| ending.reason == Reason::SetupFailed).map(|it| it.detail.as_str());
        let printed: Vec<&str> = of_setup.chain(failed).collect();
        let advice =
            if printed.is_empty() { Vec::new() } else { Advice::find(&printed.join("\n"), &progress.refused_hosts) };
        progress.notes.retain(|note| !note.starts_with(Advice::OPENING));
        Ok(Tried {
            passed: ending.is_none() && printed.is_empty(),
            failure: ending.as_ref().map(|ending| ending.detail.clone()),
            advice,
            checks,
            equipment: self.context.installed().used.clone(),
            refused_hosts: progress.refused_hosts,
            notes: progress.notes,
        })
    }

    /// Makes the workspace for a shell, and gives the ending if that cannot be done.
    pub async fn prepare_shell(&self) -> Result<Option<Ending>> {
        let context = &self.context;
        let app = &context.runner.app;
        let mut result = None;
        if let Some(id) = self.result_of {
            let gone = || Problem::new("the run's patch has expired", "give the loop's file instead");
            let patch = runs::artifacts::local_copy(app, id, PATCH).await?.ok_or_else(gone)?;
            result = Some(RunResult { patch, lfs_objects: runs::artifacts::local_copies(app, id, LFS_OBJECTS).await? });
        }
        steps::prepare_shell(context, result).await.err().map(|error| context.ending_of(error)).transpose()
    }

    /// Runs the shell, and gives its exit code, or the limit that ended it.
    pub async fn open_shell(&self, console: Console<'_>) -> Result<Result<i32, Ending>> {
        match steps::open_shell(&self.context, console).await {
            Ok(code) => Ok(Ok(code)),
            Err(error) => self.context.ending_of(error).map(Err),
        }
    }

    pub async fn end(self) -> Result<()> {
        steps::give_back(&self.context).await;
        remove_tree(&self.context.workspace.root).await
    }
}
