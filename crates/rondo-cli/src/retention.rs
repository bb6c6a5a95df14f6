//! The flags that say how long things are kept. `rondo serve`, `rondo worker` and `rondo gc` share them.

use std::time::Duration;

use rondo_app::Retention;
use rondo_core::{problem::Problem, units};
use serde::{Deserialize, Serialize};

/// The retention of what lies on the machine that runs sandboxes.
#[derive(clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Retention")]
pub(crate) struct MachineRetentionArgs {
    /// How long a cached setup, an installed agent or a mirror may go unused [default: 14d]
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    keep_caches: Option<Duration>,

    /// How long the files that no patch could hold are kept [default: 30d]
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    keep_workspaces: Option<Duration>,
}

#[derive(clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Retention")]
pub(crate) struct RetentionArgs {
    /// How many of each loop's latest runs keep their transcript. Ten times as many fires are kept [default: 1000]
    #[arg(long, value_name = "RUNS", value_parser = clap::value_parser!(u32).range(1..))]
    keep_runs: Option<u32>,

    /// How many of each loop's latest carried.patch files are stored whole. The others are made on request [default: 1]
    #[arg(long, value_name = "RUNS", value_parser = clap::value_parser!(u32).range(1..))]
    keep_carried: Option<u32>,

    /// How long after a run's end a message can still resume its agent's conversation [default: 14d]
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    keep_conversations: Option<Duration>,

    /// How long model calls are kept one by one, before only each run's sums are [default: 90d]
    #[arg(long, value_name = "TIME", value_parser = at_least_a_day)]
    keep_calls: Option<Duration>,

    /// How long the audit log is kept [default: 400d]
    #[arg(long, value_name = "TIME", value_parser = at_least_a_day)]
    keep_audit: Option<Duration>,

    /// How long a finished run is kept, with its patch and files [default: for ever]
    #[arg(long, value_name = "TIME", value_parser = at_least_a_day)]
    keep_records: Option<Duration>,

    #[command(flatten)]
    #[serde(flatten)]
    machine: MachineRetentionArgs,
}

impl MachineRetentionArgs {
    /// Gives `usual` with whatever the flags change.
    pub(crate) fn over(&self, usual: Retention) -> Retention {
        Retention {
            caches: self.keep_caches.unwrap_or(usual.caches),
            workspaces: self.keep_workspaces.unwrap_or(usual.workspaces),
            ..usual
        }
    }
}

impl RetentionArgs {
    /// Gives `usual` with whatever the flags change.
    pub(crate) fn over(&self, usual: Retention) -> Retention {
        Retention {
            transcripts: self.keep_runs.unwrap_or(usual.transcripts),
            carried_patches: self.keep_carried.unwrap_or(usual.carried_patches),
            conversations: self.keep_conversations.unwrap_or(usual.conversations),
            calls: self.keep_calls.unwrap_or(usual.calls),
            audit: self.keep_audit.unwrap_or(usual.audit),
            records: self.keep_records.or(usual.records),
            ..self.machine.over(usual)
        }
    }
}

fn at_least_a_day(text: &str) -> Result<Duration, Problem> {
    let too_short = || Problem::new("limits and receipts count the rows of the last day", "give 1d or more");
    Some(units::duration(text)?).filter(|time| *time >= Duration::from_hours(24)).ok_or_else(too_short)
}
