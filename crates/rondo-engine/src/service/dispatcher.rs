//! Makes the live drivers match the database: one for each running run, told of any halt that it has been given.

use std::sync::{Arc, PoisonError};

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::ids::RunId;

use super::Service;
use crate::{Control, served::Served};

/// Apart from the queue, because a run that was admitted as started, or has been stopped, must not wait for that.
pub(super) async fn dispatch(service: Arc<Service>) -> Result<Option<Timestamp>> {
    follow_running(&service).await.map(|()| None)
}

pub(super) async fn start_queued(service: Arc<Service>) -> Result<Option<Timestamp>> {
    // Runs that start would take the processor from the slots that are being claimed.
    drop(service.claiming.lock().await);
    let store = service.store();
    let now = service.now();
    let room = service.room();
    let running = service.live.lock().unwrap_or_else(PoisonError::into_inner).len() as u64;
    if running < room.capacity && !room.disk_is_low && store.start_queued(&room, now).await? {
        follow_running(&service).await?;
    }
    store.next_ready(now).await
}

async fn follow_running(service: &Arc<Service>) -> Result<()> {
    let running = service.store().running().await?;
    let mut live = service.live.lock().unwrap_or_else(PoisonError::into_inner);
    for (run, halt) in &running {
        let is_new = !live.contains_key(run);
        let control = live.entry(*run).or_default();
        // Before the driver exists, so that a run that is already stopped starts nothing.
        halt.iter().for_each(|ending| control.halt(ending.clone()));
        if is_new {
            service.drivers.spawn(supervise(service.clone(), *run, control.clone()));
        }
    }
    Ok(())
}

async fn supervise(service: Arc<Service>, run: RunId, control: Control) {
    if let Served::Finished(of) = service.engine.serve(run, control).await {
        service.grown.add(of);
    }
    service.live.lock().unwrap_or_else(PoisonError::into_inner).remove(&run);
    service.nudging(());
}
