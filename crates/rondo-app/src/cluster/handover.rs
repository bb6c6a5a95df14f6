//! Tells the scheduler of the runs that need a worker. Choosing one, and another if that is lost, is the scheduler's job.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use jiff::SignedDuration;
use rondo_core::{
    cluster::Task,
    run::progress::{Progress, Step},
};
use rondo_store::cluster::assignments;

use crate::{App, Result, runs};

/// A run that no worker has taken is handed over again this often, in case its task has been lost or ended by hand.
const HAND_OVER_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(1);
/// A task that goes to a worker which has just frozen is held up for this long at most.
const LONGEST_HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(30);

/// The scheduler that gives each run to a worker with its label and a free slot.
#[async_trait]
pub trait Handover: Send + Sync {
    /// It must be safe to repeat.
    async fn hand_over(&self, task: &Task) -> anyhow::Result<()>;

    /// Finds out whether runs can be handed over at all.
    async fn check(&self) -> anyhow::Result<()>;
}

/// Hands over the next runs that have no worker, and gives their number.
pub(crate) async fn hand_over_due(app: &App, handover: &dyn Handover) -> anyhow::Result<usize> {
    let now = app.now();
    let due = assignments::due(&mut app.read(), now, LONGEST_HEARTBEAT_TIMEOUT).await?;
    let hand_over = async |task: Task| {
        handover.hand_over(&task).await?;
        anyhow::Ok(assignments::hand_over_again_at(&app.store, &task, now + HAND_OVER_AGAIN_AFTER).await?)
    };
    let handed = join_all(due.into_iter().map(hand_over)).await;
    Ok(handed.into_iter().collect::<anyhow::Result<Vec<()>>>()?.len())
}

/// Finishes the runs that were halted before any worker took them. They have no work to save.
pub(crate) async fn finish_halted(app: &App) -> Result<()> {
    for (id, ending) in assignments::halted_before_beginning(&mut app.read()).await? {
        let run = runs::load(app, id).await?;
        runs::finish(app, &run, &Progress { step: Step::Finish, ending: Some(ending), ..run.progress.clone() }, &[])
            .await?;
    }
    Ok(())
}
