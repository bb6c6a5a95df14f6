//! The machines that run sandboxes: how they come and go, and what the operator can do to them.

use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    cluster::{Worker, WorkerStatus},
    identity::access::{Caller, Denied},
    ids::LoopId,
};
use rondo_store as store;
use rondo_store::{
    Conn, Scope, Tx,
    cluster::{
        assignments,
        signals::{self, Channel},
        workers::{self, Registration},
    },
};
use uuid::Uuid;

use crate::{App, Result, base::audit, loops::status, runs};

/// Temporal tries a lost worker's runs again by itself. It is only told anew of one that no worker has taken by then.
const TIME_FOR_A_RETRY: SignedDuration = SignedDuration::from_secs(10);

pub async fn list(app: &App, caller: &Caller) -> Result<Vec<Worker>> {
    caller.needs_operator()?;
    Ok(workers::list(&mut app.read()).await?)
}

/// The worker takes no further run, and exits after its last.
pub async fn drain(app: &App, caller: &Caller, name: &str) -> Result<Worker> {
    caller.needs_operator()?;
    let mut tx = app.write(Scope::Installation).await?;
    workers::set_draining(&mut tx, name).await?;
    let worker = find(&mut tx, name).await?;
    audit::record(&mut tx, caller, "worker.drain", name, app.now()).await?;
    tx.commit().await?;
    Ok(worker)
}

/// With this the operator vouches that a lost worker's machine is gone, in place of the worker's own report.
pub async fn remove(app: &App, caller: &Caller, name: &str) -> Result<Worker> {
    caller.needs_operator()?;
    let now = app.now();
    let mut tx = app.write(Scope::Installation).await?;
    let worker = find(&mut tx, name).await?;
    if worker.status != WorkerStatus::Lost {
        return Err(Denied::Conflict(format!("{name} is alive; drain it instead")).into());
    }
    forget(&mut tx, name, now).await?;
    audit::record(&mut tx, caller, "worker.remove", name, now).await?;
    tx.commit().await?;
    Ok(worker)
}

/// With this a worker reports that it has no sandbox. Gives the token with which it renews its lease.
pub async fn register(app: &App, worker: &Registration) -> Result<String> {
    let lease_token = Uuid::new_v4().to_string();
    let mut tx = app.write(Scope::Installation).await?;
    forget(&mut tx, &worker.name, app.now()).await?;
    workers::insert(&mut tx, worker, &lease_token).await?;
    tx.commit().await?;
    Ok(lease_token)
}

/// Removes a worker that has no run, and tells whether it did.
pub async fn deregister(app: &App, name: &str) -> Result<bool> {
    let mut tx = app.write(Scope::Installation).await?;
    let is_gone = workers::delete_if_idle(&mut tx, name).await?;
    tx.commit().await?;
    Ok(is_gone)
}

/// Takes their runs from the workers whose leases have run out, and gives their names.
pub(crate) async fn release_lost(app: &App) -> Result<Vec<String>> {
    if !workers::has_lapsed_lease(&mut app.read()).await? {
        return Ok(Vec::new());
    }
    let mut tx = app.write(Scope::Installation).await?;
    let lost = workers::end_lapsed_leases(&mut tx).await?;
    for name in &lost {
        for loop_id in release_runs(&mut tx, name, app.now()).await? {
            update_receipt(&mut tx, loop_id, app.now()).await?;
        }
    }
    tx.commit().await?;
    Ok(lost)
}

async fn find(db: &mut Conn, name: &str) -> Result<Worker> {
    Ok(workers::list(db).await?.into_iter().find(|worker| worker.name == name).ok_or(Denied::NotFound("worker"))?)
}

/// Takes a worker's runs from it. Each leaves an orphan, and this gives their loops.
async fn release_runs(tx: &mut Tx, worker: &str, now: Timestamp) -> Result<Vec<LoopId>> {
    store::ledger::tallies::lock_all(tx).await?;
    let released = assignments::release(tx, worker, now + TIME_FOR_A_RETRY).await?;
    for &(run, loop_id) in &released {
        runs::interrupt_in(tx, run).await?;
        workers::insert_orphan(tx, worker, loop_id, run).await?;
    }
    signals::send(tx, Channel::Workers, None).await?;
    Ok(released.into_iter().map(|(_, loop_id)| loop_id).collect())
}

/// Removes a worker whose sandboxes are known to be gone, which completes the receipts that were waiting for it.
async fn forget(tx: &mut Tx, worker: &str, now: Timestamp) -> Result<()> {
    // The row goes first, so that no claim under the old lease can come after the runs have been released.
    workers::delete(tx, worker).await?;
    release_runs(tx, worker, now).await?;
    for loop_id in workers::delete_orphans(tx, worker).await? {
        update_receipt(tx, loop_id, now).await?;
    }
    Ok(signals::send(tx, Channel::Changes, None).await?)
}

async fn update_receipt(tx: &mut Tx, loop_id: LoopId, now: Timestamp) -> Result<()> {
    let mut loop_ = store::loops::load(tx, loop_id).await?;
    status::update(tx, &mut loop_, now).await?;
    Ok(signals::send(tx, Channel::Changes, Some(loop_id)).await?)
}
