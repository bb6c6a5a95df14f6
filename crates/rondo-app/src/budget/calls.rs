//! Reservations for model calls. One is committed before its request leaves, with what to book if its process dies.
//!
//! Calls do not take turns. Each decides on the tallies that it has read, adds its reservation to them, and decides again
//! on the tallies that this write has found. One that has lost the last room under a cap to another call withdraws its
//! reservation and asks anew, so no request leaves that would not have fitted if all had taken turns.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Context;
use backon::{ExponentialBuilder, Retryable};
use futures_util::future::OptionFuture;
use jiff::Timestamp;
use rondo_core::{
    budget::{
        BudgetRequest, CandidateUse, Cap, Decision,
        charge::{Charge, PartialReply},
    },
    definition::Caps,
    identity::access::OPERATORS_ORG,
    ids::{CallId, Home, RunId},
    models::{provider::Provider, usage::Amount},
    run::Payer,
};
use rondo_store as store;
use rondo_store::{
    Conn, StoreError, Tx,
    ledger::{
        calls::{self, NewCall, OpenCall},
        tallies::{self, Periods},
    },
    runs::StoredRun,
};
use tokio::sync::OnceCell;

use super::limits::Limits;
use crate::{App, Error, Result};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// One run's account with the ledger.
pub struct RunBudget {
    app: App,
    run: Arc<StoredRun>,
    payer: Payer,
    /// The loop's caps as of one of its revisions. This spares reading its definition at every call.
    loop_caps: Mutex<Option<(u64, Caps)>>,
    /// The providers for which the run's org has a key of its own.
    own_keys: Vec<Provider>,
    is_operators: OnceCell<bool>,
    open_calls: Mutex<HashMap<CallId, OpenCall>>,
    /// A candidate's share is in no tally, so its calls do take turns.
    candidates_turn: tokio::sync::Mutex<()>,
}

impl RunBudget {
    pub fn new(app: App, run: Arc<StoredRun>) -> Self {
        Self {
            app,
            run,
            payer: Payer::default(),
            loop_caps: Mutex::default(),
            own_keys: Vec::new(),
            is_operators: OnceCell::new(),
            open_calls: Mutex::default(),
            candidates_turn: tokio::sync::Mutex::default(),
        }
    }

    /// Names the stage, and any candidate, for which the calls are made.
    pub fn for_payer(self, payer: Payer) -> Self {
        Self { payer, ..self }
    }

    /// Names the providers whose calls the org pays for itself, and which therefore need no allowance.
    pub fn with_own_keys(self, own_keys: Vec<Provider>) -> Self {
        Self { own_keys, ..self }
    }

    /// Says why the run may not use the key for a provider at all, if it may not.
    pub async fn refusal_of_key(&self, provider: Provider) -> Result<Option<String>> {
        match self.needs_allowance(provider).await? {
            true => Ok(self.allowance(self.app.now()).await?.err()),
            false => Ok(None),
        }
    }

    /// Decides on a request against every cap of the run. A grant holds the call and its output limit.
    pub async fn reserve(&self, request: &BudgetRequest) -> Result<Decision<(CallId, u64)>> {
        let Self { app, run, .. } = self;
        let _turn = OptionFuture::from(self.payer.candidate.map(|_| self.candidates_turn.lock())).await;
        loop {
            let now = app.now();
            let limits = match self.limits(request.provider, now).await? {
                Ok(limits) => limits,
                Err(refusal) => return Ok(refusal),
            };
            let output = match limits.decide(request, &tallies::read(&mut app.read(), &limits.periods).await?) {
                Decision::Grant(output) => output,
                Decision::Tighten => return Ok(Decision::Tighten),
                Decision::WaitForRoom(scope) => return Ok(Decision::WaitForRoom(scope)),
                Decision::Wait => return Ok(Decision::Wait),
                Decision::OverBudget(limit) => return Ok(Decision::OverBudget(limit)),
                Decision::Unpriced => return Ok(Decision::Unpriced),
            };
            let call = NewCall {
                id: store::ids::next(),
                run: run.id,
                loop_id: run.loop_id,
                payer: self.payer,
                periods: &limits.periods,
                model: &request.model,
                reserved: request.worst_case(output),
                is_priced: request.price.is_some(),
                if_lost: Charge::if_lost(PartialReply::default(), request, output),
            };
            // A write that fails may only have lost its answer, and the request will not be sent.
            let opened = calls::open(&app.store, &call, now).await.inspect_err(|_| self.end_later(call.opened(), None));
            let Some(found) = opened? else { return Ok(Decision::Wait) };
            if matches!(limits.decide(request, &found), Decision::Grant(fits) if fits >= output) {
                self.open_calls().insert(call.id, call.opened());
                return Ok(Decision::Grant((call.id, output)));
            }
            self.end(call.opened(), None).await?;
        }
    }

    /// Stores what an open call is to be booked as if its process dies.
    pub async fn update(&self, call: CallId, if_lost: Amount) -> Result<()> {
        Ok(calls::set_if_lost(&self.app.store, call, if_lost).await?)
    }

    /// Replaces a reservation with its charge. Settling a call again does nothing.
    pub async fn settle(&self, call: CallId, charge: Charge) -> Result<()> {
        let Some(open) = self.open_calls().remove(&call) else { return Ok(()) };
        self.end(open, Some(charge)).await
    }

    /// Reads the caps as they are now, or gives the answer for a run that may make no call at all.
    async fn limits<T>(&self, provider: Provider, now: Timestamp) -> Result<Result<Limits, Decision<T>>> {
        let run = &self.run;
        let db = &mut self.app.read();
        let conditions = calls::conditions(db, run.id).await?;
        // The request waits until the run's driver hears of the halt, and ends the call.
        if conditions.is_halted {
            return Ok(Err(Decision::Wait));
        }
        let mut periods = Periods::new(run.home, run.loop_id, run.definition.zone(), Some(run.id), now);
        let mut allowance = None;
        if self.needs_allowance(provider).await? {
            let (period, cap) = match self.allowance(now).await? {
                Ok(allowance) => allowance,
                Err(refusal) => return Ok(Err(Decision::OverBudget(refusal))),
            };
            periods.others.push(period);
            allowance = Some(cap);
        }
        let candidates = match self.payer.candidate {
            Some(candidate) => Some(use_of_candidates(db, run.id, candidate).await?),
            None => None,
        };
        Ok(Ok(Limits {
            periods,
            // The loop's caps can be changed while a run goes on, but the run's own cap cannot.
            run: run.definition.limits.caps.run,
            loop_: self.loop_caps(db, conditions.loop_revision).await?,
            project: conditions.project_limits.unwrap_or_default().cap(),
            allowance,
            candidates,
        }))
    }

    /// Settles a call, or with no charge withdraws it.
    async fn end(&self, call: OpenCall, charge: Option<Charge>) -> Result<()> {
        try_to_end(&self.app, &call, charge).await.inspect_err(|_| self.end_later(call, charge))
    }

    /// Requests near a cap wait for every open call, so none may be left open. This goes on trying until the worker has
    /// lost the run, and whoever takes a run away closes its calls.
    fn end_later(&self, call: OpenCall, charge: Option<Charge>) {
        let app = self.app.clone();
        let pauses = ExponentialBuilder::new().with_max_delay(LONGEST_PAUSE).without_max_times();
        let is_still_ours = |error: &Error| !matches!(error, Error::Unavailable(StoreError::Superseded));
        tokio::spawn(async move { (|| try_to_end(&app, &call, charge)).retry(pauses).when(is_still_ours).await });
    }

    fn open_calls(&self) -> MutexGuard<'_, HashMap<CallId, OpenCall>> {
        self.open_calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn needs_allowance(&self, provider: Provider) -> Result<bool> {
        let Home::Served(project) = self.run.home else { return Ok(false) };
        let look_up = async || {
            let org = store::identity::projects::org(&mut self.app.read(), project).await?;
            Ok::<_, Error>(org.is_some_and(|org| org == OPERATORS_ORG))
        };
        Ok(!self.own_keys.contains(&provider) && !*self.is_operators.get_or_try_init(look_up).await?)
    }

    /// Gives the name of the tally and the cap of the org's allowance for today, or says why it has none.
    async fn allowance(&self, now: Timestamp) -> Result<Result<(String, Cap), String>> {
        let org = store::identity::orgs::of_project(&mut self.app.read(), self.run.home.project()).await?;
        let org = org.context("the project has no org")?;
        Ok(org.allowance.cap(&org.name).map(|cap| (tallies::allowance_day(&org.name, now), cap)))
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

/// Gives what one candidate has used, and what each of its run's unfinished candidates has.
async fn use_of_candidates(db: &mut Conn, run: RunId, candidate: u64) -> Result<(CandidateUse, Vec<CandidateUse>)> {
    let uses = calls::use_by_candidate(db, run).await?;
    let use_of = |number: &u64| uses.get(number).copied().unwrap_or_default();
    Ok((use_of(&candidate), store::runs::candidates::unfinished(db, run).await?.iter().map(use_of).collect()))
}

/// Closes the open calls of a run whose process has died.
pub async fn abandon_calls(app: &App, run: RunId) -> Result<()> {
    let mut tx = app.write(store::runs::home(&mut app.read(), run).await?).await?;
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

async fn try_to_end(app: &App, call: &OpenCall, charge: Option<Charge>) -> Result<()> {
    Ok(match charge {
        Some(charge) => calls::settle(&app.store, call, charge).await,
        None => calls::withdraw(&app.store, call).await,
    }?)
}
