//! `rondo run`: one run now, in the foreground, by the same runner that serves loops.

use std::{
    env,
    path::{self, Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, bail};
use rondo_app::{Options, Retention, Settings, read_prices, resources::resolve};
use rondo_core::{
    catalog::resources::ResolvedResources,
    definition::{Definition, Place},
    fire::Admission,
    problem::Problem,
    run::{Base, Run},
};
use rondo_forge::Checkout;
use rondo_gateway::Upstreams;
use rondo_runner::{Control, Fired, Runner};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    export,
    loop_source::LoopSource,
    open::open_runner,
    show::{self, Progress},
    signals::stop_on_signal,
};

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 for verified, unverified and nothing_to_do, 1 for other outcomes, 2 for bad input."
)]
pub(crate) struct Args {
    /// The loop file. The run works on the repository that holds it
    file: PathBuf,

    /// Also write the artifacts here, the patch as changes.patch
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Do what the loop's `deliver` says, on the checkout's origin, through a connection that the data folder has
    #[arg(long)]
    deliver: bool,
}

pub(crate) async fn run(args: &Args, data: &Path, json: bool) -> Result<ExitCode> {
    let upstreams = Upstreams::of_host();
    let source = LoopSource::read_priced(&args.file, &read_prices(data)?, &upstreams)?;
    let definition = source.definition();
    source.fail_on(definition.unavailable(Place::Foreground))?;
    let settings = Settings { retention: Retention::recorded_in(data)?, ..Settings::default() };
    let options = Options { upstreams, settings, ..Options::default() };
    // The runner is opened first, because a delegated cgroup can only be taken over before any child process is in it.
    let (runner, base) = tokio::join!(biased; open_runner(data, options), base_of(&args.file));
    let mut base = base?;
    let runner = runner?;
    let resources = resolve::for_foreground(&runner.app, definition).await?;
    let resources = resources.map_err(|problems| source.invalid(problems))?;
    args.out.as_deref().map(export::prepare).transpose()?;
    match (args.deliver, definition.deliver.writes()) {
        (true, true) => base = runner.base_for_delivery(base).await?,
        (true, false) => bail!(Problem::new("the loop has nothing to deliver", "give it `deliver: pull_request`")),
        (false, true) => show::note("without --deliver this run pushes nothing; its result is a patch"),
        (false, false) => {}
    }

    recover(&runner).await;
    let fired = run_with_progress(&runner, definition, &resources, &base).await;
    runner.close().await;
    Ok(match fired? {
        Some(Fired::Ran(run)) => report(args, json, &run, runner.artifacts_of(run.id), &base),
        Some(Fired::Refused(fire)) => report_refusal(json, fire.admission),
        None => {
            show::note("stopped before the run began");
            ExitCode::FAILURE
        }
    })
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

/// Finishes off the runs that a crash interrupted. A failure is reported, but does not keep this run from starting.
async fn recover(runner: &Runner) {
    match runner.recover().await {
        Ok(runs) => runs.iter().for_each(|run| {
            let folder = show::quoted(&runner.artifacts_of(run.id));
            show::note(&format!("an earlier run of {} was interrupted; what it left is in {folder}", run.loop_name));
        }),
        Err(error) => show::note(&format!("{error:#}")),
    }
}

/// Runs the loop with live progress, and stops it on a signal. Gives `None` if the signal came before the run.
async fn run_with_progress(
    runner: &Runner,
    definition: &Definition,
    resources: &ResolvedResources,
    base: &Base,
) -> Result<Option<Fired>> {
    let control = Control::default();
    let progress = Progress::start(control.subscribe());
    let signals = AbortOnDropHandle::new(tokio::spawn(stop_on_signal(control.clone())?));
    let ready = Some(runner.preflight(definition, resources, &control).await).filter(|_| control.ending().is_none());
    let fired = match ready {
        Some(Ok(())) => runner.run(definition, Some(base), control.clone()).await.map(Some),
        Some(Err(error)) => Err(error),
        None => Ok(None),
    };
    signals.abort();
    let _ = signals.await;
    drop(control);
    progress.finish();
    fired
}

/// Writes the artifacts to `--out` and prints the result. `stored` is their folder below the data folder.
fn report(args: &Args, json: bool, run: &Run, stored: PathBuf, base: &Base) -> ExitCode {
    let mut succeeded = run.outcome.is_some_and(|outcome| outcome.is_good());
    let mut folder = stored.clone();
    if let Some(out) = &args.out {
        match export::write(run, &stored, out) {
            Ok(skipped) => {
                folder = out.canonicalize().unwrap_or(folder);
                for name in skipped {
                    show::note(&format!(
                        "{name} would overwrite something, so it is only in {}",
                        show::quoted(&stored)
                    ));
                }
            }
            Err(error) => {
                show::error(&error.context(format!("the artifacts are only in {}", stored.display())));
                succeeded = false;
            }
        }
    }
    if json {
        show::json(run);
    } else {
        let is_here = env::current_dir().is_ok_and(|here| here == base.repo);
        show::run_result(run, &folder, Some(base.repo.as_path()).filter(|_| !is_here));
    }
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn report_refusal(json: bool, Admission { reason, detail, .. }: Admission) -> ExitCode {
    let message = format!("the run was refused: {}", detail.unwrap_or_default());
    let remedy = "raise that limit in the loop file; the limits of `day` start again at midnight";
    show::error(&Problem::new(&message, remedy).into());
    if json {
        show::json(&json!({"code": reason, "message": message}));
    }
    ExitCode::FAILURE
}
