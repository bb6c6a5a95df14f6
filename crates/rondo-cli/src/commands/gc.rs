//! `rondo gc`: shows what takes space in the data folder, and frees what the retention does not keep.

use std::{collections::HashSet, os::unix::fs::MetadataExt, path::Path, process::ExitCode, time::Duration};

use anyhow::{Result, ensure};
use rondo_app::{DataFolder, Options, Retention, Settings, Storage, reconcilers::reaper};
use rondo_core::{problem::Problem, units::show_size};
use rondo_runner::Runner;
use serde::Serialize;
use walkdir::WalkDir;

use crate::{cluster::ClusterArgs, open::open_runner, retention::RetentionArgs, show};

const DATABASE_WAIT: Duration = Duration::from_secs(10);

/// Each kind of thing that takes space, with its folders.
const KINDS: [(&str, &[&str]); 10] = [
    ("database", &["database"]),
    ("artifacts", &["artifacts", "carried"]),
    ("conversations", &["conversations"]),
    ("uploads", &["objects", "skills", "packed-skills"]),
    ("mirrors", &["mirrors"]),
    ("workspaces", &["runs", "trials", "checkpoints"]),
    ("setups", &["setups"]),
    ("installs", &["agents", "sandbox"]),
    ("toolchains", &["toolchains"]),
    ("images", &["images"]),
];

#[derive(clap::Args)]
#[command(after_help = "It is safe while the server runs. It keeps what the server's own --keep flags do, unless it \
                  is given others.")]
pub(crate) struct Args {
    /// Only show what takes space
    #[arg(long)]
    dry_run: bool,

    /// Also remove the workspaces whose work could not be collected, and is nowhere else
    #[arg(long, conflicts_with = "dry_run")]
    undelivered: bool,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    retention: RetentionArgs,
}

/// The serialised names are public.
#[derive(Serialize)]
struct Usage {
    kind: &'static str,
    bytes: u64,
    freed_bytes: u64,
}

pub(crate) async fn run(mut args: Args, data: &Path, json: bool) -> Result<ExitCode> {
    args.cluster.join(data)?;
    let storage = args.cluster.storage(DATABASE_WAIT).await?;
    let folder = DataFolder(data.to_owned());
    let has_own_database = folder.database().exists() && !folder.migration_mark().exists();
    let missing = format!("there is no SQLite installation in {}", data.display());
    ensure!(
        has_own_database || !matches!(storage, Storage::Embedded),
        Problem::new(missing, "name its data folder with --data, or give a cluster's flags")
    );
    let before = sizes(data);
    if !args.dry_run {
        let settings =
            Settings { retention: args.retention.over(Retention::recorded_in(data)?), ..Settings::default() };
        let runner = open_runner(data, Options { storage, settings, ..Options::default() }).await?;
        let freed = free(&runner, args.undelivered).await;
        runner.close().await;
        freed?;
    }
    let after = if args.dry_run { before.clone() } else { sizes(data) };
    let usage = |(((kind, _), before), bytes): (((&'static str, _), u64), u64)| Usage {
        kind,
        bytes,
        freed_bytes: before.saturating_sub(bytes),
    };
    let usages: Vec<Usage> = KINDS.into_iter().zip(before).zip(after).map(usage).collect();
    if json {
        show::json(&serde_json::json!({"usage": usages}));
    } else {
        print_table(&usages);
    }
    Ok(ExitCode::SUCCESS)
}

async fn free(runner: &Runner, removes_undelivered: bool) -> Result<()> {
    reaper::expire_all(&runner.app).await?;
    rondo_runner::sweep(runner).await?;
    if removes_undelivered {
        rondo_runner::remove_undelivered(runner).await?;
    }
    for mirror in runner.app.mirrors.list() {
        runner.app.mirrors.pack(&mirror).await?;
    }
    Ok(())
}

/// Gives the disk that each kind takes. A file with several names counts once.
fn sizes(data: &Path) -> Vec<u64> {
    let mut seen = HashSet::new();
    let mut size_of = |folder: &&str| -> u64 {
        let files = WalkDir::new(data.join(folder)).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
        files.filter(|file| file.nlink() == 1 || seen.insert(file.ino())).map(|file| file.blocks() * 512).sum()
    };
    KINDS.iter().map(|(_, folders)| folders.iter().map(&mut size_of).sum()).collect()
}

fn print_table(usages: &[Usage]) {
    let total = Usage {
        kind: "total",
        bytes: usages.iter().map(|usage| usage.bytes).sum(),
        freed_bytes: usages.iter().map(|usage| usage.freed_bytes).sum(),
    };
    show::out(format_args!("{:<14}{:>12}{:>12}", "KIND", "SIZE", "FREED"));
    for Usage { kind, bytes, freed_bytes } in usages.iter().chain([&total]) {
        show::out(format_args!("{kind:<14}{:>12}{:>12}", show_size(*bytes), show_size(*freed_bytes)));
    }
}
