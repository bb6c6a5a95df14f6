//! Starts the rounds in which a loop mends its own pull requests after failed checks, a review or a conflict.

use jiff::Timestamp;
use rondo_core::{
    delivery::{
        follow_up::PullSnapshot,
        pulls::{Pull, PullState},
    },
    fire::{Fire, Source},
    loops::LoopStatus,
    notices::Topic,
};
use rondo_store as store;
use rondo_store::{
    Tx,
    delivery::pulls::{self, StoredPull},
};

use super::records::{notify, save};
use crate::{
    App, Result,
    fires::{new_fire, reactions},
    loops::status,
};

/// Acts on what a forge showed of a pull request, which was as `asked` when the forge was asked. While the loop is not
/// active, or has a run in the same group, that is left for a later look.
pub async fn respond(app: &App, asked: &StoredPull, seen: &PullSnapshot) -> Result<()> {
    let now = app.now();
    let mut tx = app.write_in_order(store::loops::home(&mut app.read(), asked.pull.loop_id).await?).await?;
    let mut stored = pulls::load(&mut tx, asked.pull.id).await?;
    let mut loop_ = store::loops::load(&mut tx, stored.pull.loop_id).await?;
    let is_worked_on = store::runs::queue::has_unfinished_in_group(&mut tx, loop_.id, &stored.pr_group).await?;
    let is_current = stored.pull.state == PullState::Open && stored.pull.run_ids == asked.pull.run_ids;
    if !is_current || is_worked_on || loop_.state.status != LoopStatus::Active {
        return Ok(());
    }

    let mut followed = stored.followed.clone();
    let response = followed.respond(seen, stored.pull.rounds, &loop_.definition.deliver, now);
    if let Some(round) = &response.round {
        followed.refused = reactions::fire_follow_up(app, &mut tx, &mut loop_, &stored, round, now).await?;
        status::update(&mut tx, &mut loop_, now).await?;
        if followed.refused.is_some() {
            // What was seen is not marked as handled, so the next look tries again.
            stored.followed.refused = followed.refused;
            let news: Vec<String> = response.attention.into_iter().filter(|it| stored.followed.is_news(it)).collect();
            ask_for_attention(&mut tx, &stored.pull, &news, now).await?;
            save(&mut tx, &stored).await?;
            return app.commit_and_wake(tx).await;
        }
        stored.pull.rounds += 1;
    }
    for (reviewer, admission) in response.ignored {
        let fire = Fire { fired_by: reviewer, ..new_fire(app, &loop_, Source::FollowUp, admission, now) };
        store::runs::fires::save(&mut tx, &fire, None, None).await?;
        app.wakeups.check_retention_of([loop_.id]);
    }
    ask_for_attention(&mut tx, &stored.pull, &response.attention, now).await?;
    if std::mem::replace(&mut stored.followed, followed) != stored.followed || response.round.is_some() {
        save(&mut tx, &stored).await?;
    }
    app.commit_and_wake(tx).await
}

async fn ask_for_attention(tx: &mut Tx, pull: &Pull, texts: &[String], now: Timestamp) -> Result<()> {
    if !texts.is_empty() {
        notify(tx, pull, Topic::Attention, &texts.join("\n"), now).await?;
    }
    Ok(())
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
