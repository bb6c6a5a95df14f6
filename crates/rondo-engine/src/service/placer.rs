//! Puts each run that should be going on with one living worker, and tells that worker through the outbox.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::join_all;
use jiff::Timestamp;
use rondo_core::progress::{Progress, Step};
use rondo_store::Placing;

use super::{Service, cluster::Cluster};

pub(super) async fn place(service: Arc<Service>) -> Result<Option<Timestamp>> {
    let store = service.store();
    let room = service.room();
    let now = service.now();
    store.check_reachable().await?;
    if service.cluster.as_ref().is_some_and(Cluster::has_been_in_touch) {
        for worker in store.release_lost_workers(now).await? {
            tracing::warn!(worker, "a worker's lease has run out, and its runs go on elsewhere");
        }
    }
    for (run, ending) in store.withdraw_halted().await? {
        let progress = Progress { step: Step::Finish, ending: Some(ending), ..store.stored_run(run).await?.progress };
        store.finish(run, &progress, &[], now).await?;
    }
    // A run that has lost its worker goes before the queue.
    if store.place_running(&room).await? | (room.capacity > 0 && store.start_queued(&room, now).await?) {
        service.nudging(());
    }
    store.next_ready(now).await
}

pub(super) async fn hand_over(service: Arc<Service>) -> Result<Option<Timestamp>> {
    let Some(cluster) = service.cluster.as_ref().filter(|cluster| cluster.capacity() > 0) else { return Ok(None) };
    let store = service.store();
    let now = service.now();
    let due = store.due_placings(now).await?;
    let hand_over = async |placing: Placing| {
        cluster.handover.hand_over(&placing).await?;
        store.record_handover(placing.ticket, now).await
    };
    let handed = join_all(due.into_iter().map(hand_over)).await.into_iter().collect::<Result<Vec<()>>>()?;
    Ok((!handed.is_empty()).then_some(now))
}
