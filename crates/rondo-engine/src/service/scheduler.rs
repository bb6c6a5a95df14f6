//! Wakes the loops for which something is due: a slot, the end of `total.time`, or the second look after a stop.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::ids::LoopId;

use super::Service;

/// They share one synced commit, and hold up other writers for a few hundredths of a second.
const LOOPS_AT_ONCE: usize = 50;

pub(super) async fn claim_due_slots(service: Arc<Service>) -> Result<Option<Timestamp>> {
    let now = service.now();
    let mut has_tended = false;
    let due = service.store().due_loops(now).await?;
    let _claiming = service.claiming.lock().await;
    for batch in due.chunks(LOOPS_AT_ONCE) {
        if tend(&service, batch).await.is_ok() {
            has_tended = true;
            continue;
        }
        // One loop's trouble must not hold up the others.
        for id in batch {
            match tend(&service, &[*id]).await {
                Ok(()) => has_tended = true,
                Err(error) => tracing::error!(loop_id = %id, "the loop cannot be scheduled: {error:#}"),
            }
        }
    }
    if has_tended { Ok(Some(service.nudging(now))) } else { service.store().next_wake(now).await }
}

async fn tend(service: &Service, loops: &[LoopId]) -> Result<()> {
    service.store().tend(loops, &service.room(), service.now()).await?;
    loops.iter().for_each(|id| service.grown.add(*id));
    Ok(())
}
