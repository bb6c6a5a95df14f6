//! Goes once through all that can expire on this machine, and does so again and again in a server or a worker.

use std::time::Duration;

use anyhow::Result;
use rondo_app::Wakeup;
use rondo_sandbox::time_since_change;
use rondo_store as store;
use tokio::time::Instant;

use super::{mirrors, workspaces};
use crate::machine::{Runner, TRIAL_MARK};

const SWEPT_EVERY: Duration = Duration::from_mins(1);
/// The interval at which mirrors that have grown are packed, and an archived loop is noticed.
const LOOKED_AT_EVERY: Duration = Duration::from_secs(1);

/// Removes what the retention does not keep. It is safe beside a server and live runs.
pub async fn sweep(runner: &Runner) -> Result<()> {
    let app = &runner.app;
    let retention = app.settings.retention;
    // One part's failure must not keep the others from freeing their space.
    let results = [
        workspaces::remove_expired(runner).await,
        workspaces::remove_abandoned_trials(runner).await,
        remove_setups(runner).await,
        remove_installs(runner).await,
        mirrors::remove_expired(app).await,
        runner.sandboxes.host().remove_unused_files(retention.caches).await,
    ];
    results.into_iter().collect()
}

/// Sweeps in the background of a server.
pub fn start_sweeper(runner: Runner) {
    tokio::spawn(async move {
        // The sweeps are a task of their own, so that they begin again after a panic.
        loop {
            let runner = runner.clone();
            let _ = tokio::spawn(async move { sweep_continuously(&runner, async || Ok(())).await }).await;
            tokio::time::sleep(SWEPT_EVERY).await;
        }
    });
}

/// Sweeps at intervals, and soon after this process has archived a loop. `also` is done with each sweep.
pub(crate) async fn sweep_continuously(runner: &Runner, also: impl AsyncFn() -> Result<()>) -> ! {
    let mut archived = runner.app.subscribe(Wakeup::Archived);
    let mut next_sweep = Instant::now();
    loop {
        let mut swept = runner.app.mirrors.pack_changed().await;
        if Instant::now() >= next_sweep {
            next_sweep = Instant::now() + SWEPT_EVERY;
            swept = swept.and(also().await).and(sweep(runner).await);
        }
        if let Err(error) = swept {
            tracing::error!(reconciler = "sweeper", "{error:#}");
        }
        if tokio::time::timeout(LOOKED_AT_EVERY, archived.changed()).await.is_ok() {
            // The pause lets the loop's runs end, and several archives share one sweep.
            next_sweep = next_sweep.min(Instant::now() + LOOKED_AT_EVERY);
        }
    }
}

async fn remove_setups(runner: &Runner) -> Result<()> {
    for setup in runner.setup_cache.list() {
        let mut is_archived = !setup.users.is_empty();
        for user in setup.users.keys() {
            is_archived &= store::loops::is_archived(&mut runner.app.read(), *user).await?;
        }
        if is_archived || setup.unused_for >= runner.app.settings.retention.caches {
            runner.setup_cache.remove(&setup).await?;
        } else if runner.app.disk_is_low() {
            runner.setup_cache.spares(&setup.key).keep_newest(0).await?;
        }
    }
    Ok(())
}

/// An install that has been used since the oldest unfinished run or trial began may be that run's, so it stays.
async fn remove_installs(runner: &Runner) -> Result<()> {
    let app = &runner.app;
    let oldest_start = store::runs::history::oldest_unfinished_start(&mut app.read()).await?;
    let in_use_for = oldest_start.map_or(Duration::ZERO, |start| app.now().duration_since(start).unsigned_abs());
    let trials = runner.trial_locks.runs_with_folders()?.map(|id| runner.trial_locks.folder(id).join(TRIAL_MARK));
    let trials = trials.filter_map(|mark| time_since_change(&mark));
    let age = trials.fold(app.settings.retention.caches.max(in_use_for), Duration::max);
    runner.installer.remove_unused(age).await?;
    runner.toolchains.0.remove_unused(age).await?;
    runner.images.0.remove_unused(age).await
}
