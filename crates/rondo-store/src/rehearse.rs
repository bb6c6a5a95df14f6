//! Reads the past for a rehearsal. Events come in batches, each read while the one before is replayed.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use futures_util::TryStreamExt;
use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    access::{Caller, Denied, KeyScope},
    admission::{Fire, Source},
    budget::Amount,
    definition::Definition,
    events::{self, Facts, Subject, Trust},
    loops::{Loop, Order},
    money::Usd,
    problem::Problem,
    pulls::Pull,
    rehearsal::{Call, Cast, Happening, Heard, Occasion, Past, PastRun, Rehearsal, Report, Setting},
    run::{Outcome, Reason},
};
use serde_json::Value;
use sqlx::any::AnyRow;

use crate::{
    Room, Store,
    columns::{Columns, number},
    projects, reactions, roles,
    tallies::Periods,
};

const LONGEST_PERIOD: Duration = Duration::from_hours(366 * 24);
const LONGEST_REPLAY: Duration = Duration::from_secs(30);
/// The longest day, which covers every limit that is not for a loop's whole life.
const LEAD: SignedDuration = SignedDuration::from_hours(25);
const EVENTS_AT_ONCE: i64 = 2000;
const BYTES_AT_ONCE: usize = 4 << 20;
const MOST_BYTES_OF_CALLS: usize = 64 << 20;

type Timeline = VecDeque<(Timestamp, Happening)>;

/// What a loop has done since some time.
#[derive(Default)]
struct Record {
    /// Its calls and orders, oldest first.
    timeline: Timeline,
    runs: HashMap<Occasion, PastRun>,
    /// What it had used in all by then.
    earlier: (u64, Amount),
}

/// Tells whether dollar limits hold every model of a loop.
type IsPriced<'a> = &'a (dyn Fn(&Definition) -> bool + Sync);

impl Store {
    /// Takes a loop as `preview` gives it, and the loop that it would replace.
    pub async fn rehearse(
        &self,
        caller: &Caller,
        (proposed, current): (Loop, Option<Loop>),
        since: Duration,
        (room, is_priced): (&Room, IsPriced<'_>),
        now: Timestamp,
    ) -> Result<Report> {
        caller.needs(KeyScope::Read)?;
        if since > LONGEST_PERIOD {
            bail!(Denied::invalid("since", "it is over a year", "give up to 366d"));
        }
        let from = now - since;
        let begin = proposed.created_at.clamp(from - LEAD, from);
        let mut record = match &current {
            Some(current) => self.record(current, begin).await?,
            None => Record::default(),
        };
        let project = projects::limits(&mut *self.reader.acquire().await?, caller.project).await?;
        let past = Past::new(record.runs);
        let earlier = record.earlier;
        let capacity = room.capacity.max(1);
        // The replay is on another thread, which would not notice by itself that the caller has gone.
        let caller_is_there = Arc::new(());
        let began = Instant::now();
        let watched = Arc::downgrade(&caller_is_there);
        let is_wanted = Box::new(move || watched.strong_count() > 0 && began.elapsed() < LONGEST_REPLAY);
        let setting = Setting { begin, from, to: now, earlier, project, capacity, queue: room.queue, past, is_wanted };
        let current = match current {
            Some(current) => Some(self.cast(current, is_priced, true).await?),
            None => None,
        };
        let mut rehearsal = Rehearsal::new(setting, self.cast(proposed.clone(), is_priced, false).await?, current)
            .map_err(Denied::from)?;

        let patterns = rehearsal.patterns();
        let mut cursor = self.before_events(begin).await?.filter(|_| !patterns.is_empty());
        let mut batch = Vec::new();
        while cursor.is_some() || !batch.is_empty() {
            let replaying = tokio::task::spawn_blocking(move || {
                replay(&mut rehearsal, batch, &mut record.timeline).map(|()| (rehearsal, record.timeline))
            });
            batch = self.next_events(&proposed, &patterns, &mut cursor, now).await?;
            (rehearsal, record.timeline) = replaying.await??;
        }
        let finishing = tokio::task::spawn_blocking(move || {
            record.timeline.iter().try_for_each(|(at, happening)| rehearsal.replay(*at, happening))?;
            rehearsal.finish()
        });
        Ok(finishing.await?.map_err(Denied::from)?)
    }

    async fn cast(&self, mut of: Loop, is_priced: IsPriced<'_>, has_roles: bool) -> Result<Cast> {
        let db = &mut *self.reader.acquire().await?;
        if has_roles && let Ok(whole) = roles::resolve(db, of.project, &of.definition).await? {
            of.definition = whole;
        }
        Ok(Cast { accounts: self.accounts(db, &of).await?, is_priced: is_priced(&of.definition), of })
    }

    async fn record(&self, of: &Loop, begin: Timestamp) -> Result<Record> {
        let mut timeline = self.orders(of, begin).await?;
        let mut runs = HashMap::new();
        let mut bytes = 0;
        let db = &mut *self.reader.acquire().await?;
        let [_, _, total, _] = Periods::new(of.project, of.id, &of.definition, None, begin).read(db).await?;
        let mut earlier_runs = total.runs;
        let mut spent = total.used;
        let pulls = sqlx::query("SELECT record FROM pulls WHERE loop_id = $1")
            .bind(of.id.to_string())
            .fetch_all(&mut *db)
            .await?;
        let pulls = pulls.iter().map(|row| row.json::<Pull>("record")).collect::<Result<Vec<_>>>()?;
        let offers: HashMap<_, _> =
            pulls.iter().map(|pull| (pull.run_ids[0], pull.ended_at.unwrap_or(Timestamp::MAX))).collect();

        let fires = sqlx::query(
            "SELECT record, CASE WHEN event_id IS NULL THEN payload END AS payload, inputs, subject, outcome, started_at,
                finished_at, COALESCE(tallies.runs, 0) AS runs, COALESCE(tokens, 0) AS tokens, COALESCE(usd, 0) AS usd
             FROM fires LEFT JOIN runs ON runs.id = run_id LEFT JOIN tallies ON period = 'run ' || run_id
             WHERE fires.loop_id = $1 ORDER BY fires.id DESC",
        );
        let mut rows = fires.bind(of.id.to_string()).fetch(db);
        let mut calls = Vec::new();
        while let Some(row) = rows.try_next().await? {
            let fire: Fire = row.json("record")?;
            if fire.created_at < begin {
                break;
            }
            if fire.admission.makes_a_run() {
                let used = Amount { tokens: row.count("tokens")?, usd: Usd(row.count("usd")?) };
                earlier_runs = earlier_runs.saturating_sub(row.count("runs")?);
                spent = Amount {
                    tokens: spent.tokens.saturating_sub(used.tokens),
                    usd: Usd(spent.usd.0.saturating_sub(used.usd.0)),
                };
                let offered_until = fire.run_id.and_then(|run| offers.get(&run).copied());
                runs.extend(past_run(&row, used, offered_until)?.map(|run| (occasion(&fire), run)));
            }
            if matches!(fire.source, Source::Api | Source::FollowUp) {
                let payload = row.optional("payload", AnyRow::text)?.unwrap_or_default();
                bytes += payload.len();
                if bytes > MOST_BYTES_OF_CALLS {
                    bail!(Denied::invalid(
                        "since",
                        "the period's calls have over 64 MiB of payloads",
                        "give a shorter one"
                    ));
                }
                calls.push((fire.created_at, call(fire, &row, serde_json::from_str(&payload).unwrap_or_default())?));
            }
        }
        timeline.extend(calls.into_iter().rev());
        timeline.sort_by_key(|(at, _)| *at);
        Ok(Record { timeline: timeline.into(), runs, earlier: (earlier_runs, spent) })
    }

    /// Those since `begin`, and the one that was then in force.
    async fn orders(&self, of: &Loop, begin: Timestamp) -> Result<Vec<(Timestamp, Happening)>> {
        let query = sqlx::query(
            "SELECT action, actor, created_at FROM audit WHERE subject = $1 AND action <> 'loop.fire'
             AND action IN ('loop.pause', 'loop.resume', 'loop.drain', 'loop.stop') ORDER BY created_at, id",
        );
        let mut orders = Vec::new();
        for row in query.bind(of.id.to_string()).fetch_all(&self.reader).await? {
            let order = row.text("action")?.replace("loop.", "").parse::<Order>()?;
            let at = row.time("created_at")?;
            if at < begin {
                orders.clear();
            }
            orders.push((at.max(begin), Happening::Order(order, row.text("actor")?)));
        }
        Ok(orders)
    }

    /// An id that sorts just before those of the events since `begin`, if there are any.
    async fn before_events(&self, begin: Timestamp) -> Result<Option<String>> {
        let first = sqlx::query_scalar(
            "SELECT MIN(id) FROM events WHERE created_at = (SELECT MIN(created_at) FROM events WHERE created_at >= $1)",
        );
        let first: Option<String> = first.bind(begin.as_millisecond()).fetch_one(&self.reader).await?;
        Ok(first.map(|mut id| {
            id.pop();
            id
        }))
    }

    /// Moves the cursor on, and empties it at the end. The payloads are still text.
    async fn next_events(
        &self,
        of: &Loop,
        patterns: &[String],
        cursor: &mut Option<String>,
        now: Timestamp,
    ) -> Result<Vec<(Timestamp, Heard)>> {
        let Some(after) = cursor.take() else { return Ok(Vec::new()) };
        let query = sqlx::query(
            "SELECT id, name, payload, facts, created_at FROM events WHERE project_id = $1 AND id > $2 ORDER BY id LIMIT $3",
        );
        let db = &mut *self.reader.acquire().await?;
        let mut rows = query.bind(number(of.project)).bind(after).bind(EVENTS_AT_ONCE).fetch(&mut *db);
        let mut batch = Vec::new();
        let mut bytes = 0;
        while bytes < BYTES_AT_ONCE
            && let Some(row) = rows.try_next().await?
        {
            let name = row.text("name")?;
            let at = row.time("created_at")?;
            *cursor = Some(row.text("id")?).filter(|_| at <= now);
            if at <= now
                && !events::is_only_a_hint(&name)
                && events::patterns_of(&name).iter().any(|it| patterns.contains(it))
            {
                let (payload, mut facts): (String, Facts) = (row.text("payload")?, row.json("facts")?);
                bytes += payload.len();
                // No loop waited for it, so the forge was never asked. The dearer answer is assumed.
                if facts.trust == Trust::Unasked {
                    facts.trust = Trust::Writer;
                }
                let chain = facts.subject.as_ref().and_then(Subject::key);
                batch.push((
                    at,
                    Heard { id: row.parsed("id")?, name, payload: payload.into(), facts, is_own_write: false, chain },
                ));
            }
        }
        drop(rows);
        for (_, event) in &mut batch {
            if let Some((maker, chain)) = reactions::maker(db, of, event.facts.made_by).await? {
                event.is_own_write = maker == of.id;
                event.chain = Some(chain);
            }
        }
        Ok(batch)
    }
}

/// Each event follows the calls and orders that came before it.
fn replay(rehearsal: &mut Rehearsal, events: Vec<(Timestamp, Heard)>, others: &mut Timeline) -> Result<()> {
    for (at, mut event) in events {
        event.payload = serde_json::from_str(event.payload.as_str().unwrap_or_default())?;
        let due = std::iter::from_fn(|| others.pop_front_if(|(time, _)| *time < at));
        let replayed: Result<(), Problem> =
            due.chain([(at, Happening::Event(event))]).try_for_each(|(at, it)| rehearsal.replay(at, &it));
        replayed.map_err(Denied::from)?;
    }
    Ok(())
}

fn occasion(fire: &Fire) -> Occasion {
    fire.slot.map(Occasion::Slot).or(fire.event_id.map(Occasion::Event)).unwrap_or(Occasion::Call(fire.id))
}

fn call(Fire { id, source, trigger, admission, .. }: Fire, row: &AnyRow, payload: Value) -> Result<Happening> {
    let inputs = row.optional("inputs", AnyRow::json)?.filter(|_| admission.makes_a_run()).unwrap_or_default();
    Ok(Happening::Call(Call { id, source, trigger, payload, inputs, subject: row.optional("subject", AnyRow::json)? }))
}

/// None unless it has begun and finished. Only its outcome matters to the rules, so any reason for that will do.
fn past_run(row: &AnyRow, spent: Amount, offered_until: Option<Timestamp>) -> Result<Option<PastRun>> {
    let times = row.optional("started_at", AnyRow::time)?.zip(row.optional("finished_at", AnyRow::time)?);
    let Some((started_at, finished_at)) = times else { return Ok(None) };
    let reason = match row.parsed("outcome")? {
        Outcome::Verified => Reason::ChecksPassed,
        Outcome::Unverified => Reason::NoChecks,
        Outcome::NothingToDo => Reason::NoChange,
        Outcome::NeedsInput => Reason::AgentAsked,
        Outcome::Failed => Reason::AgentError,
        Outcome::Stopped => Reason::Cancelled,
    };
    Ok(Some(PastRun { length: finished_at.duration_since(started_at).unsigned_abs(), spent, reason, offered_until }))
}
