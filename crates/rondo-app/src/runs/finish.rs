//! The end of a run, the start of its wait for approval or its move to another base, and all that follows from that for its loop.

use std::{fs::File, path::Path};

use anyhow::Context;
use rondo_core::{
    events::Subject,
    identity::access::Author,
    ids::RunId,
    outcome::{Ending, Reason},
    run::{Artifact, Base, PATCH, approval::Approval, progress::Progress, wording},
};
use rondo_store as store;
use rondo_store::{
    Tx,
    cluster::signals::{self, Channel},
    runs::{StoredRun, artifacts},
};

use crate::{
    App, Result, Wakeup, budget,
    loops::{agent_sessions, finished_runs, status, unfinished},
    memory::contexts,
    pulls,
    steering::replies,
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
    let replaced = record_results(app, &mut tx, run, progress, made).await?;

    let mut loop_ = store::loops::load(&mut tx, run.loop_id).await?;
    if progress.accepted.is_some() || !progress.deliveries.is_empty() || loop_.definition.deliver.pushes() {
        pulls::after_run(&mut tx, &loop_, run.id, &run.pr_group).await?;
    }
    if let Some(Subject::FollowUp { repo, number, .. }) = &run.subject
        && ending.reason == Reason::Obsolete
        && progress.attempts == 0
    {
        pulls::refund_round(&mut tx, run.loop_id, repo, *number).await?;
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
        finished_runs::record(&mut tx, &loop_, run, progress, ending, now).await?;
        loop_.notify_of_run(run.id, ending, progress, run.subject.as_ref(), now);
        // A session shows on its issue, so a comment there would say the same twice.
        if !agent_sessions::after_run(&mut tx, &loop_, run, progress, ending.reason, now).await? {
            replies::after_run(&mut tx, run, progress, ending, now).await?;
        }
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
    remove_blobs(app, &replaced).await;
    Ok(())
}

/// Records the artifacts, whose blobs must already be stored, and makes the run wait for a person. A run that has been
/// told to end does not wait, and the ending that it is to take is given instead.
pub async fn wait_for_approval(
    app: &App,
    run: &StoredRun,
    progress: &Progress,
    made: &[Artifact],
) -> Result<Option<Ending>> {
    let now = app.now();
    let mut tx = app.write(run.home).await?;
    let requests = store::runs::requests(&mut tx, run.id).await?;
    let detail = wording::for_approval(&run.definition, run.base.as_ref(), progress);
    // The stage is part of what is approved, so that a decision about one wait does not hold for the next.
    let approved = format!("{} {}", progress.stage, progress.work.fingerprint);
    let approval = Approval::new(&approved, &requests, detail, now);
    let reminder_at = approval.reminder_at();
    let progress = &Progress { approval: Some(approval), ..progress.clone() };
    if !store::runs::waiting::begin(&mut tx, run.id, progress, reminder_at).await? {
        return Ok(store::runs::halt_of(&mut tx, run.id).await?);
    }
    let replaced = record_results(app, &mut tx, run, progress, made).await?;
    if run.home.is_served() {
        let mut loop_ = store::loops::load(&mut tx, run.loop_id).await?;
        loop_.notify_of_approval(run.id, progress, false);
        replies::before_next_stage(&mut tx, run, progress, now).await?;
        agent_sessions::before_approval(&mut tx, &loop_, run, now).await?;
        status::update(&mut tx, &mut loop_, now).await?;
    }
    app.commit_and_wake(tx).await?;
    remove_blobs(app, &replaced).await;
    Ok(None)
}

/// A result that has been moved to another base.
pub struct MovedResult<'a> {
    pub base: &'a Base,
    /// The file with the patch on that base.
    pub patch: &'a Path,
    /// What the run is to say about the move.
    pub note: String,
}

/// Records the artifacts, whose blobs must already be stored, and makes the run begin again with its result on another
/// base. The patch and the base change in one transaction, so that each always fits the other.
pub async fn start_over(
    app: &App,
    run: &StoredRun,
    progress: &Progress,
    made: &[Artifact],
    moved: MovedResult<'_>,
) -> Result<()> {
    let folder = format!("{}/moved-{}", artifacts::folder(&app.store, run.id), progress.moves);
    let key = format!("{folder}/{PATCH}");
    let bytes = app.blobs.put(&key, File::open(moved.patch).context("the moved patch is gone")?)?;
    app.blobs.publish(&key).await?;

    let mut tx = app.write(run.home).await?;
    let mut replaced = record_results(app, &mut tx, run, progress, made).await?;
    let listed = artifacts::list(&mut tx, run.id).await?;
    let patch = listed.into_iter().find(|artifact| artifact.name == PATCH).context("the run has no patch")?;
    replaced.extend(artifacts::delete(&mut tx, run.id, Some(PATCH)).await?);
    artifacts::insert(&mut tx, run.id, &folder, &Artifact { bytes, ..patch }).await?;
    store::delivery::pulls::delete_unopened_of_run(&mut tx, run.loop_id, run.id).await?;
    store::runs::start_over(&mut tx, run.id, moved.base, &progress.clone().on_a_new_base(moved.note)).await?;
    tx.commit().await?;
    remove_blobs(app, &replaced).await;
    Ok(())
}

/// Lists the artifacts, and closes what was open while the run was at work. Gives the keys of the blobs that the run
/// had stored earlier, and that nothing names any more.
async fn record_results(
    app: &App,
    tx: &mut Tx,
    run: &StoredRun,
    progress: &Progress,
    made: &[Artifact],
) -> Result<Vec<String>> {
    let folder = artifacts::folder(&app.store, run.id);
    let mut replaced = Vec::new();
    let adds_to_earlier = progress.is_redelivery || progress.is_work_only_in_artifacts();
    if progress.has_waited && !adds_to_earlier && !made.is_empty() {
        replaced = artifacts::delete(tx, run.id, None).await?;
    }
    for artifact in made {
        if adds_to_earlier {
            replaced.extend(artifacts::delete(tx, run.id, Some(&artifact.name)).await?);
        }
        artifacts::insert(tx, run.id, &folder, artifact).await?;
        replaced.retain(|key| *key != format!("{folder}/{}", artifact.name));
    }
    budget::close_lost_calls(tx, run.id).await?;
    if app.store.is_shared() {
        store::cluster::live_logs::delete(tx, run.id).await?;
        signals::send(tx, Channel::Changes, Some(run.loop_id)).await?;
    }
    Ok(replaced)
}

async fn remove_blobs(app: &App, keys: &[String]) {
    for key in keys {
        if let Err(error) = app.blobs.remove(key).await {
            tracing::warn!(key, "a replaced artifact stays: {error:#}");
        }
    }
}

/// Records that a run's driver has died, and tells whether it has now died too often.
pub async fn interrupt(app: &App, run: RunId) -> Result<bool> {
    let mut tx = app.write(store::runs::home(&mut app.read(), run).await?).await?;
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
