//! Where runs can go on: in the server itself, or on workers. A run that has been placed on one is in the outbox.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rondo_core::{ids::RunId, run::Ending};
use sqlx::{AnyConnection, any::AnyRow};

use crate::{
    Room, Store, Ticket, WorkerStatus,
    columns::{Columns, integer},
    peers::{self, Channel},
    queue, workers,
};

/// In case its workflow has been lost or ended by someone.
const HAND_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(1);

pub(crate) struct Seats(Vec<Seat>);

struct Seat {
    /// None is the server itself.
    worker: Option<String>,
    labels: Vec<String>,
    free: u64,
}

/// A run that is to go on, and the worker that is to take it.
#[derive(Clone, Debug)]
pub struct Placing {
    pub ticket: Ticket,
    pub worker: String,
}

impl Seats {
    pub(crate) async fn read(db: &mut AnyConnection, room: &Room) -> Result<Self> {
        if !room.has_workers {
            let free = room.capacity.saturating_sub(queue::count_running(db).await?);
            return Ok(Self(vec![Seat { worker: None, labels: Vec::new(), free }]));
        }
        let living = workers::all(db).await?.into_iter().filter(|worker| worker.status != WorkerStatus::Lost);
        let seats = living.map(|worker| {
            let capacity = if worker.status == WorkerStatus::Ready { worker.capacity.min(room.capacity) } else { 0 };
            Seat { free: capacity.saturating_sub(worker.running), worker: Some(worker.name), labels: worker.labels }
        });
        Ok(Self(seats.collect()))
    }

    pub(crate) fn has_one(&self, label: &str) -> bool {
        self.0.iter().any(|seat| seat.suits(label))
    }

    /// Each label that has a free seat, between spaces. The empty one is for runs that ask for none.
    pub(crate) fn free_labels(&self) -> Option<String> {
        let labels = self.0.iter().filter(|seat| seat.free > 0).flat_map(|seat| &seat.labels);
        self.has_one("").then(|| labels.fold("  ".to_owned(), |all, label| all + label + " "))
    }

    /// Takes the worker that has the run's workspace if it can, and else the one with the most room.
    pub(crate) async fn take(
        &mut self,
        db: &mut AnyConnection,
        run: RunId,
        label: &str,
        last: Option<&str>,
    ) -> Result<()> {
        let suitable = self.0.iter_mut().filter(|seat| seat.suits(label));
        place(db, run, suitable.max_by_key(|seat| (seat.worker.as_deref() == last, seat.free))).await
    }
}

impl Seat {
    fn suits(&self, label: &str) -> bool {
        self.free > 0 && (label.is_empty() || self.labels.iter().any(|own| own == label))
    }
}

impl Store {
    /// Finds workers for the running runs that have none. Tells whether it found any.
    pub async fn place_running(&self, room: &Room) -> Result<bool> {
        const UNPLACED: &str = "SELECT id, runs_on, held_by, halt FROM runs
            WHERE status = 'running' AND project_id <> 0 AND worker IS NULL AND (halt IS NULL OR held_by IS NOT NULL)
            ORDER BY id";
        if sqlx::query(UNPLACED).fetch_optional(&self.reader).await?.is_none() {
            return Ok(false);
        }
        let mut tx = self.write().await?;
        let mut seats = Seats::read(&mut tx, room).await?;
        let mut has_placed = false;
        for row in sqlx::query(UNPLACED).fetch_all(&mut *tx).await? {
            let run = row.parsed("id")?;
            let label = row.text("runs_on")?;
            let last = row.optional("held_by", AnyRow::text)?;
            if row.optional("halt", AnyRow::text)?.is_some() {
                // It only saves its work, so any worker can take it, and no stop waits for room.
                let seat = seats.0.iter_mut().max_by_key(|seat| (seat.worker == last, seat.free));
                has_placed |= seat.is_some();
                place(&mut tx, run, seat).await?;
                peers::signal(&mut tx, Channel::Halts, None).await?;
            } else {
                has_placed |= seats.has_one(&label);
                seats.take(&mut tx, run, &label, last.as_deref()).await?;
            }
        }
        tx.commit().await?;
        Ok(has_placed)
    }

    /// Takes back the runs that were halted before any worker took them up. The caller finishes them.
    pub async fn withdraw_halted(&self) -> Result<Vec<(RunId, Ending)>> {
        let withdraw = sqlx::query(
            "UPDATE runs SET worker = NULL, hand_at = NULL
             WHERE status = 'running' AND halt IS NOT NULL AND held_by IS NULL RETURNING id, halt",
        );
        withdraw.fetch_all(&self.writer).await?.iter().map(|row| Ok((row.parsed("id")?, row.json("halt")?))).collect()
    }

    /// The next runs in the outbox.
    pub async fn due_placings(&self, now: Timestamp) -> Result<Vec<Placing>> {
        let query = sqlx::query(
            "SELECT id, stint, worker FROM runs WHERE hand_at IS NOT NULL AND hand_at <= $1 ORDER BY hand_at, id LIMIT 64",
        );
        let rows = query.bind(now.as_millisecond()).fetch_all(&self.reader).await?;
        rows.iter().map(|row| Ok(Placing { ticket: ticket(row)?, worker: row.text("worker")? })).collect()
    }

    pub async fn record_handover(&self, ticket: Ticket, now: Timestamp) -> Result<()> {
        let update = sqlx::query("UPDATE runs SET hand_at = $3 WHERE id = $1 AND stint = $2 AND worker IS NOT NULL");
        let update = update.bind(ticket.run.to_string()).bind(integer(ticket.stint));
        self.write_alone(update.bind((now + HAND_AGAIN_AFTER).as_millisecond())).await
    }

    /// Each with the ending that it has been told to take.
    pub async fn placed_on(&self, worker: &str) -> Result<Vec<(Ticket, Option<Ending>)>> {
        let query = sqlx::query("SELECT id, stint, halt FROM runs WHERE worker = $1").bind(worker);
        let rows = query.fetch_all(&self.reader).await?;
        rows.iter().map(|row| Ok((ticket(row)?, row.optional("halt", AnyRow::json)?))).collect()
    }
}

async fn place(db: &mut AnyConnection, run: RunId, seat: Option<&mut Seat>) -> Result<()> {
    let Some(seat) = seat else { return Ok(()) };
    seat.free = seat.free.saturating_sub(1);
    if let Some(worker) = &seat.worker {
        let update = sqlx::query("UPDATE runs SET worker = $2, stint = stint + 1, hand_at = 0 WHERE id = $1");
        update.bind(run.to_string()).bind(worker).execute(db).await?;
    }
    Ok(())
}

fn ticket(row: &AnyRow) -> Result<Ticket> {
    Ok(Ticket { run: row.parsed("id")?, stint: row.count("stint")? })
}
