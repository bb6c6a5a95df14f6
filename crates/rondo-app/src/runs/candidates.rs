//! What the candidates of a stage ask of the database: their rows, their slots, and the record of which was chosen.

use rondo_core::run::{Artifact, Candidate, progress::Progress};
use rondo_store as store;
use rondo_store::{
    cluster::signals::{self, Channel},
    runs::{StoredRun, artifacts, candidates},
};

use crate::{App, Result, free_slots::FreeSlots};

/// Lists the candidates of the stage that a run is in. They are recorded together, so that each has its share of the
/// caps from the start.
pub async fn of_stage(app: &App, run: &StoredRun, progress: &Progress) -> Result<Vec<Candidate>> {
    let mut tx = app.write(run.home).await?;
    for number in progress.current_stage(&run.definition).agents.iter().filter_map(|agent| agent.candidate) {
        candidates::insert(&mut tx, run.id, &progress.for_candidate(number)).await?;
    }
    let mut all = candidates::list(&mut tx, run.id).await?;
    tx.commit().await?;
    all.retain(|candidate| candidate.progress.stage == progress.stage);
    Ok(all)
}

/// Takes one more slot for a run that holds `extra` beyond its own, if no other run has a better claim to it.
pub async fn take_slot(app: &App, run: &StoredRun, extra: u64) -> Result<bool> {
    if !run.home.is_served() {
        return Ok(true);
    }
    let is_free = async |db: &mut store::Conn| {
        let slots = match app.store.assignment() {
            Some(_) => FreeSlots::of_workers(db).await?,
            None => FreeSlots::read(app, db).await?,
        };
        slots.has_one_for(db, run.home.project(), None).await
    };
    if !is_free(&mut app.read()).await? {
        return Ok(false);
    }
    let mut tx = app.write(run.home).await?;
    let is_taken = is_free(&mut tx).await?;
    candidates::set_extra_slots(&mut tx, run.id, extra + u64::from(is_taken)).await?;
    tx.commit().await?;
    Ok(is_taken)
}

/// Gives back all but `extra` of the slots that a run holds beyond its own.
pub async fn keep_slots(app: &App, run: &StoredRun, extra: u64) -> Result<()> {
    let mut tx = app.write(run.home).await?;
    candidates::set_extra_slots(&mut tx, run.id, extra).await?;
    signals::send(&mut tx, Channel::Changes, None).await?;
    app.commit_and_wake(tx).await
}

/// Records a candidate's end and its artifacts, whose blobs must already be stored. Only the first call has an effect.
pub async fn finish(app: &App, run: &StoredRun, progress: &Progress, made: &[Artifact]) -> Result<()> {
    let mut tx = app.write(run.home).await?;
    if candidates::finish(&mut tx, run.id, progress).await? {
        for artifact in made {
            artifacts::insert(&mut tx, run.id, &artifacts::folder(&app.store, run.id), artifact).await?;
        }
    }
    Ok(tx.commit().await?)
}

/// Records why each of a stage's candidates won or lost, and makes the chosen one's writes the run's.
pub async fn record_choice(app: &App, run: &StoredRun, judged: &[Candidate]) -> Result<()> {
    let mut tx = app.write(run.home).await?;
    let mut requests = store::runs::requests(&mut tx, run.id).await?;
    for candidate in judged {
        candidates::record_choice(&mut tx, run.id, candidate).await?;
        if candidate.is_chosen {
            let mut own = candidates::requests(&mut tx, run.id, candidate.number).await?;
            own.retain(|request| !requests.contains(request));
            requests.extend(own);
        }
    }
    store::runs::set_requests(&mut tx, run.id, requests).await?;
    Ok(tx.commit().await?)
}
