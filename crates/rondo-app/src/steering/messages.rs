//! Takes a message to a run. An unfinished run is given it, and a finished one is continued by a new run.

use jiff::Timestamp;
use rondo_core::{
    admission,
    fire::{Admission, Fire, FireReason, Source, Verdict},
    identity::access::{Caller, Denied},
    ids::RunId,
    loops::{Loop, LoopStatus},
    notices::Topic,
    run::{
        RunStatus,
        message::{self, Message},
        progress::Progress,
    },
};
use rondo_store as store;
use rondo_store::{
    Conn, Tx,
    runs::{StoredRun, messages, waiting},
};

use super::person::Person;
use crate::{
    App, Result,
    fires::{fire_continuation, new_fire},
    loops::status,
};

/// Sends a message to a served run. A repeated idempotency key gets the first answer.
pub async fn send(app: &App, caller: &Caller, id: RunId, text: &str, idempotency_key: Option<&str>) -> Result<Fire> {
    let now = app.now();
    let mut tx = app.write_in_order(caller.project).await?;
    let (person, run, mut loop_) = Person::authorise(&mut tx, caller, id).await?;
    let text = message::checked_text(text).map_err(Denied::from)?;
    // The keys of a loop's fires are stored together, and one that was used for a call must not swallow a message.
    let key = idempotency_key.map(|key| format!("message to {id}\n{key}"));
    if let Some(key) = &key
        && let Some(earlier) = store::runs::fires::with_key(&mut tx, loop_.id, key).await?
    {
        tx.require_sync();
        tx.commit().await?;
        return Ok(Fire { is_replay: true, ..earlier });
    }
    let fire = take(app, &mut tx, &mut loop_, &run, person, text, now).await?;
    store::runs::fires::save(&mut tx, &fire, None, key.as_deref()).await?;
    status::update(&mut tx, &mut loop_, now).await?;
    app.commit_and_wake(tx).await?;
    app.wakeups.check_retention_of([loop_.id]);
    Ok(fire)
}

/// Only stores a message to a foreground run. Whichever process can lock that run then calls [`take_up_stranded`].
pub async fn send_in_foreground(app: &App, run: &StoredRun, text: &str) -> Result<Fire> {
    let text = message::checked_text(text).map_err(Denied::from)?;
    let mut tx = app.write_in_order(run.home).await?;
    let mut loop_ = store::loops::load(&mut tx, run.loop_id).await?;
    let fire = take(app, &mut tx, &mut loop_, run, Person::OPERATOR, text, app.now()).await?;
    tx.commit().await?;
    Ok(fire)
}

/// Stores a message to the line of runs that `addressed` belongs to, and decides which run is given it. The caller saves
/// the fire and the loop.
pub(super) async fn take(
    app: &App,
    tx: &mut Tx,
    loop_: &mut Loop,
    addressed: &StoredRun,
    person: Person<'_>,
    text: String,
    now: Timestamp,
) -> Result<Fire> {
    let run = &latest_of_line(tx, addressed).await?;
    let author = person.name.to_owned();
    let mut message = Message {
        id: store::ids::next(),
        run_id: addressed.id,
        author,
        text,
        created_at: now,
        taken_at: None,
        refusal: None,
    };
    let earlier = messages::of_run(tx, run.id).await?;
    let is_at_work = run.status.is_at_work();
    let latest_accepted = earlier.iter().rfind(|earlier| earlier.refusal.is_none());
    let is_repeat = latest_accepted.is_some_and(|latest| latest.is_repeated_by(&message, is_at_work));
    let over_limit = message::by_limits(&earlier, &message.text);

    let decided = match by_closed_loop(loop_, run) {
        Some(refusal) => Some(refusal),
        None if is_repeat => {
            Some(Admission::new(Verdict::Joined, FireReason::Repeated, "the run has this message already"))
        }
        None if run.status == RunStatus::Finished && run.home.is_served() => None,
        None => Some(over_limit.clone().filter(|_| run.status != RunStatus::Finished).unwrap_or_else(|| joined(run))),
    };
    let fire = match decided {
        Some(admission) => fire_for(app, loop_, run, admission, now),
        None => fire_continuation(app, tx, loop_, run, store::ids::next(), now).await?,
    };

    message.run_id = run.id;
    message.refusal = fire.admission.detail.clone().filter(|_| fire.run_id.is_none());
    // A refused text is kept too, as far as the limits allow, so that its author need not write it again.
    if fire.admission.reason != FireReason::Repeated && (fire.run_id.is_some() || over_limit.is_none()) {
        messages::insert(tx, run, &message, person.place).await?;
        person.audit(tx, "run.message", fire.run_id.unwrap_or(run.id), now).await?;
        if let Some(taker) = fire.run_id.filter(|_| run.home.is_served()) {
            hand_to(tx, loop_, run, taker).await?;
        }
    }
    Ok(Fire { fired_by: Some(message.author), ..fire })
}

/// Goes on with each served run that has ended, or begun to wait, just as a message came.
pub async fn take_up_all_stranded(app: &App) -> Result<()> {
    for run in messages::runs_with_stranded(&mut app.read()).await? {
        if let Err(error) = take_up_stranded(app, run, None).await {
            tracing::error!(run_id = %run, "a message cannot be passed on: {error:#}");
        }
    }
    Ok(())
}

/// Goes on with a run that is no longer at work, if it has left a message that needs a run. A foreground caller gives
/// the id for a new run, which it has locked.
pub async fn take_up_stranded(app: &App, id: RunId, next: Option<RunId>) -> Result<Option<Fire>> {
    let now = app.now();
    let mut tx = app.write_in_order(store::runs::home(&mut app.read(), id).await?).await?;
    let Some(author) = messages::author_of_stranded(&mut tx, id).await? else { return Ok(None) };
    let run = &store::runs::find(&mut tx, id).await?.ok_or(Denied::NotFound("run"))?;
    let mut loop_ = store::loops::load(&mut tx, run.loop_id).await?;
    let fire = match run.status {
        RunStatus::Queued | RunStatus::Running => return Ok(None),
        RunStatus::Waiting => {
            fire_for(app, &loop_, run, by_closed_loop(&loop_, run).unwrap_or_else(|| joined(run)), now)
        }
        RunStatus::Finished => {
            fire_continuation(app, &mut tx, &mut loop_, run, next.unwrap_or_else(store::ids::next), now).await?
        }
    };
    match fire.run_id {
        Some(taker) => hand_to(&mut tx, &mut loop_, run, taker).await?,
        None => {
            messages::hold(&mut tx, loop_.id, Some(id)).await?;
            let cause = fire.admission.detail.as_deref().unwrap_or_default();
            let text = format!(
                "A message from {author} came as the run ended, and no run could go on with it: {cause}. The agent is \
                 given it together with the next message."
            );
            loop_.notify(Topic::Attention, Some(id), text);
        }
    }
    let fire = Fire { fired_by: Some(author), ..fire };
    store::runs::fires::save(&mut tx, &fire, None, None).await?;
    if run.home.is_served() {
        status::update(&mut tx, &mut loop_, now).await?;
    }
    app.commit_and_wake(tx).await?;
    Ok(Some(fire))
}

/// Gives the run that a message to `run` is for. Two runs that continued the same one would each lack the other's work.
pub(super) async fn latest_of_line(db: &mut Conn, run: &StoredRun) -> Result<StoredRun> {
    let latest = store::runs::continued_by(db, run).await?.unwrap_or(run.id);
    Ok(store::runs::find(db, latest).await?.ok_or(Denied::NotFound("run"))?)
}

/// Sees to it that the agent of `taker`, which is `run` or continues it, is given the messages that `run` has not taken.
async fn hand_to(tx: &mut Tx, loop_: &mut Loop, run: &StoredRun, taker: RunId) -> Result<()> {
    loop_.forget_questions();
    crate::loops::run_listings::settle(tx, run).await?;
    match run.status {
        RunStatus::Finished => messages::pass_on(tx, run.id, taker).await?,
        RunStatus::Waiting => match run.progress.clone().send_back(&run.definition) {
            Some(progress) => {
                store::runs::set_requests(tx, run.id, Vec::new()).await?;
                go_on_after_waiting(tx, run, &progress).await?;
            }
            None => messages::hold(tx, run.loop_id, Some(run.id)).await?,
        },
        RunStatus::Queued | RunStatus::Running => {}
    }
    Ok(())
}

/// A served run has given up its place while it waited, so it goes through the queue again.
pub(super) async fn go_on_after_waiting(tx: &mut Tx, run: &StoredRun, progress: &Progress) -> Result<()> {
    let status = if run.home.is_served() { RunStatus::Queued } else { RunStatus::Running };
    Ok(waiting::go_on(tx, run.id, status, progress).await?)
}

/// Makes the fire of a message or a decision that starts no run of its own.
pub(super) fn fire_for(app: &App, loop_: &Loop, run: &StoredRun, admission: Admission, now: Timestamp) -> Fire {
    Fire { run_id: admission.is_accepted().then_some(run.id), ..new_fire(app, loop_, Source::Message, admission, now) }
}

/// Refuses a message if the loop will run no agent for it. A waiting run that was sent back to a queue which stands
/// still or is being discarded would lose a result that can be approved.
fn by_closed_loop(loop_: &Loop, run: &StoredRun) -> Option<Admission> {
    let is_closed = loop_.state.is_archived()
        || loop_.state.status == LoopStatus::Stopping
        || (run.status == RunStatus::Waiting
            && (loop_.state.status == LoopStatus::Paused || loop_.discards_its_queue()));
    admission::by_status(&loop_.state).filter(|_| is_closed)
}

fn joined(run: &StoredRun) -> Admission {
    let detail = match run.status {
        RunStatus::Waiting if run.progress.stage_for_message(&run.definition).is_none() => {
            "no stage has worked yet, so the agent is given the message once the run is approved"
        }
        RunStatus::Waiting => "the result goes back to the agent with the message, and will need approval again",
        RunStatus::Queued | RunStatus::Running | RunStatus::Finished => {
            "the agent is given the message as soon as it can take it"
        }
    };
    Admission::new(Verdict::Joined, FireReason::Unfinished, detail)
}
