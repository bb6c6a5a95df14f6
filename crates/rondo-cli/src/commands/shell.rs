//! `rondo shell`: a shell in the sandbox that a loop would get, or on a run's result.

use std::{
    env,
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use anyhow::Result;
use rondo_app::runs;
use rondo_core::{outcome::Ending, problem::Problem};
use rondo_runner::{Console, Control, Runner, Trial};
use rondo_sandbox::Stream;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    fire_args::FireValues,
    foreground::{Foreground, open_in_foreground, with_progress},
    loop_source::LoopSource,
    show,
    signals::stop_on_signal,
    terminal,
};

#[derive(clap::Args)]
#[command(
    after_help = "Nothing that is done in the shell is kept. Exits with the shell's own code, or 2 for bad input."
)]
pub(crate) struct Args {
    /// A loop file, a run's id, or a loop's name for its latest run in the foreground
    #[arg(value_name = "FILE|RUN")]
    target: String,

    /// Run this shell line, and not an interactive shell
    #[arg(short, long, value_name = "LINE")]
    command: Option<String>,

    #[command(flatten)]
    values: FireValues,
}

pub(crate) async fn run(args: Args, data: &Path) -> Result<ExitCode> {
    let control = Control::default();
    let file = Path::new(&args.target);
    let runner: Runner;
    let trial = if file.is_file() {
        let opened = Foreground::open(file, &LoopSource::read(file)?, &args.values, data).await?;
        let plan =
            opened.plan.map_err(|refusal| Problem::new(refusal.detail.unwrap_or_default(), "give it with --input"))?;
        runner = opened.runner;
        runner.trial(plan, opened.resources, opened.base, control.clone()).await?
    } else {
        runner = open_in_foreground(data).await?;
        let message = format!("there is no file {}, and no such run in {}", args.target, data.display());
        let missing =
            Problem::new(message, "check the name; a server's run opens only on that server, with its --data");
        let run = runs::local::find(&runner.app, &args.target).await?.ok_or(missing)?;
        runner.trial_of_run(run.id, control.clone()).await?
    };
    let ended = open(&trial, args.command, &control).await;
    trial.end().await?;
    runner.close().await;
    Ok(match ended? {
        Ok(code) => ExitCode::from(code as u8),
        Err(ending) => {
            show::error(&anyhow::anyhow!(ending.detail));
            ExitCode::FAILURE
        }
    })
}

async fn open(trial: &Trial<'_>, line: Option<String>, control: &Control) -> Result<Result<i32, Ending>> {
    if let Some(ending) = with_progress(control, trial.prepare_shell()).await? {
        return Ok(Err(ending));
    }
    let _signals = AbortOnDropHandle::new(tokio::spawn(stop_on_signal(control.clone())?));
    let (input, relay) = terminal::connect()?;
    let terminal_type = env::var("TERM").ok().filter(|_| relay.is_some()).unwrap_or_else(|| "dumb".to_owned());
    let on_output = |stream, bytes: &[u8]| {
        // A reader that has gone wants no more output.
        let _ = match stream {
            Stream::Stdout => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            Stream::Stderr => io::stderr().write_all(bytes),
        };
    };
    trial.open_shell(Console { input, line, terminal_type, on_output: &on_output }).await
}
