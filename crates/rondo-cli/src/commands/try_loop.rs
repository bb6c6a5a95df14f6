//! `rondo try`: runs a loop's setup and checks on HEAD, with no agent and no model.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use rondo_core::problem::Problem;
use rondo_runner::Control;

use crate::{
    fire_args::FireValues,
    foreground::{Foreground, with_progress},
    loop_source::LoopSource,
    show,
};

#[derive(clap::Args)]
#[command(
    after_help = "The checks of the loop's stages are not run. Exits with 0 if the setup and the checks pass, 1 if they do not, and 2 for bad input."
)]
pub(crate) struct Args {
    /// The loop file. It is tried on the repository that holds it
    file: PathBuf,

    #[command(flatten)]
    values: FireValues,
}

pub(crate) async fn run(args: &Args, data: &Path, json: bool) -> Result<ExitCode> {
    let source = LoopSource::read(&args.file)?;
    let Foreground { runner, resources, base, plan } =
        Foreground::open(&args.file, &source, &args.values, data).await?;
    let plan = plan.map_err(|refusal| Problem::new(refusal.detail.unwrap_or_default(), "give it with --input"))?;
    let control = Control::default();
    let tried = with_progress(&control, async {
        let trial = runner.trial(plan, resources, base, control.clone()).await?;
        let tried = trial.run_checks().await;
        trial.end().await.and(tried)
    });
    let tried = tried.await;
    runner.close().await;
    let tried = tried?;
    if json {
        show::json(&tried)
    } else {
        show::trial_result(&tried, source.definition(), &args.file)
    }
    Ok(if tried.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
