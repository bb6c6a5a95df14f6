//! Gives a worker its name. The name stays the same after a restart, which is how a worker reports that its old
//! sandboxes are gone.

use std::{
    fs::{self, DirBuilder, File},
    os::unix::fs::DirBuilderExt,
};

use anyhow::{Context, Result};
use rondo_sandbox::lock;
use uuid::Uuid;

use crate::{Runner, machine::RunLocks};

/// Takes the first of the data folder's names that no running worker has, and points the runner at that name's folder
/// for runs. The name is held until the returned file is dropped.
pub(super) fn acquire(runner: &mut Runner) -> Result<(String, File)> {
    let suffixes = (1..).map(|number: u32| if number == 1 { String::new() } else { format!("-{number}") });
    let try_one = |suffix: String| {
        let lock = lock::try_acquire(&runner.app.data.0.join(format!("worker{suffix}.lock"))).transpose()?;
        Some(lock.map(|lock| (suffix, lock)))
    };
    let (suffix, lock) = suffixes.filter_map(try_one).next().context("every name is taken")??;
    let file = runner.app.data.0.join(format!("worker{suffix}.name"));
    let runs = runner.app.data.0.join(format!("runs{suffix}"));
    DirBuilder::new().recursive(true).mode(0o700).create(&runs)?;
    runner.run_locks = RunLocks::new(runs);
    let name = fs::read_to_string(&file).unwrap_or_default().trim().to_owned();
    if !name.is_empty() {
        return Ok((name, lock));
    }
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let host: String = host.chars().take_while(|next| next.is_ascii_alphanumeric() || *next == '-').collect();
    let name = format!("{host}-{:.6}", Uuid::new_v4().simple().to_string());
    fs::write(&file, format!("{name}\n"))?;
    File::open(file)?.sync_all()?;
    Ok((name, lock))
}
