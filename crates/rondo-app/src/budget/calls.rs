//! Reservations for model calls. One is committed before its request leaves, with what to book if its process dies.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use rondo_core::{
    budget::{
        self, BudgetRequest, Decision,
        charge::{Charge, PartialReply},
    },
    definition::Caps,
    ids::{CallId, Home, RunId},
    models::usage::Amount,
};
use rondo_store as store;
use rondo_store::{
    Conn, Scope, StoreError, Tx,
    ledger::{
        calls::{self, NewCall},
        tallies::{self, Periods},
    },
    runs::StoredRun,
};
use uuid::Uuid;

use crate::{App, Error, Result};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// One run's account with the ledger.
pub struct RunBudget {
    app: App,
    run: Arc<StoredRun>,
    /// The loop's caps as of one of its revisions. This spares reading its definition under the lock at every call.
    loop_caps: Mutex<Option<(u64, Caps)>>,
}

impl RunBudget {
    pub fn new(app: App, run: Arc<StoredRun>) -> Self {
        Self { app, run, loop_caps: Mutex::default() }
    }

    /// Decides on a request against every cap of the run. A grant holds the call and its output limit.
    pub async fn reserve(&self, request: &BudgetRequest) -> Result<Decision<(CallId, u64)>> {
        let Self { app, run, .. } = self;
        let now = app.now();
        let periods = Periods::new(run.home, run.loop_id, run.definition.zone(), Some(run.id), now);
        let mut tx = app.write(run.home).await?;
        let conditions = calls::conditions(&mut tx, run.id).await?;
        // The request waits until the run's driver hears of the halt, and ends the call.
        if conditions.is_halted {
            return Ok(Decision::Wait);
        }
        // The loop's caps can be changed while a run goes on, but the run's own cap cannot.
        let loop_caps = self.loop_caps(&mut tx, conditions.loop_revision).await?;
        let used = tallies::read(&mut tx, &periods).await?;
        let accounts = [
            used.run.against(run.definition.limits.caps.run),
            used.day.against(loop_caps.day),
            used.total.against(loop_caps.total),
            used.project.against(conditions.project_limits.unwrap_or_default().cap()),
        ];
        let output = match budget::decide(request, &accounts) {
            Decision::Grant(output) => output,
            Decision::Tighten => return Ok(Decision::Tighten),
            Decision::WaitForRoom(scope) => return Ok(Decision::WaitForRoom(scope)),
            Decision::Wait => return Ok(Decision::Wait),
            Decision::OverBudget(limit) => return Ok(Decision::OverBudget(limit)),
            Decision::Unpriced => return Ok(Decision::Unpriced),
        };

        let call = NewCall {
            id: Uuid::now_v7().into(),
            run: run.id,
            loop_id: run.loop_id,
            periods: &periods,
            model: &request.model,
            reserved: request.worst_case(output),
            is_priced: request.price.is_some(),
            if_lost: Charge::if_lost(PartialReply::default(), request, output),
        };
        calls::open(&mut tx, &call, now).await?;
        // A commit that fails may only have lost its answer, and the request will not be sent.
        tx.commit().await.inspect_err(|_| self.settle_later(call.id, Charge::default()))?;
        Ok(Decision::Grant((call.id, output)))
    }

    /// Stores what an open call is to be booked as if its process dies.
    pub async fn update(&self, call: CallId, if_lost: Amount) -> Result<()> {
        Ok(calls::set_if_lost(&self.app.store, call, if_lost).await?)
    }

    /// Replaces a reservation with its charge. Settling a call again does nothing.
    pub async fn settle(&self, call: CallId, charge: Charge) -> Result<()> {
        try_to_settle(&self.app, self.run.home, call, charge).await.inspect_err(|_| self.settle_later(call, charge))
    }

    /// Requests near a cap wait for every open call, so none may be left open. This goes on trying until the worker has
    /// lost the run, and whoever takes a run away closes its calls.
    fn settle_later(&self, call: CallId, charge: Charge) {
        let app = self.app.clone();
        let home = self.run.home;
        let pauses = ExponentialBuilder::new().with_max_delay(LONGEST_PAUSE).without_max_times();
        let is_still_ours = |error: &Error| !matches!(error, Error::Unavailable(StoreError::Superseded));
        tokio::spawn(
            async move { (|| try_to_settle(&app, home, call, charge)).retry(pauses).when(is_still_ours).await },
        );
    }

    async fn loop_caps(&self, db: &mut Conn, revision: u64) -> Result<Caps> {
        let cache = || self.loop_caps.lock().unwrap_or_else(PoisonError::into_inner);
        let cached = *cache();
        if let Some((_, caps)) = cached.filter(|(cached_revision, _)| *cached_revision == revision) {
            return Ok(caps);
        }
        let caps = store::loops::load(db, self.run.loop_id).await?.definition.limits.caps;
        *cache() = Some((revision, caps));
        Ok(caps)
    }
}

/// Closes the open calls of a run whose process has died.
pub async fn abandon_calls(app: &App, run: RunId) -> Result<()> {
    let mut tx = app.write(Scope::Installation).await?;
    close_lost_calls(&mut tx, run).await?;
    Ok(tx.commit().await?)
}

/// Books the calls whose reply will never come at their last estimate, so that nobody waits for them.
pub(crate) async fn close_lost_calls(tx: &mut Tx, run: RunId) -> Result<()> {
    for call in calls::open_of_run(tx, run).await? {
        let amount = call.if_lost();
        calls::close(tx, &call, Charge { amount, estimated_usd: Some(amount.usd), ..Charge::default() }).await?;
    }
    Ok(())
}

async fn try_to_settle(app: &App, home: Home, call: CallId, charge: Charge) -> Result<()> {
    let mut tx = app.write(home).await?;
    if let Some(open) = calls::find_open(&mut tx, call).await? {
        calls::close(&mut tx, &open, charge).await?;
    }
    Ok(tx.commit().await?)
}
