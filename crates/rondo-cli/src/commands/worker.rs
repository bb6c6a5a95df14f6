//! `rondo worker`: runs the sandboxes of servers that share a database.

use std::{future, path::Path, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use rondo_app::{Retention, Settings};
use rondo_core::{
    definition::worker_label,
    problem::Problem,
    units::{self, show_duration},
};
use rondo_runner::{Worker, WorkerSettings};

use crate::{
    cluster::ClusterArgs,
    daemon::{AllowArgs, Daemon, default_capacity},
    retention::MachineRetentionArgs,
    shared_settings::Sharing,
};

/// How long a database that is down is waited for. With the default lease, the runs end before that.
const DATABASE_WAIT: Duration = Duration::from_mins(1);
/// The longest time that `--lease` and `--checkpoint` take.
const LONGEST: Duration = Duration::from_hours(24);

#[derive(clap::Args)]
#[command(
    after_help = "SIGTERM or Ctrl-C lets its runs finish. A second one exits at once; they go on elsewhere. RONDO_LOG sets the log levels, as in `info,rondo_gateway=debug`.",
    mut_arg("database", |database| database.required_unless_present("join"))
)]
pub(crate) struct Args {
    /// How many runs may go on at once [default: one for each GiB of memory beyond the first]
    #[arg(long, value_name = "RUNS", value_parser = clap::value_parser!(u64).range(1..=10_000))]
    capacity: Option<u64>,
    /// A label that a loop can ask for with `runs_on`. Repeatable
    #[arg(long = "label", value_name = "LABEL", value_delimiter = ',', value_parser = worker_label)]
    labels: Vec<String>,
    /// How long it may be out of touch with the database before its runs go on elsewhere
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = |text: &str| duration_of_at_least(3, text))]
    lease: Duration,
    /// How often an agent's work is saved for another worker
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = |text: &str| duration_of_at_least(1, text))]
    checkpoint: Duration,
    #[command(flatten)]
    allow: AllowArgs,
    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    retention: MachineRetentionArgs,
}

pub(crate) async fn run(mut args: Args, data: &Path) -> Result<ExitCode> {
    let daemon = Daemon::start()?;
    let settings = Settings { retention: args.retention.over(Retention::recorded_in(data)?), ..Settings::default() };
    args.cluster.join(data)?;
    let storage = args.cluster.storage(DATABASE_WAIT).await?;
    let mut sharing = Sharing::find(&storage, data, None).await?;
    let runner = args.allow.open(data, storage, settings, &mut sharing).await?;
    let temporal = args.cluster.connect(&runner).await?.context("a worker needs --temporal")?;
    sharing.start(&runner.app).await?;
    let capacity = args.capacity.unwrap_or_else(default_capacity);
    let enforcement = runner.enforcement();
    let settings =
        WorkerSettings { capacity, labels: args.labels, lease: args.lease, checkpoint_every: args.checkpoint };
    let worker = Worker::start(runner, settings).await?;
    tracing::info!(name = worker.name(), capacity, limits = %enforcement, "ready for runs");
    let drain = async {
        worker.drain().await;
        future::pending::<()>().await;
    };
    tokio::select! {
        result = temporal.drive(&worker) => result?,
        () = daemon.run_until_drained(drain) => {}
    }
    Ok(ExitCode::SUCCESS)
}

fn duration_of_at_least(seconds: u64, text: &str) -> Result<Duration, Problem> {
    let remedy = format!("give {seconds}s to {}", show_duration(LONGEST));
    let is_in_range = |time: &Duration| (Duration::from_secs(seconds)..=LONGEST).contains(time);
    Some(units::duration(text)?).filter(is_in_range).ok_or_else(|| Problem::new("it is out of range", remedy))
}
