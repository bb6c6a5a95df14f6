//! Takes what a run has left to do off the list, and lists the runs that an earlier release has stored.

use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    identity::access::{Action, Caller, Denied, KeyScope},
    ids::RunId,
    notices::{Notice, Topic},
    run::listing::Todo,
};
use rondo_store as store;
use rondo_store::{Scope, runs::listings};

use crate::{
    App, Result,
    base::audit,
    loops::{
        find::authorise,
        run_listings::{insert, settle},
    },
};

/// So many runs and loops from before there were listings are listed in one transaction.
const BATCH: u64 = 200;
/// Such a run leaves nothing to do if it is older than this.
const LONG_AGO: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Records that a person has dealt with a run. With `with_earlier`, that goes for its loop's earlier failures too.
pub async fn dismiss(app: &App, caller: &Caller, id: RunId, with_earlier: bool) -> Result<()> {
    caller.needs(KeyScope::Write)?;
    let mut tx = app.write(caller.project).await?;
    let run = store::runs::find(&mut tx, id).await?.ok_or(Denied::NotFound("run"))?;
    authorise(&mut tx, caller, run.loop_id, Action::Use).await?;
    if listings::todo(&mut tx, id).await?.is_none() {
        return Ok(());
    }
    settle(&mut tx, &run).await?;
    if with_earlier {
        listings::clear_failures_up_to(&mut tx, run.loop_id, id).await?;
        let is_dismissed = |notice: &Notice| notice.topic == Topic::Failed && notice.run_id <= Some(id);
        store::delivery::notices::mark_read_where(&mut tx, run.home, run.loop_id, Timestamp::UNIX_EPOCH, is_dismissed)
            .await?;
    }
    audit::record(&mut tx, caller, "run.dismiss", id, app.now()).await?;
    Ok(tx.commit().await?)
}

/// Lists the next of the loops and runs that an earlier release has stored. Tells whether there may be more.
pub async fn list_earlier(app: &App) -> Result<bool> {
    let loops = store::loops::uses::unlisted(&mut app.read(), BATCH).await?;
    let runs = listings::unlisted(&mut app.read(), BATCH).await?;
    if loops.is_empty() && runs.is_empty() {
        return Ok(false);
    }
    let mut tx = app.write(Scope::Installation).await?;
    for id in loops {
        let loop_ = store::loops::load(&mut tx, id).await?;
        store::loops::refresh_search(&mut tx, &loop_).await?;
        store::loops::uses::replace(&mut tx, &loop_).await?;
        store::loops::uses::mark_listed(&mut tx, id).await?;
    }
    for id in runs {
        // A run that has expired, or that cannot be read, is passed over.
        if let Ok(Some(run)) = store::runs::find(&mut tx, id).await {
            let is_open = run.finished_at > Some(app.now() - LONG_AGO)
                && store::runs::continued_by(&mut tx, &run).await?.is_none();
            let outcome = run.progress.ending.as_ref().map(|ending| ending.reason.outcome()).filter(|_| is_open);
            let todo = outcome.and_then(|outcome| Todo::of(&run.definition, outcome, &run.progress));
            // Nothing says whether its pull request is still open, and those that are have a list of their own.
            insert(&mut tx, &run, &run.progress, todo.filter(|todo| *todo != Todo::PullRequest)).await?;
        }
        listings::mark_listed(&mut tx, id).await?;
    }
    tx.commit().await?;
    Ok(true)
}
