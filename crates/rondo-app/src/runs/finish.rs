//! The end of a run, and all that follows from it for its loop.

use anyhow::Context;
use rondo_core::{
    events::Subject,
    identity::access::Author,
    ids::RunId,
    outcome::Reason,
    run::{Artifact, progress::Progress},
};
use rondo_store as store;
use rondo_store::{
    Scope, Tx,
    cluster::signals::{self, Channel},
    runs::{StoredRun, artifacts},
};

use crate::{
    App, Result, Wakeup, budget,
    loops::{status, unfinished},
    memory::contexts,
    pulls,
};

const MOST_INTERRUPTIONS: u64 = 3;

/// Records the ending and the artifacts, whose blobs must already be stored. Only the first call has an effect.
pub async fn finish(app: &App, run: &StoredRun, progress: &Progress, made: &[Artifact]) -> Result<()> {
    let ending = progress.ending.as_ref().context("a run cannot finish without an ending")?;
    let outcome = ending.reason.outcome();
    let now = app.now();
    let mut tx = app.write(run.home).await?;
    if !store::runs::finish(&mut tx, run.id, outcome, progress, now).await? {
        return Ok(());
    }
    let folder = artifacts::folder(&app.store, run.id);
    for artifact in made {
        if progress.is_redelivery {
            artifacts::delete(&mut tx, run.id, &artifact.name).await?;
        }
        artifacts::insert(&mut tx, run.id, &folder, artifact).await?;
    }
    budget::close_lost_calls(&mut tx, run.id).await?;
    if app.store.is_shared() {
        store::cluster::live_logs::delete(&mut tx, run.id).await?;
        signals::send(&mut tx, Channel::Changes, Some(run.loop_id)).await?;
    }

    let mut loop_ = store::loops::load(&mut tx, run.loop_id).await?;
    if progress.accepted.is_some() || !progress.deliveries.is_empty() || loop_.definition.deliver.pushes() {
        pulls::after_run(&mut tx, &loop_, run.id, &run.pr_group).await?;
    }
    if let Some(kept) = &progress.kept {
        loop_.state.kept = Some(kept.clone());
        loop_.state.kept_by = Some(run.id);
    }
    let may_post = run.base.as_ref().is_none_or(|base| base.may_write_memory(&run.definition));
    if let Some(context) = loop_.definition.equipment.context.as_ref().filter(|context| context.feed && may_post) {
        let author = Author::Run {
            project: loop_.home.project(),
            loop_id: loop_.id,
            loop_name: &loop_.definition.name,
            run: run.id,
            private_to: loop_.state.ownership.private_to(),
        };
        let post = format!("{outcome}: {}\n\n{}", ending.detail, progress.summary);
        contexts::post_result(&mut tx, author, &context.name, &post, now).await?;
    }
    if loop_.home.is_served() {
        store::ledger::daily_counts::add_runs(&mut tx, &loop_, outcome, 1, now).await?;
        loop_.notify_of_run(run.id, ending, &progress.summary, run.subject.as_ref(), now);
        let is_follow_up = matches!(run.subject, Some(Subject::FollowUp { .. }));
        loop_.after_run(ending, progress.is_on_target(&loop_.definition), is_follow_up, now);
        status::update(&mut tx, &mut loop_, now).await?;
    } else {
        store::loops::save(&mut tx, &loop_).await?;
    }
    app.commit_and_wake(tx).await?;
    app.wakeups.check_retention_of([run.loop_id]);
    if loop_.state.is_archived() {
        app.wake(Wakeup::Archived);
    }
    Ok(())
}

/// Records that a run's driver has died, and tells whether it has now died too often.
pub async fn interrupt(app: &App, run: RunId) -> Result<bool> {
    let mut tx = app.write(Scope::Installation).await?;
    let is_hopeless = interrupt_in(&mut tx, run).await?;
    tx.commit().await?;
    Ok(is_hopeless)
}

/// Books the run's open calls at their estimates, and halts a run that keeps dying.
pub(crate) async fn interrupt_in(tx: &mut Tx, run: RunId) -> Result<bool> {
    budget::close_lost_calls(tx, run).await?;
    let counted = store::runs::count_interruption(tx, run).await?;
    let Some((loop_id, _)) = counted.filter(|(_, count)| *count > MOST_INTERRUPTIONS) else { return Ok(false) };
    let ending = Reason::Interrupted.because(format!("the run was interrupted more than {MOST_INTERRUPTIONS} times"));
    unfinished::halt_running(tx, loop_id, Some(run), &ending).await.map(|()| true)
}
