//! Stores notices, with a message for each channel, in the transaction of the change that they tell of.

use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    definition::Destination,
    ids::{LoopId, RunId},
    loops::Loop,
    notices::{MessageState, Notice, Topic},
};
use rondo_store as store;
use rondo_store::{Tx, delivery::outbox::DueMessage};

use super::channels::Unsent;
use crate::{App, Result};

/// The waits between the tries of a message, which add up to more than a day.
const RETRY_SECONDS: [i64; 10] = [2, 15, 60, 300, 900, 3600, 7200, 14_400, 28_800, 43_200];

/// Stores the notices that a change to a loop has given rise to, each for those who listen to it.
pub(crate) async fn post(tx: &mut Tx, loop_: &mut Loop, now: Timestamp) -> Result<()> {
    for pending in std::mem::take(&mut loop_.pending_notices) {
        let mut destinations: Vec<&Destination> = Vec::new();
        for listener in &loop_.definition.notify {
            if listener.hears(pending.topic) && !pending.is_for_inbox_only && !destinations.contains(&&listener.to) {
                destinations.push(&listener.to);
            }
        }
        let in_inbox = pending.topic.needs_a_person() || destinations.contains(&&Destination::Inbox);
        destinations.retain(|to| **to != Destination::Inbox);
        if !in_inbox && destinations.is_empty() {
            continue;
        }
        let notice = pending.into_notice(store::ids::next(), loop_, now);
        store::delivery::notices::insert(tx, loop_.home, &notice, in_inbox).await?;
        for to in destinations {
            store::delivery::outbox::insert(tx, notice.id, to, now).await?;
        }
    }
    Ok(())
}

/// Tells a loop's owner of something that changes nothing about the loop. Nobody is told of a run in the foreground.
pub(crate) async fn notify(
    tx: &mut Tx,
    loop_id: LoopId,
    topic: Topic,
    run: Option<RunId>,
    text: String,
    now: Timestamp,
) -> Result<()> {
    let mut loop_ = store::loops::load(tx, loop_id).await?;
    if loop_.home.is_served() {
        loop_.notify(topic, run, text);
    }
    post(tx, &mut loop_, now).await
}

/// A message that is given up puts its notice in the inbox, so that it still reaches someone.
pub async fn record_try(app: &App, message: &DueMessage, tried: Result<(), Unsent>) -> Result<()> {
    let pause = RETRY_SECONDS.get(message.tries as usize).copied().map(SignedDuration::from_secs);
    let (state, error, next_at) = match (tried, pause) {
        (Ok(()), _) => (MessageState::Sent, None, None),
        (Err(Unsent::ForNow { cause, wait }), Some(pause)) => {
            (MessageState::Pending, Some(cause), Some(app.now() + pause.max(wait)))
        }
        (Err(Unsent::ForNow { cause, .. } | Unsent::ForGood(cause)), _) => (MessageState::Failed, Some(cause), None),
    };
    let mut tx = app.write(message.home).await?;
    store::delivery::outbox::record_try(&mut tx, message.id, state, error.as_deref(), next_at).await?;
    if state == MessageState::Failed {
        let text =
            format!("(Not sent to {}: {})\n{}", message.destination, error.unwrap_or_default(), message.notice.text);
        store::delivery::notices::move_to_inbox(&mut tx, &Notice { text, ..message.notice.clone() }).await?;
    }
    Ok(tx.commit().await?)
}
