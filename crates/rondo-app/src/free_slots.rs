//! Counts the free slots in which runs can go on: the server's own, or else its workers'.
//!
//! The count decides whether a run starts or stays in the queue, where fairness applies. It never chooses a worker.

use std::collections::{HashMap, HashSet};

use rondo_core::{cluster::WorkerStatus, ids::ProjectId};
use rondo_store as store;
use rondo_store::Conn;

use crate::{App, Result};

#[derive(Default)]
pub(crate) struct FreeSlots {
    /// The slots that no run holds on the machines with each label. Those under `None` are all of them.
    unused: HashMap<Option<String>, u64>,
    /// The runs that have started and will each take one of those, by the label that they need.
    promised: HashMap<Option<String>, u64>,
}

impl FreeSlots {
    /// A run in the foreground needs no slot.
    pub(crate) fn unlimited() -> Self {
        Self::in_server(u64::MAX)
    }

    pub(crate) async fn read(app: &App, db: &mut Conn) -> Result<Self> {
        Ok(match app.settings.has_workers {
            _ if !app.starts_runs() => Self::default(),
            true => Self::of_workers(db).await?,
            false => Self::in_server(app.settings.capacity.saturating_sub(store::runs::queue::slots_in_use(db).await?)),
        })
    }

    pub(crate) async fn of_workers(db: &mut Conn) -> Result<Self> {
        // These come first, so that a run which is claimed in between is counted twice rather than never.
        let promised = store::cluster::assignments::count_unclaimed(db).await?.into_iter().collect();
        let mut unused = HashMap::new();
        for worker in store::cluster::workers::list(db).await?.into_iter().filter(|it| it.status == WorkerStatus::Ready)
        {
            for label in worker.labels.into_iter().map(Some).chain([None]).collect::<HashSet<_>>() {
                *unused.entry(label).or_default() += worker.capacity.saturating_sub(worker.running);
            }
        }
        Ok(Self { unused, promised })
    }

    /// Whether a machine with this label, or any machine, has a free slot.
    pub(crate) fn has_one(&self, label: Option<&str>) -> bool {
        self.free(label) > 0
    }

    /// Whether a project may take a slot. While another project has active loops, it leaves that one the last slot,
    /// unless it holds none itself. The same goes for orgs, since each can make as many projects as it likes.
    pub(crate) async fn has_one_for(&self, db: &mut Conn, project: ProjectId, label: Option<&str>) -> Result<bool> {
        Ok(match self.free(label) {
            0 => false,
            1 => !store::runs::queue::runs_beside_another(db, project).await?,
            _ => true,
        })
    }

    /// Counts a run that has just started.
    pub(crate) fn take(&mut self, label: Option<String>) {
        *self.promised.entry(label).or_default() += 1;
    }

    fn free(&self, label: Option<&str>) -> u64 {
        let label = label.map(str::to_owned);
        let unused = |label: &Option<String>| self.unused.get(label).copied().unwrap_or(0);
        // A run that waits for a label which no free machine has keeps no other run from starting.
        let about_to_be_taken: u64 = self.promised.iter().map(|(label, runs)| unused(label).min(*runs)).sum();
        let with_label = unused(&label).saturating_sub(self.promised.get(&label).copied().unwrap_or(0));
        with_label.min(unused(&None).saturating_sub(about_to_be_taken))
    }

    fn in_server(free: u64) -> Self {
        Self { unused: [(None, free)].into(), ..Self::default() }
    }
}

/// A server with workers runs nothing itself, so its own disk does not matter.
pub(crate) fn lacks_disk(app: &App) -> bool {
    !app.settings.has_workers && app.disk_is_low()
}
