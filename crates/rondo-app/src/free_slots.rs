//! The free slots in which runs can go on: the server's own, or else its workers'.

use rondo_core::{
    cluster::WorkerStatus,
    ids::{ProjectId, RunId},
};
use rondo_store as store;
use rondo_store::{Conn, Tx};

use crate::{App, Result};

pub(crate) struct FreeSlots(Vec<Machine>);

struct Machine {
    /// The server itself has no name.
    worker: Option<String>,
    labels: Vec<String>,
    free: u64,
}

impl FreeSlots {
    /// A run in the foreground needs no slot.
    pub(crate) fn unlimited() -> Self {
        Self::in_server(u64::MAX)
    }

    /// To take a slot, read them in a transaction of `Scope::Installation`.
    pub(crate) async fn read(app: &App, db: &mut Conn) -> Result<Self> {
        if !app.settings.has_workers {
            let in_use = store::runs::queue::slots_in_use(db).await?;
            return Ok(Self::in_server(capacity(app).saturating_sub(in_use)));
        }
        Self::of_workers(db, capacity(app)).await
    }

    /// Reads the slots of one worker. A worker's own settings do not describe the cluster, so they are not asked.
    pub(crate) async fn of_worker(db: &mut Conn, name: &str) -> Result<Self> {
        let mut slots = Self::of_workers(db, u64::MAX).await?;
        slots.0.retain(|machine| machine.worker.as_deref() == Some(name));
        Ok(slots)
    }

    /// Reads the slots of all workers, of which none may have more than `most`.
    async fn of_workers(db: &mut Conn, most: u64) -> Result<Self> {
        let workers = store::cluster::workers::list(db).await?;
        let machines = workers.into_iter().filter(|worker| worker.status != WorkerStatus::Lost).map(|worker| {
            let capacity = if worker.status == WorkerStatus::Ready { worker.capacity.min(most) } else { 0 };
            Machine { free: capacity.saturating_sub(worker.running), worker: Some(worker.name), labels: worker.labels }
        });
        Ok(Self(machines.collect()))
    }

    /// Whether a machine with this label, or any machine, has a free slot.
    pub(crate) fn has_one(&self, label: Option<&str>) -> bool {
        self.0.iter().any(|machine| machine.suits(label))
    }

    /// Whether a project may take a slot. While another project has active loops, it leaves that one the last slot,
    /// unless it holds none itself. The same goes for orgs, since each can make as many projects as it likes.
    pub(crate) async fn has_one_for(&self, db: &mut Conn, project: ProjectId, label: Option<&str>) -> Result<bool> {
        let suitable = self.0.iter().filter(|machine| machine.suits(label));
        Ok(match suitable.fold(0, |free: u64, machine| free.saturating_add(machine.free)) {
            0 => false,
            1 => !store::runs::queue::runs_beside_another(db, project).await?,
            _ => true,
        })
    }

    /// Takes a slot on the worker that last had the run if it can, since that has its workspace, and else on the worker
    /// with the most free slots. Tells whether it found one.
    pub(crate) async fn take(
        &mut self,
        tx: &mut Tx,
        run: RunId,
        label: Option<&str>,
        last_worker: Option<&str>,
    ) -> Result<bool> {
        assign(tx, run, self.0.iter_mut().filter(|machine| machine.suits(label)), last_worker).await
    }

    /// Gives a halted run to any worker, however busy. It only saves its work, and no stop may wait for a slot.
    pub(crate) async fn take_any(&mut self, tx: &mut Tx, run: RunId, last_worker: Option<&str>) -> Result<bool> {
        assign(tx, run, self.0.iter_mut(), last_worker).await
    }

    fn in_server(free: u64) -> Self {
        Self(vec![Machine { worker: None, labels: Vec::new(), free }])
    }
}

impl Machine {
    fn suits(&self, label: Option<&str>) -> bool {
        self.free > 0 && label.is_none_or(|label| self.labels.iter().any(|own| own == label))
    }
}

/// Gives the most runs that any one machine may have.
pub(crate) fn capacity(app: &App) -> u64 {
    match app.settings.has_workers {
        _ if !app.starts_runs() => 0,
        true => u64::MAX,
        false => app.settings.capacity,
    }
}

/// A server with workers runs nothing itself, so its own disk does not matter.
pub(crate) fn lacks_disk(app: &App) -> bool {
    !app.settings.has_workers && app.disk_is_low()
}

async fn assign(
    tx: &mut Tx,
    run: RunId,
    machines: impl Iterator<Item = &mut Machine>,
    last_worker: Option<&str>,
) -> Result<bool> {
    let Some(machine) = machines.max_by_key(|machine| (machine.worker.as_deref() == last_worker, machine.free)) else {
        return Ok(false);
    };
    machine.free = machine.free.saturating_sub(1);
    if let Some(worker) = &machine.worker {
        store::cluster::assignments::assign(tx, run, worker).await?;
    }
    Ok(true)
}
