//! The use cases: open a data folder, check that a loop can run, run it, and clear up after a crash.

use std::{
    collections::BTreeSet,
    fs::{self, DirBuilder},
    io::ErrorKind,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use rondo_agents::{Installer, Purpose};
use rondo_core::{
    admission::Fire,
    definition::{Definition, Worker, repo_key},
    delivery::Part,
    ids::{ProjectId, RunId},
    kit::Kit,
    model_variables,
    prices::Prices,
    problem::Problem,
    progress::Step,
    run::{Base, Enforcement, Reason, Run, RunStatus},
    units::GIB,
};
use rondo_forge::{Checkout, Forges, Mirrors};
use rondo_gateway::{Gateway, OrgVariables, Upstreams};
use rondo_sandbox::{Resources, Sandboxes, Spec, free_bytes, remove_tree};
use rondo_store::{Blobs, Store, StoredRun};
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use crate::{
    Allowed, Clock, Control,
    carry::carries_in_mirror,
    claims::Claims,
    driver,
    setups::Setups,
    storage::{BLOB_FOLDERS, Storage, objects_in, unless_cut_off},
    worker::Stint,
    workspace::Workspace,
};

const LEAST_FREE_DISK: u64 = GIB;

#[derive(Clone)]
pub struct Engine {
    pub(crate) store: Store,
    pub(crate) blobs: Blobs,
    pub(crate) sandboxes: Arc<Sandboxes>,
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) installer: Installer,
    pub(crate) mirrors: Mirrors,
    pub(crate) forges: Arc<Forges>,
    pub(crate) clock: Clock,
    pub(crate) claims: Claims,
    pub(crate) setups: Setups,
    pub(crate) allowed: Allowed,
    /// Work that outlasts the run that began it.
    pub(crate) chores: TaskTracker,
    pub(crate) data: PathBuf,
    /// Set for one run on a worker, whose `store` is then fenced.
    pub(crate) stint: Option<Arc<Stint>>,
}

pub enum Fired {
    Ran(Box<Run>),
    Refused(Fire),
}

/// The built-in prices, and those of `prices.toml` in the data folder.
pub fn read_prices(data: &Path) -> Result<Prices> {
    let path = data.join("prices.toml");
    let file = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    Prices::with_overrides(&file).map_err(|problem| {
        let message = format!("{}:{}: {}", path.display(), problem.line.unwrap_or(1), problem.message);
        Problem::new(message, problem.remedy).into()
    })
}

fn own_variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

impl Engine {
    /// Makes the data folder if it is missing. The running program must be `rondo`, which every sandbox starts with.
    pub async fn open(
        data: &Path,
        storage: Storage,
        upstreams: Upstreams,
        allowed: Allowed,
        clock: Clock,
    ) -> Result<Self> {
        let unusable = |error| {
            Problem::new(
                format!("cannot use the data folder {}: {error}", data.display()),
                "choose another with --data",
            )
        };
        // Each is closed to other users, whatever the folder around them allows.
        let make = |folder| DirBuilder::new().recursive(true).mode(0o700).create(data.join(folder)).map_err(unusable);
        make("database")?;
        let data = data.canonicalize().map_err(unusable)?;
        // First, so that the data of a newer release is refused before anything is added to it.
        let (store, blobs) = storage.open(&data).await?;
        ["runs", "mirrors", "skills", "setups"].into_iter().chain(BLOB_FOLDERS).try_for_each(make)?;
        let sandboxes = Arc::new(Sandboxes::new(&data)?);
        let gateway = Arc::new(Gateway::new(upstreams, read_prices(&data)?, allowed.hosts.clone(), sandboxes.clone()));
        Ok(Self {
            installer: Installer::new(
                data.join("agents"),
                objects_in(blobs.clone()),
                sandboxes.clone(),
                gateway.clone(),
            ),
            mirrors: Mirrors::new(data.join("mirrors")),
            forges: Arc::new(Forges::new(Arc::new({
                let clock = clock.clone();
                move || clock.now()
            }))),
            claims: Claims::new(data.join("runs")),
            setups: Setups::new(data.join("setups"), sandboxes.clone()),
            allowed,
            chores: TaskTracker::new(),
            stint: None,
            store,
            blobs,
            data,
            sandboxes,
            gateway,
            clock,
        })
    }

    pub async fn close(&self) {
        self.chores.close();
        self.chores.wait().await;
        self.store.close().await;
    }

    /// The id of the installation that shares the database, which the first caller founds.
    pub async fn installation(&self) -> Result<String> {
        self.store.join(&self.blobs).await
    }

    /// The operator's, or the org's own. They are read anew each time, so that a replaced key is used at once.
    pub(crate) async fn upstreams(&self, project: ProjectId) -> Result<Arc<Upstreams>> {
        let secrets = self.store.model_secrets(project).await?;
        let Some(first) = secrets.first() else { return Ok(self.gateway.upstreams.clone()) };
        let named = |name: &str| secrets.iter().find(|secret| secret.name == name);
        Ok(Arc::new(self.gateway.upstreams.for_org(&OrgVariables {
            org: &first.org,
            value: &|name| Some(named(name)?.value.clone()),
            may_be_private: &|name, url| named(name).is_none_or(|it| it.is_operators) || self.gateway.opens_url(url),
        })))
    }

    pub(crate) fn skills(&self) -> PathBuf {
        self.data.join("skills")
    }

    /// Finds what a foreground run would lack. Its secrets may also be the user's own variables.
    pub async fn foreground_kit(&self, definition: &Definition) -> Result<Result<Kit, Vec<Problem>>> {
        let found = self.store.find_kit(ProjectId::FOREGROUND, definition, &own_variable, self.clock.now()).await?;
        Ok(found.and_then(|kit| self.vetted(ProjectId::FOREGROUND, kit)))
    }

    /// A run that lacks something is halted, and keeps what it has, whose secrets must still be masked.
    async fn kit(&self, run: &StoredRun, control: &Control) -> Result<Kit> {
        let ambient = |name: &str| own_variable(name).filter(|_| !run.project.is_served());
        let (kit, problems) = match self.store.kit(run, &ambient, self.clock.now()).await? {
            Ok(mut kit) => {
                let mut problems = self.vet_folders(run.project, &mut kit);
                problems.extend(self.model_credential_in(&kit, run.project).await?);
                (kit, problems)
            }
            Err(problems) => (Kit::default(), problems),
        };
        problems.first().iter().for_each(|problem| control.halt(Reason::SetupFailed.because(problem.to_string())));
        Ok(kit)
    }

    /// A cloud account's key may be a loop's secret, unless it is also what the models are bought with.
    async fn model_credential_in(&self, kit: &Kit, project: ProjectId) -> Result<Option<Problem>> {
        let secrets = kit.secrets.iter().map(|secret| (&secret.name, &secret.value));
        let given = secrets.chain(kit.variables.iter().map(|(name, value)| (name, value)));
        let suspects: Vec<_> = given.filter(|(name, _)| model_variables::is_read(name)).collect();
        if suspects.is_empty() {
            return Ok(None);
        }
        let upstreams = self.upstreams(project).await?;
        Ok(suspects.into_iter().find(|(name, value)| upstreams.has_credential(name, value)).map(|(name, _)| {
            let message = format!("`{name}` is a model's credential, which never enters a sandbox");
            Problem::new(message, "remove it from the loop: the gateway adds it").at_key("secrets")
        }))
    }

    fn vetted(&self, project: ProjectId, mut kit: Kit) -> Result<Kit, Vec<Problem>> {
        let problems = self.vet_folders(project, &mut kit);
        if problems.is_empty() { Ok(kit) } else { Err(problems) }
    }

    pub fn enforcement(&self) -> Enforcement {
        self.sandboxes.enforcement()
    }

    /// Of a foreground run.
    pub fn artifacts_of(&self, run: RunId) -> PathBuf {
        self.blobs.path(&self.store.artifacts_folder(run))
    }

    pub(crate) fn disk_is_low(&self) -> bool {
        free_bytes(&self.data) < LEAST_FREE_DISK
    }

    pub(crate) fn workspace(&self, run: &StoredRun) -> Workspace {
        Workspace::new(self.claims.folder(run.id), run.base.clone(), &self.mirrors)
    }

    /// Shows that a sandbox can start and has the tools that every run needs.
    pub async fn probe(&self) -> Result<()> {
        let probe = self.sandboxes.start(Spec::bash("type -P git", Resources::housekeeping())).await?;
        if probe.wait(|_, _| {}, std::future::pending::<()>()).await?.code != 0 {
            bail!(Problem::new("a sandbox has no bash or no git", "install both on the host"));
        }
        Ok(())
    }

    /// Finds what would doom a run before one is recorded or anything is spent. Installs the agent, unless it is halted.
    pub async fn preflight(&self, definition: &Definition, kit: &Kit, control: &Control) -> Result<()> {
        for builtin in definition.workers().filter_map(Worker::driven) {
            self.gateway.upstreams.check(builtin.provider())?;
        }
        for (worker, agent) in definition.workers().zip([&kit.agent, &kit.reviewer]) {
            let Some(agent) = agent else { continue };
            let installed =
                self.installer.ensure(agent, Purpose::Agent, &|event| control.publish(event), control.token()).await?;
            if worker.command.is_none() {
                installed.check_default_program()?;
            }
        }
        Ok(())
    }

    /// Makes the base of a foreground run one whose result is delivered to the checkout's origin.
    pub async fn delivering(&self, base: Base) -> Result<Base> {
        let checkout = Checkout { root: base.repo.clone() };
        let project = ProjectId::FOREGROUND;
        let repo = repo_key(&checkout.origin().await.unwrap_or_default());
        if self.reach(project, &repo).await?.is_none() {
            bail!(Problem::new("no connection serves the checkout's `origin`", "`rondo connections save` makes one"));
        }
        let unpushed =
            || Problem::new("HEAD is not on its branch at `origin`, and would be published too", "push it first");
        let target = Some(checkout.pushed_branch().await.ok_or_else(unpushed)?);
        Ok(Base { parts: vec![Part { repo, commit: base.commit.clone(), target, ..Part::default() }], ..base })
    }

    /// Fires the loop and, if that is admitted, takes the run to its end.
    pub async fn run(&self, definition: &Definition, base: Option<&Base>, control: Control) -> Result<Fired> {
        let id = RunId::from(Uuid::now_v7());
        // Held from before the run exists, so that no other process takes it for abandoned.
        let _lock = self.claims.claim(id)?.context("the new run is already claimed")?;
        let fire = self.store.fire_in_foreground(definition, base, id, self.clock.now()).await?;
        if fire.run_id.is_none() {
            remove_tree(&self.claims.folder(id)).await?;
            return Ok(Fired::Refused(fire));
        }
        self.complete(self.store.stored_run(id).await?, control).await?;
        Ok(Fired::Ran(Box::new(self.store.run(id).await?)))
    }

    /// Ends the runs whose process died, keeping their work, and removes folders that finished runs left behind.
    pub async fn recover(&self) -> Result<Vec<Run>> {
        let unfinished = self.store.unfinished_runs().await?;
        let ids: BTreeSet<RunId> = self.claims.runs_with_folders()?.chain(unfinished).collect();
        let mut recovered = Vec::new();
        for id in ids {
            // A folder with no run yet belongs to one that is just being admitted, and a served run to its server.
            if !self.store.stored_run(id).await.is_ok_and(|run| !run.project.is_served()) {
                continue;
            }
            // Failing to claim a run means that its own process is alive, and may be removing its folder.
            let Ok(Some(_lock)) = self.claims.claim(id) else { continue };
            let control = Control::default();
            control.halt(Reason::Interrupted.because("Rondo was killed during the run"));
            if self.complete(self.store.stored_run(id).await?, control).await? {
                recovered.push(self.store.run(id).await?);
            }
        }
        Ok(recovered)
    }

    /// Removes the folders that served runs left behind when a crash came just after their end.
    pub(crate) async fn sweep(&self) -> Result<()> {
        for id in self.claims.runs_with_folders()? {
            // After an internal error the folder may be the only copy of the work.
            let is_over = |run: &StoredRun| {
                let is_safe = run.progress.ending.as_ref().is_some_and(|end| end.reason != Reason::InternalError);
                run.project.is_served() && run.status == RunStatus::Finished && is_safe
            };
            if let Some(run) = self.store.stored_run(id).await.ok().filter(is_over) {
                self.complete(run, Control::default()).await?;
            }
        }
        Ok(())
    }

    /// Takes a claimed run to its end and removes its folder. Tells whether this call finished it.
    pub(crate) async fn complete(&self, mut run: StoredRun, control: Control) -> Result<bool> {
        let id = run.id;
        let is_beginning = run.status == RunStatus::Running && run.progress.step == Step::Prepare;
        if carries_in_mirror(&run)
            && is_beginning
            && let Err(error) = self.start_from_kept(&mut run).await
        {
            control.halt(Reason::SetupFailed.because(unless_cut_off(error)?));
        }
        let workspace = self.workspace(&run);
        let folder = workspace.root.clone();
        let keep_mark = workspace.keep_mark();
        if run.status == RunStatus::Queued {
            return Ok(false);
        }
        let is_unfinished = run.status == RunStatus::Running;
        if is_unfinished {
            let context = || format!("the run {id} could not be finished; its work is in {}", folder.display());
            let status = if run.progress.is_redelivery {
                driver::redeliver(self, run, control).await
            } else {
                let kit = self.kit(&run, &control).await?;
                driver::drive(self, run, kit, workspace, control).await
            };
            if status.with_context(context)? != RunStatus::Finished {
                return Ok(false);
            }
        }
        if !keep_mark.exists() {
            // The result is safe by now. What cannot be removed is tried again by the next recovery.
            let _ = remove_tree(&folder).await;
        }
        Ok(is_unfinished)
    }
}
