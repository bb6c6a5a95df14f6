//! Handles the work that a loop with the key `carry` keeps from run to run. The work lives in a mirror, and passes
//! between workers as a git bundle.

use anyhow::{Context, Result};
use rondo_core::{
    ids::LoopId,
    loops::State,
    run::{Base, BaseSource, CARRIED},
};
use rondo_store as store;
use rondo_store::runs::StoredRun;

use crate::Runner;

/// Tells whether the run's result is kept in a mirror. A result that is pushed is kept on its branch instead.
pub(crate) fn is_in_mirror(run: &StoredRun) -> bool {
    carries_in_mirror(run) && !is_on_another_base(run)
}

fn carries_in_mirror(run: &StoredRun) -> bool {
    let is_pushed = run.definition.deliver.pushes() && run.base.as_ref().is_some_and(|base| !base.parts.is_empty());
    run.definition.carry && !is_pushed
}

/// Such a run carries nothing, or the loop's next run on its own base would have a fork's or another branch's commits.
fn is_on_another_base(run: &StoredRun) -> bool {
    run.base.as_ref().is_some_and(|base| base.source != BaseSource::OwnBase)
}

/// Adds the loop's kept work to the run's base, or notes why it cannot.
pub(crate) async fn start_from(runner: &Runner, run: &mut StoredRun) -> Result<()> {
    if !is_in_mirror(run) {
        let note = "the run is not on the loop's own base, so it neither gets the carried work nor adds to it".into();
        if carries_in_mirror(run) && !run.progress.notes.contains(&note) {
            run.progress.notes.push(note);
        }
        return Ok(());
    }
    let State { kept, kept_by, .. } = store::loops::load(&mut runner.app.read(), run.loop_id).await?.state;
    let is_next = |(kept, head): &(Base, &Base)| kept.repo == head.repo && head.origin.is_none();
    let Some((kept, head)) = kept.zip(run.base.as_ref()).filter(is_next) else { return Ok(()) };
    match merge_with(runner, run, &kept, head).await? {
        Some(base) => store::runs::set_base(&runner.app.store, run.id, run.base.insert(base)).await?,
        None => run.progress.notes.extend(kept_by.map(|earlier| {
            format!("the kept work cannot be merged with the repository, so it stays in {CARRIED} of the run {earlier}")
        })),
    }
    Ok(())
}

/// Merges the kept work with `head`, if that is possible. The result is the same commit on every machine.
pub(super) async fn merge_with(runner: &Runner, run: &StoredRun, kept: &Base, head: &Base) -> Result<Option<Base>> {
    runner.app.mirrors.fetch(head).await?;
    if !runner.app.mirrors.has(kept)
        && let Some(bundle) = runner.app.blobs.local_copy(&bundle_key(run.loop_id, kept)).await?
        && runner.app.mirrors.unbundle(kept, &bundle.path).await.is_err()
    {
        // The history that the kept work builds on has been rewritten.
        return Ok(None);
    }
    runner.app.mirrors.merge_kept(kept, head, run.created_at).await
}

/// Stores the kept work as a bundle, for other workers to fetch.
pub(crate) async fn publish(runner: &Runner, loop_id: LoopId, kept: &Base) -> Result<()> {
    let key = bundle_key(loop_id, kept);
    let file = runner.app.blobs.path(&key);
    std::fs::create_dir_all(file.parent().context("a bundle lies in a folder")?)?;
    runner.app.mirrors.bundle(kept, &file).await?;
    Ok(runner.app.blobs.publish(&key).await?)
}

/// Removes the bundle of kept work that a later result has replaced.
pub(crate) async fn withdraw(runner: &Runner, loop_id: LoopId, kept: &Base) -> Result<()> {
    Ok(runner.app.blobs.remove(&bundle_key(loop_id, kept)).await?)
}

fn bundle_key(loop_id: LoopId, kept: &Base) -> String {
    format!("carried/{loop_id}/{}", kept.commit)
}
