//! The fires that have a subject: those of events, and the follow-ups of pull requests.

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    admission::{Admission, Fire, FireReason, ROLLING_DAY, Source},
    events::{self, Facts, Subject},
    ids::{LoopId, RunId},
    loops::Loop,
    text,
};
use serde_json::Value;
use sqlx::{AnyConnection, any::AnyRow};

use crate::{
    Room, Store, StoredEvent, StoredPull,
    admit::Request,
    columns::{Columns, number},
    fires::{first_of, new_fire, record},
};

/// Of a payload, as its run is told it.
const LONGEST_PAYLOAD: usize = 64 * 1024;

impl Store {
    /// Of the triggers that wait for the event, the first that it passes fires. If none does, that is recorded.
    pub(crate) async fn fire_for_event(
        &self,
        db: &mut AnyConnection,
        fired: &mut Loop,
        (event, payload, facts): (&StoredEvent, &Value, &Facts),
        room: &Room,
        now: Timestamp,
    ) -> Result<()> {
        let accounts = self.accounts(db, fired).await?;
        let Some((index, mut miss)) = fired.definition.hear(&event.name, payload, facts, &accounts) else {
            return Ok(());
        };

        let trigger = Some(fired.definition.triggers[index].key.clone());
        let subject = facts.subject.as_ref();
        let mut chain = subject.and_then(Subject::key);
        match maker(db, fired, facts.made_by).await? {
            Some((of, _)) if of == fired.id => miss = Some(Admission::own_write()),
            Some((_, inherited)) => chain = Some(inherited),
            None => {}
        }
        let fire = match miss {
            Some(miss) => {
                let fire = Fire { trigger, ..new_fire(fired, Source::Event, miss, None, now) };
                fired.after_fire(&fire);
                fire
            }
            None => {
                let request =
                    Request { payload, trigger: Some(index), subject, chain, ..Request::served(Source::Event, room) };
                self.admit(db, fired, &request, now).await?
            }
        };
        let told = fire.run_id.map(|_| match facts.repo.is_empty() {
            true => told(&event.name, payload),
            false => told(&event.name, &events::slim(payload)),
        });
        let fired_by = Some(if facts.sender.is_empty() { &event.sent_by } else { &facts.sender }.clone());
        record(db, &Fire { event_id: Some(event.id), fired_by, ..fire }, told, None).await
    }

    /// Gives why there is no run, if there is none. The round has the inputs and the trigger of the run that opened the pull request.
    pub(crate) async fn fire_follow_up(
        &self,
        db: &mut AnyConnection,
        fired: &mut Loop,
        (about, subject, payload): (&StoredPull, Subject, &Value),
        room: &Room,
        now: Timestamp,
    ) -> Result<Option<FireReason>> {
        let first = sqlx::query("SELECT inputs FROM runs WHERE id = $1").bind(about.pull.run_ids[0].to_string());
        let inputs = first.fetch_one(&mut *db).await?.json("inputs")?;
        let key = first_of(db, about.pull.run_ids[0]).await?.and_then(|fire| fire.trigger);
        let trigger = fired.definition.triggers.iter().position(|trigger| Some(&trigger.key) == key.as_ref());
        let request = Request { trigger, subject: Some(&subject), inputs, ..Request::served(Source::FollowUp, room) };
        let fire = self.admit(db, fired, &request, now).await?;
        let refused = fire.run_id.is_none().then_some(fire.admission.reason);
        if refused.is_none() || refused != about.followed.refused {
            let payload = fire.run_id.map(|_| told(about.pull.url.as_deref().unwrap_or_default(), payload));
            record(db, &fire, payload, None).await?;
        }
        Ok(refused)
    }
}

/// In the last 24 hours.
pub(crate) async fn runs_in_chain(
    db: &mut AnyConnection,
    of: LoopId,
    chain: Option<&str>,
    now: Timestamp,
) -> Result<u64> {
    let Some(chain) = chain else { return Ok(0) };
    let query = sqlx::query("SELECT COUNT(*) AS runs FROM runs WHERE loop_id = $1 AND chain = $2 AND created_at > $3");
    let since = (now - ROLLING_DAY).as_millisecond();
    query.bind(of.to_string()).bind(chain).bind(since).fetch_one(db).await?.count("runs")
}

/// The loop of the run whose write an event reports, and its chain. So a chain stays one, though it opens new issues.
pub(crate) async fn maker(db: &mut AnyConnection, of: &Loop, run: Option<RunId>) -> Result<Option<(LoopId, String)>> {
    let Some(run) = run else { return Ok(None) };
    let query = sqlx::query(
        "SELECT loop_id, COALESCE(chain, 'run ' || id) AS chain FROM runs WHERE id = $1 AND project_id = $2",
    );
    let read = |row: AnyRow| Ok((row.parsed("loop_id")?, row.text("chain")?));
    query.bind(run.to_string()).bind(number(of.project)).fetch_optional(db).await?.map(read).transpose()
}

fn told(heading: &str, payload: &Value) -> String {
    format!("{heading}\n{}", text::head(&payload.to_string(), LONGEST_PAYLOAD))
}
