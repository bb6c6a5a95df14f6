//! A run claims a pull request before it opens one, so that two runs cannot both offer the same thing.

use rondo_core::{
    delivery::pulls::{Pull, PullState},
    ids::{Home, PullId},
};
use rondo_store::{
    delivery::pulls::{self, PullChange},
    runs::StoredRun,
};

use crate::{App, Result};

/// What a run would put into a new pull request.
pub struct Offer<'a> {
    pub repo: &'a str,
    pub branch: &'a str,
    pub title: &'a str,
    pub change: PullChange<'a>,
}

pub enum PullClaim {
    /// The run is to open this pull request, or has done so.
    Own(Pull),
    /// The run's group has this one, and the run adds to it.
    OfGroup(Pull),
    /// This one holds the same change, and is open or was rejected.
    Repeat(Pull),
}

pub async fn claim(app: &App, run: &StoredRun, offer: &Offer<'_>) -> Result<PullClaim> {
    let mut tx = app.write(run.home).await?;
    if let Some(pull) = pulls::opened_by(&mut tx, run, offer.repo).await? {
        return Ok(PullClaim::Own(pull));
    }
    if let Some(pull) = pulls::live_in_group(&mut tx, run, offer.repo).await? {
        return Ok(PullClaim::OfGroup(pull));
    }
    if let Some(pull) = pulls::with_change(&mut tx, run.loop_id, offer.repo, offer.change).await? {
        return Ok(PullClaim::Repeat(pull));
    }
    let pull = Pull {
        id: rondo_store::ids::next(),
        loop_id: run.loop_id,
        repo: offer.repo.to_owned(),
        state: PullState::Opening,
        number: None,
        url: None,
        title: offer.title.to_owned(),
        branch: offer.branch.to_owned(),
        run_ids: vec![run.id],
        rounds: 0,
        created_at: app.now(),
        ended_at: None,
    };
    pulls::insert(&mut tx, &pull, run, offer.change).await?;
    tx.commit().await?;
    Ok(PullClaim::Own(pull))
}

/// Gives up a claim of which the forge knows nothing. It stands while its run is being delivered again.
pub(crate) async fn release(app: &App, home: Home, id: PullId) -> Result<()> {
    let mut tx = app.write(home).await?;
    pulls::delete_unopened(&mut tx, id).await?;
    Ok(tx.commit().await?)
}
