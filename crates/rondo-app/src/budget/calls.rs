//! Reservations for model calls. One is committed before its request leaves, with what to book if its process dies.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::Context;
use backon::{ExponentialBuilder, Retryable};
use rondo_core::{
    budget::{
        self, Account, BudgetRequest, Decision,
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
    Conn, Scope, StoreError, Tx,
    ledger::{
        calls::{self, NewCall},
        tallies::{self, Periods},
    },
    runs::StoredRun,
};
use tokio::sync::OnceCell;

use crate::{App, Error, Result};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// One run's account with the ledger.
pub struct RunBudget {
    app: App,
    run: Arc<StoredRun>,
    payer: Payer,
    /// The loop's caps as of one of its revisions. This spares reading its definition under the lock at every call.
    loop_caps: Mutex<Option<(u64, Caps)>>,
    /// The providers for which the run's org has a key of its own.
    own_keys: Vec<Provider>,
    is_operators: OnceCell<bool>,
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
            true => Ok(self.allowance(&mut self.app.read()).await?.err()),
            false => Ok(None),
        }
    }

    /// Decides on a request against every cap of the run. A grant holds the call and its output limit.
    pub async fn reserve(&self, request: &BudgetRequest) -> Result<Decision<(CallId, u64)>> {
        let Self { app, run, .. } = self;
        let now = app.now();
        let mut periods = Periods::new(run.home, run.loop_id, run.definition.zone(), Some(run.id), now);
        let needs_allowance = self.needs_allowance(request.provider).await?;
        // An allowance is shared by all of the org's projects.
        let mut tx = app.write(if needs_allowance { Scope::Installation } else { run.home.into() }).await?;
        let conditions = calls::conditions(&mut tx, run.id).await?;
        // The request waits until the run's driver hears of the halt, and ends the call.
        if conditions.is_halted {
            return Ok(Decision::Wait);
        }
        // The loop's caps can be changed while a run goes on, but the run's own cap cannot.
        let loop_caps = self.loop_caps(&mut tx, conditions.loop_revision).await?;
        let used = tallies::read(&mut tx, &periods).await?;
        let mut accounts = vec![
            used.run.against(run.definition.limits.caps.run),
            used.day.against(loop_caps.day),
            used.total.against(loop_caps.total),
            used.project.against(conditions.project_limits.unwrap_or_default().cap()),
        ];
        periods.others.extend(conditions.private_to.map(|owner| tallies::personal_share(&periods.project, owner)));
        if needs_allowance {
            match self.allowance(&mut tx).await? {
                Ok((period, account)) => {
                    periods.others.push(period);
                    accounts.push(account);
                }
                Err(refusal) => return Ok(Decision::OverBudget(refusal)),
            }
        }
        if let Some(candidate) = self.payer.candidate {
            accounts = [shares_of_candidate(&mut tx, run.id, candidate, &accounts).await?, accounts].concat();
        }
        let output = match budget::decide(request, &accounts) {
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

    async fn needs_allowance(&self, provider: Provider) -> Result<bool> {
        let Home::Served(project) = self.run.home else { return Ok(false) };
        let look_up = async || {
            let org = store::identity::projects::org(&mut self.app.read(), project).await?;
            Ok::<_, Error>(org.is_some_and(|org| org == OPERATORS_ORG))
        };
        Ok(!self.own_keys.contains(&provider) && !*self.is_operators.get_or_try_init(look_up).await?)
    }

    /// Gives the name and the account of the org's allowance for today, or says why it has none.
    async fn allowance(&self, db: &mut Conn) -> Result<Result<(String, Account), String>> {
        let org =
            store::identity::orgs::of_project(db, self.run.home.project()).await?.context("the project has no org")?;
        let period = tallies::allowance_day(&org.name, self.app.now());
        let used = tallies::read_one(db, &period).await?;
        Ok(org.allowance.cap(&org.name).map(|cap| (period, used.against(cap))))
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

/// Gives a candidate's share of each of its run's accounts.
async fn shares_of_candidate(db: &mut Conn, run: RunId, candidate: u64, accounts: &[Account]) -> Result<Vec<Account>> {
    let uses = calls::use_by_candidate(db, run).await?;
    let use_of = |number: &u64| uses.get(number).copied().unwrap_or_default();
    let unfinished: Vec<_> = store::runs::candidates::unfinished(db, run).await?.iter().map(use_of).collect();
    Ok(accounts.iter().map(|account| account.share_of(use_of(&candidate), &unfinished)).collect())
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
