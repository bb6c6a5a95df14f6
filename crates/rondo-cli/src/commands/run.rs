//! `rondo run`: one run now, in the foreground, by the same runner that serves loops.

use std::{
    env,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, bail};
use rondo_app::{fires::FireCall, read_prices, runs::destination};
use rondo_core::{
    fire::{Admission, FireReason},
    ids::Home,
    problem::Problem,
    run::{Base, Run},
};
use rondo_gateway::Upstreams;
use rondo_runner::{Control, Fired};
use serde_json::json;

use crate::{
    export,
    fire_args::FireValues,
    foreground::{Foreground, recover, with_progress},
    loop_source::LoopSource,
    show,
};

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 for verified, unverified and nothing_to_do, 1 for other outcomes or a wait for approval, 2 for bad input."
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

    #[command(flatten)]
    values: FireValues,
}

pub(crate) async fn run(args: &Args, data: &Path, json: bool) -> Result<ExitCode> {
    let source = LoopSource::read_priced(&args.file, &read_prices(data)?, &Upstreams::of_host())?;
    let definition = source.definition();
    let Foreground { runner, resources, mut base, plan } =
        Foreground::open(&args.file, &source, &args.values, data).await?;
    args.out.as_deref().map(export::prepare).transpose()?;
    match (args.deliver, definition.deliver.writes()) {
        (true, true) => base = destination::at_origin(&runner.app, Home::Foreground.project(), base).await??,
        (true, false) => bail!(Problem::new("the loop has nothing to deliver", "give it `deliver: pull_request`")),
        (false, true) => show::note("without --deliver this run pushes nothing; its result is a patch"),
        (false, false) => {}
    }

    recover(&runner).await;
    let payload = args.values.payload.as_ref().map(ToString::to_string);
    let call = FireCall { payload, inputs: args.values.inputs.iter().cloned().collect(), ..FireCall::default() };
    let control = Control::default();
    let fired = with_progress(&control, async {
        let ready =
            runner.preflight(plan.as_ref().map_or(definition, |plan| &plan.definition), &resources, &control).await;
        if control.ending().is_some() {
            return Ok(None);
        }
        ready?;
        runner.run(definition, Some(&base), &call, control.clone()).await.map(Some)
    });
    let fired = fired.await;
    runner.close().await;
    Ok(match fired? {
        Some(Fired::Ran(run)) => report(args, json, &run, runner.artifacts_of(run.id), &base),
        Some(Fired::NotRun(fire)) => report_refusal(json, fire.admission),
        None => {
            show::note("stopped before the run began");
            ExitCode::FAILURE
        }
    })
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
    let remedy = match reason {
        FireReason::MissingInput => "here, give it with --input NAME=VALUE",
        _ => "raise that limit in the loop file; the limits of `day` start again at midnight",
    };
    show::error(&Problem::new(&message, remedy).into());
    if json {
        show::json(&json!({"code": reason, "message": message}));
    }
    ExitCode::FAILURE
}
