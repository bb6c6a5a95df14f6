//! Starts the rounds in which a loop mends its own pull requests after failed checks or a review.

use rondo_core::{
    delivery::pulls::{PullSnapshot, PullState},
    loops::LoopStatus,
    notices::Topic,
};
use rondo_store as store;
use rondo_store::{
    Scope,
    delivery::pulls::{self, StoredPull},
};

use super::records::{notify, save};
use crate::{App, Result, fires::reactions, loops::status};

/// Acts on what a forge showed of a pull request, which was as `asked` when the forge was asked. While the loop is not
/// active, or has a run in the same group, that is left for a later look.
pub async fn respond(app: &App, asked: &StoredPull, seen: &PullSnapshot) -> Result<()> {
    let now = app.now();
    let mut tx = app.write(Scope::Installation).await?;
    let mut stored = pulls::load(&mut tx, asked.pull.id).await?;
    let mut loop_ = store::loops::load(&mut tx, stored.pull.loop_id).await?;
    let is_worked_on = store::runs::queue::has_unfinished_in_group(&mut tx, loop_.id, &stored.pr_group).await?;
    let is_current = stored.pull.state == PullState::Open && stored.pull.run_ids == asked.pull.run_ids;
    if !is_current || is_worked_on || loop_.state.status != LoopStatus::Active {
        return Ok(());
    }

    let mut followed = stored.followed.clone();
    let response = followed.respond(seen, stored.pull.rounds, &loop_.definition.deliver, now);
    if let Some(payload) = &response.fix {
        followed.refused = reactions::fire_follow_up(app, &mut tx, &mut loop_, &stored, payload, now).await?;
        status::update(&mut tx, &mut loop_, now).await?;
        if followed.refused.is_some() {
            // What was seen is not marked as handled, so the next look tries again.
            stored.followed.refused = followed.refused;
            save(&mut tx, &stored).await?;
            return app.commit_and_wake(tx).await;
        }
        stored.pull.rounds += 1;
    }
    if !response.attention.is_empty() {
        notify(&mut tx, &stored.pull, Topic::Attention, &response.attention.join("\n"), now).await?;
    }
    if std::mem::replace(&mut stored.followed, followed) != stored.followed || response.fix.is_some() {
        save(&mut tx, &stored).await?;
    }
    app.commit_and_wake(tx).await
}

/// Tells the owner that a pull request cannot be followed, once for each cause.
pub(crate) async fn report_failure(app: &App, about: &StoredPull, cause: &str) -> Result<()> {
    let mut tx = app.write(about.home).await?;
    let mut stored = pulls::load(&mut tx, about.pull.id).await?;
    let words = format!("It cannot be followed: {cause}");
    if stored.followed.is_news(&words) {
        notify(&mut tx, &stored.pull, Topic::Attention, &words, app.now()).await?;
        save(&mut tx, &stored).await?;
    }
    Ok(tx.commit().await?)
}
