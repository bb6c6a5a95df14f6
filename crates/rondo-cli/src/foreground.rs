//! What `rondo run`, `rondo try` and `rondo shell` share: a loop file made ready to run here, and its live progress.

use std::path::{self, Path};

use anyhow::Result;
use rondo_app::{Options, Retention, Settings, resources::resolve};
use rondo_core::{
    catalog::resources::ResolvedResources,
    definition::{FireParameters, Overrides, Place, Plan, Purpose, check_inputs},
    fire::Admission,
    run::Base,
    text::template::Inputs,
};
use rondo_forge::Checkout;
use rondo_gateway::Upstreams;
use rondo_runner::{Control, Runner};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    fire_args::FireValues,
    loop_source::LoopSource,
    open::open_runner,
    show::{self, Progress},
    signals::stop_on_signal,
};

/// A loop that can run on this machine, on the repository that holds its file.
pub(crate) struct Foreground {
    pub(crate) runner: Runner,
    pub(crate) resources: ResolvedResources,
    pub(crate) base: Base,
    /// What the payload and the inputs make of the loop, or why they would be refused.
    pub(crate) plan: Result<Plan, Admission>,
}

impl Foreground {
    pub(crate) async fn open(file: &Path, source: &LoopSource, values: &FireValues, data: &Path) -> Result<Self> {
        let definition = source.definition();
        source.fail_on(definition.unavailable(Place::Foreground))?;
        let inputs: Inputs = values.inputs.iter().cloned().collect();
        check_inputs(&inputs)?;
        let trigger = values.payload.as_ref().and_then(|_| definition.trigger_for_sample());
        let plan = definition.clone().plan(&FireParameters {
            trigger: trigger.map(|index| &definition.triggers[index]),
            payload: values.payload.as_ref().unwrap_or(&Value::Null),
            inputs: &inputs,
            with: &Overrides::default(),
            purpose: Purpose::Task,
        });
        let planned = plan.as_ref().map_or(definition, |plan| &plan.definition);

        // The runner is opened first, because a delegated cgroup can only be taken over before any child process is in it.
        let (runner, base) = tokio::join!(biased; open_in_foreground(data), base_of(file));
        let base = Base { workdir: planned.workdir.clone(), ..base? };
        let runner = runner?;
        let resources = resolve::for_foreground(&runner.app, planned).await?;
        Ok(Self { resources: resources.map_err(|problems| source.invalid(problems))?, runner, base, plan })
    }
}

pub(crate) async fn open_in_foreground(data: &Path) -> Result<Runner> {
    let settings = Settings { retention: Retention::recorded_in(data)?, ..Settings::default() };
    open_runner(data, Options { upstreams: Upstreams::of_host(), settings, ..Options::default() }).await
}

/// Gives the commit that the run starts from, which is HEAD of the repository that holds the file.
async fn base_of(file: &Path) -> Result<Base> {
    let path = path::absolute(file)?;
    let checkout = Checkout::containing(path.parent().unwrap_or(&path)).await?;
    let (base, is_dirty) = tokio::join!(checkout.head(), checkout.has_uncommitted_changes());
    if is_dirty && base.is_ok() {
        show::note("the run starts from HEAD, without your uncommitted changes");
    }
    Ok(base?)
}

/// Does work with live progress, and halts it on a signal.
pub(crate) async fn with_progress<T>(control: &Control, work: impl Future<Output = Result<T>>) -> Result<T> {
    let progress = Progress::start(control.subscribe());
    let _signals = AbortOnDropHandle::new(tokio::spawn(stop_on_signal(control.clone())?));
    let done = work.await;
    progress.finish();
    done
}

/// Finishes off the runs that a crash interrupted. A failure is reported, but does not keep this run from starting.
pub(crate) async fn recover(runner: &Runner) {
    match runner.recover().await {
        Ok(runs) => runs.iter().for_each(|run| {
            let folder = show::quoted(&runner.artifacts_of(run.id));
            show::note(&format!("an earlier run of {} was interrupted; what it left is in {folder}", run.loop_name));
        }),
        Err(error) => show::note(&format!("{error:#}")),
    }
}
