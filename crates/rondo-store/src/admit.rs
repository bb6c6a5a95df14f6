//! Admission. Calls, slots, events and foreground runs all pass `admit`, within one transaction each.

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    admission::{self, Admission, Fire, FireReason, ROLLING_DAY, Source, Standing, Verdict},
    definition::{Cause, Definition, Mode, Overrides, Plan},
    delivery,
    events::Subject,
    ids::RunId,
    loops::Loop,
    progress::Progress,
    run::{Base, RunStatus},
    template::Inputs,
};
use serde_json::Value;
use sqlx::AnyConnection;
use uuid::Uuid;

use crate::{
    Room, Store, catalog,
    columns::{Columns, integer, number},
    fires::new_fire,
    lane::Lane,
    projects, pulls, queue, reactions, roles,
    seats::Seats,
    tallies::{Change, Periods},
};

pub(crate) struct Request<'a> {
    pub(crate) source: Source,
    /// The id that a new run would have.
    pub(crate) run: RunId,
    pub(crate) base: Option<&'a Base>,
    pub(crate) room: Room,
    pub(crate) payload: &'a Value,
    /// By its place in the definition.
    pub(crate) trigger: Option<usize>,
    pub(crate) subject: Option<&'a Subject>,
    pub(crate) chain: Option<String>,
    /// In place of those that the payload would fill.
    pub(crate) inputs: Inputs,
    pub(crate) with: Overrides,
}

/// Where a new run stands among the others.
struct Place {
    lane: Lane,
    periods: Periods,
    inputs: Inputs,
    thread: String,
    most_open: Option<u64>,
    /// Empty if any worker will do.
    runs_on: String,
}

impl Request<'_> {
    pub(crate) fn served(source: Source, room: &Room) -> Self {
        Self {
            source,
            run: Uuid::now_v7().into(),
            base: None,
            room: *room,
            payload: &Value::Null,
            trigger: None,
            subject: None,
            chain: None,
            inputs: Inputs::new(),
            with: Overrides::default(),
        }
    }
}

impl Store {
    /// Decides, and makes the run if there is to be one. The caller records the fire.
    pub(crate) async fn admit(
        &self,
        db: &mut AnyConnection,
        fired: &mut Loop,
        request: &Request<'_>,
        now: Timestamp,
    ) -> Result<Fire> {
        let trigger = request.trigger.filter(|_| request.source != Source::FollowUp);
        let (admission, run) = match self.plan(db, fired, request, now).await? {
            Ok(plan) => decide(db, fired, &plan, (request, trigger), now).await?,
            Err(refusal) => (refusal, None),
        };
        let trigger = trigger.map(|index| fired.definition.triggers[index].key.clone());
        let fire = Fire { trigger, ..new_fire(fired, request.source, admission, run, now) };
        fired.after_fire(&fire);
        Ok(fire)
    }

    async fn plan(
        &self,
        db: &mut AnyConnection,
        of: &Loop,
        request: &Request<'_>,
        now: Timestamp,
    ) -> Result<Result<Plan, Admission>> {
        let trigger = request.trigger.map(|index| &of.definition.triggers[index]);
        let accounts = self.accounts(db, of).await?;
        if let Some(refusal) = admission::by_status(&of.state).or_else(|| accounts.refusal(&of.definition, trigger)) {
            return Ok(Err(refusal));
        }
        let payload = &*accounts.beside(request.payload);
        let is_follow_up = request.source == Source::FollowUp;
        let cause = Cause { trigger, payload, inputs: &request.inputs, with: &request.with, is_follow_up };
        let whole = roles::resolve(db, of.project, &of.definition).await?;
        let plan = whole
            .map_err(|problems| Admission::refusal(FireReason::InvalidRole, &problems[0]))
            .and_then(|it| it.plan(&cause));
        // A foreground run has been checked already, with its user's own variables.
        let Some(Plan { definition, .. }) = plan.as_ref().ok().filter(|_| of.project.is_served()) else {
            return Ok(plan);
        };
        let mut lacks = self.search_kit(db, of.project, definition, &|_| None, now).await?.err().unwrap_or_default();
        lacks.extend(catalog::closed_environment(db, of, definition).await?);
        Ok(lacks.first().map_or(plan, |lack| Err(Admission::refusal(FireReason::MissingEquipment, lack))))
    }
}

async fn decide(
    db: &mut AnyConnection,
    fired: &mut Loop,
    plan: &Plan,
    (request, trigger): (&Request<'_>, Option<usize>),
    now: Timestamp,
) -> Result<(Admission, Option<RunId>)> {
    let definition = &plan.definition;
    let place = Place::new(db, fired, plan, request, now).await?;
    let Place { lane, periods, .. } = &place;
    let shared = projects::limits(db, fired.project).await?;
    let [_, day, total, project] = periods.read(db).await?;
    let [_, day_cap, total_cap] = definition.limits.caps;
    let own = queue::unfinished(db, fired.id).await?;
    let mut seats = Seats::read(db, &request.room).await?;
    let waiting = if own.queued > 0 { queue::newest_waiting(db, fired.id, &lane.name).await? } else { None };
    let standing = Standing {
        state: &fired.state,
        created_at: fired.created_at,
        day_runs: day.runs,
        total_runs: total.runs,
        issue_runs: reactions::runs_in_chain(db, fired.id, request.chain.as_deref(), now).await?,
        pool_runs: runs_in_pool(db, fired, now).await?,
        trigger_is_busy: trigger_is_busy(db, fired, trigger).await?,
        is_held_back: match place.most_open {
            Some(most) => pulls::is_held_back(db, fired.id, &place.thread, most).await?,
            None => false,
        },
        day: day.against(day_cap),
        total: total.against(total_cap),
        project: project.against(shared.cap()),
        project_runs: (project.runs, shared.day.runs),
        is_running: lane.is_busy(db, own).await?,
        waiting,
        has_capacity: seats.has_one(&place.runs_on) && own.parked == 0,
        // However full others have made it, each loop can have one run waiting.
        queue_is_full: own.queued > 0 && queue::count_queued(db).await? >= request.room.queue,
        disk_is_low: request.room.disk_is_low,
    };
    let admission = admission::admit(definition, request.source, &standing, now);
    if !admission.makes_a_run() {
        let joined = waiting.filter(|_| admission.verdict == Verdict::Joined).map(|waiting| waiting.run);
        return Ok((admission, joined));
    }
    if admission::mode(definition, request.source) == Mode::Replace {
        lane.clear(db, fired, now).await?;
    }
    insert_run(db, fired, definition, request, (admission.verdict, &place), now).await?;
    if admission.verdict == Verdict::Started {
        seats.take(db, request.run, &place.runs_on, None).await?;
    }
    lane.join(db, request.run).await?;
    periods.add(db, Change { runs: 1, ..Change::default() }).await?;
    Ok((admission, Some(request.run)))
}

async fn runs_in_pool(db: &mut AnyConnection, of: &Loop, now: Timestamp) -> Result<u64> {
    let Some(pool) = of.definition.limits.pool.as_ref().filter(|pool| pool.runs.is_some()) else { return Ok(0) };
    let query =
        sqlx::query("SELECT COUNT(*) AS runs FROM runs WHERE project_id = $1 AND pool = $2 AND created_at > $3");
    let since = (now - ROLLING_DAY).as_millisecond();
    query.bind(number(of.project)).bind(&pool.name).bind(since).fetch_one(db).await?.count("runs")
}

async fn trigger_is_busy(db: &mut AnyConnection, of: &Loop, trigger: Option<usize>) -> Result<bool> {
    let exclusive = trigger.map(|index| &of.definition.triggers[index]).filter(|trigger| trigger.is_exclusive);
    let Some((run, _)) = exclusive.and_then(|trigger| of.state.triggers.get(&trigger.key)?.last_run) else {
        return Ok(false);
    };
    let query = sqlx::query("SELECT id FROM runs WHERE id = $1 AND status <> 'finished'").bind(run.to_string());
    Ok(query.fetch_optional(db).await?.is_some())
}

impl Place {
    async fn new(
        db: &mut AnyConnection,
        of: &Loop,
        plan: &Plan,
        request: &Request<'_>,
        now: Timestamp,
    ) -> Result<Self> {
        let definition = &plan.definition;
        let shared = match definition.carry {
            true => Some(delivery::CARRIED.to_owned()),
            false => pulls::thread_of(db, of.id, request.subject).await?.or(request.subject.and_then(Subject::key)),
        };
        Ok(Self {
            lane: Lane::new(of, definition, (request.payload, &plan.inputs), shared.as_deref()),
            periods: Periods::new(of.project, of.id, definition, Some(request.run), now),
            inputs: plan.told_inputs(),
            thread: shared.unwrap_or_else(|| format!("run {}", request.run)),
            most_open: definition.deliver.most_open().filter(|_| of.project.is_served()),
            runs_on: definition.runs_on.clone().filter(|_| request.room.has_workers).unwrap_or_default(),
        })
    }
}

async fn insert_run(
    db: &mut AnyConnection,
    of: &Loop,
    definition: &Definition,
    request: &Request<'_>,
    (verdict, Place { lane, periods, inputs, thread, most_open, runs_on }): (Verdict, &Place),
    now: Timestamp,
) -> Result<()> {
    let mode = admission::mode(definition, request.source);
    let status = if verdict == Verdict::Started { RunStatus::Running } else { RunStatus::Queued };
    sqlx::query(
        "INSERT INTO runs (id, loop_id, project_id, definition, base, status, progress, mode, ready_at, created_at,
            lane, periods, inputs, subject, thread, chain, most_open, pool, runs_on, started_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20)",
    )
    .bind(request.run.to_string())
    .bind(of.id.to_string())
    .bind(number(of.project))
    .bind(serde_json::to_string(definition)?)
    .bind(request.base.map(serde_json::to_string).transpose()?)
    .bind(status.to_string())
    .bind(serde_json::to_string(&Progress::default())?)
    .bind(mode.to_string())
    // With no debounce it is ready whatever the clock does next.
    .bind(if definition.concurrency.debounce.is_zero() {
        0
    } else {
        now.checked_add(definition.concurrency.debounce)?.as_millisecond()
    })
    .bind(now.as_millisecond())
    .bind(&lane.name)
    .bind(periods.stored())
    .bind(serde_json::to_string(inputs)?)
    .bind(request.subject.map(serde_json::to_string).transpose()?)
    .bind(thread)
    .bind(request.chain.clone())
    .bind(most_open.map(integer))
    .bind(definition.limits.pool.as_ref().map(|pool| pool.name.clone()))
    .bind(runs_on)
    .bind((status == RunStatus::Running).then(|| now.as_millisecond()))
    .execute(&mut *db)
    .await?;
    if status == RunStatus::Running { queue::take_turn(db, of.id).await } else { Ok(()) }
}
