//! Lets a worker take a run's fence. Only the worker that holds it can act for the run, whatever the scheduler believes.

use rondo_core::{
    cluster::{Assignment, ClaimFacts, NotClaimed, may_claim},
    ids::RunId,
    outcome::Ending,
};
use rondo_store::cluster::{assignments, workers};

use crate::{App, Result};

/// A worker that asks for a run.
pub struct Claimant<'a> {
    pub name: &'a str,
    pub lease_token: &'a str,
    pub labels: &'a [String],
    pub has_slot: bool,
}

/// A run whose fence the worker holds.
pub struct Claim {
    pub assignment: Assignment,
    pub halt: Option<Ending>,
    /// Whether the run has had no workspace before this assignment.
    pub is_fresh: bool,
}

/// A worker that holds the run already is given the same assignment again.
pub async fn claim(app: &App, run: RunId, claimant: &Claimant<'_>) -> Result<Result<Claim, NotClaimed>> {
    let db = &mut app.read();
    let Some(seen) = assignments::claimable(db, run).await? else { return Ok(Err(NotClaimed::Over)) };
    let mut epoch = seen.epoch;
    if seen.worker.as_deref() != Some(claimant.name) {
        let is_elsewhere = |name: &&String| *name != claimant.name && seen.workspace_epoch.is_some();
        let with_workspace = match seen.last_worker.as_ref().filter(is_elsewhere).filter(|_| seen.worker.is_none()) {
            Some(name) => workers::list(db).await?.into_iter().find(|worker| worker.name == *name),
            None => None,
        };
        let facts = ClaimFacts {
            is_held: seen.worker.is_some(),
            is_halted: seen.halt.is_some(),
            has_begun: seen.last_worker.is_some(),
            with_workspace: with_workspace.as_ref(),
            label: seen.runs_on.as_deref(),
            has_room: claimant.has_slot && seen.runs_on.as_ref().is_none_or(|label| claimant.labels.contains(label)),
        };
        if let Err(reason) = may_claim(facts) {
            return Ok(Err(reason));
        }
        if !assignments::claim(&app.store, run, &seen, claimant.name, claimant.lease_token).await? {
            return Ok(Err(NotClaimed::Elsewhere));
        }
        epoch += 1;
    } else if !workers::has_lease(db, claimant.name, claimant.lease_token).await? {
        // Another process has registered under this name, and the assignment is its own.
        return Ok(Err(NotClaimed::Elsewhere));
    }
    Ok(Ok(Claim { assignment: Assignment { run, epoch }, halt: seen.halt, is_fresh: seen.workspace_epoch.is_none() }))
}
