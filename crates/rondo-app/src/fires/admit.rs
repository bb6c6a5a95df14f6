//! Admission: gathers the facts, asks `rondo_core::admission`, and makes the run if there is to be one.
//!
//! Its transaction must come from `App::write_in_order`. That locks one project, so on PostgreSQL two projects can both
//! take what looks like the last slot or the last place in the queue. The later run then waits in Temporal for a worker.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use rondo_core::{
    admission::{self, AdmissionFacts, Origin, PendingRun, QueueFacts},
    definition::{Definition, FireParameters, Mode, Overrides, Plan, Purpose, Trigger},
    events::{Item, Subject},
    fire::{Admission, Fire, FireReason, ROLLING_DAY, Source, Verdict},
    identity::access::OPERATORS_ORG,
    ids::RunId,
    loops::Loop,
    outcome::REPLACED,
    run::{Base, RunStatus, progress::Progress},
    text::template::Inputs,
};
use rondo_store as store;
use rondo_store::{
    Conn, Tx,
    events::threads::Thread,
    ledger::tallies::{self, Periods},
    runs::{NewRun, StoredRun, history, queue},
};
use serde_json::Value;

use crate::{
    App, Result,
    free_slots::{self, FreeSlots},
    loops::{subscriptions, unfinished},
    resources::{connections, resolve, roles},
};

pub(super) struct FireRequest<'a> {
    pub(super) source: Source,
    /// The id that a new run would have. It is made in the transaction, so that ids are in the order of admission.
    pub(super) run: RunId,
    pub(super) base: Option<&'a Base>,
    pub(super) payload: &'a Value,
    /// The trigger's position in the definition.
    pub(super) trigger: Option<usize>,
    pub(super) subject: Option<&'a Subject>,
    pub(super) origin_issue: Option<String>,
    /// The number of runs before the new one in its chain.
    pub(super) depth: u64,
    /// These take the place of the inputs that the payload would fill.
    pub(super) inputs: Inputs,
    pub(super) with: Overrides,
    /// The run whose work the new one is to take up.
    pub(super) continues: Option<&'a StoredRun>,
    /// The run that opened the pull request which the new one is to mend.
    pub(super) follows_up: Option<&'a StoredRun>,
}

impl FireRequest<'_> {
    pub(super) fn new(source: Source) -> Self {
        Self {
            source,
            run: store::ids::next(),
            base: None,
            payload: &Value::Null,
            trigger: None,
            subject: None,
            origin_issue: None,
            depth: 0,
            inputs: Inputs::new(),
            with: Overrides::default(),
            continues: None,
            follows_up: None,
        }
    }

    fn purpose(&self) -> Purpose {
        match self.subject {
            Some(Subject::FollowUp { .. }) => Purpose::FollowUp,
            _ if self.continues.is_some() => Purpose::Continuation,
            _ => Purpose::Task,
        }
    }

    /// Gives the progress that the new run begins with. One that goes on from another repeats no stage that has passed.
    fn first_progress(&self, definition: &Definition) -> Progress {
        match (self.continues, self.follows_up) {
            (Some(earlier), _) => earlier.progress.for_continuation(&earlier.definition, definition),
            (None, Some(first)) => first.progress.for_follow_up(first.id, &first.definition, definition),
            (None, None) => Progress::default(),
        }
    }

    /// A follow-up or a continuation takes its inputs from the trigger that began the work, but is no fire of it.
    fn fired_trigger<'a>(&self, loop_: &'a Loop) -> Option<&'a Trigger> {
        self.trigger.filter(|_| self.purpose() == Purpose::Task).map(|index| &loop_.definition.triggers[index])
    }
}

/// The caller saves the fire, and the loop if its state has changed.
#[tracing::instrument(name = "fire", skip_all, fields(loop_id = %loop_.id, source = %request.source))]
pub(super) async fn admit(
    app: &App,
    tx: &mut Tx,
    loop_: &mut Loop,
    request: &FireRequest<'_>,
    now: Timestamp,
) -> Result<Fire> {
    // These futures hold whole definitions and runs. Unboxed, they would be copied into every caller's stack frame.
    let (admission, run) = match Box::pin(plan(tx, loop_, request, now)).await? {
        Ok(plan) => Box::pin(decide(app, tx, loop_, &plan, request, now)).await?,
        Err(refusal) => (refusal, None),
    };
    tracing::debug!(verdict = %admission.verdict, reason = %admission.reason, run_id = run.map(tracing::field::display), "decided");
    let trigger = request.fired_trigger(loop_).map(|trigger| trigger.key.clone());
    let fire = Fire { trigger, run_id: run, ..new_fire(app, loop_, request.source, admission, now) };
    loop_.after_fire(&fire);
    Ok(fire)
}

pub(crate) fn new_fire(app: &App, loop_: &Loop, source: Source, admission: Admission, now: Timestamp) -> Fire {
    app.metrics.fires.with_label_values(&[admission.verdict.to_string()]).inc();
    Fire::new(store::ids::next(), loop_.id, source, admission, now)
}

/// Gives the definition and the inputs that the run would have, or why the loop cannot run at all.
async fn plan(
    db: &mut Conn,
    loop_: &Loop,
    request: &FireRequest<'_>,
    now: Timestamp,
) -> Result<Result<Plan, Admission>> {
    let trigger = request.trigger.map(|index| &loop_.definition.triggers[index]);
    let accounts = connections::accounts(db, loop_).await?;
    if let Some(refusal) = admission::by_status(&loop_.state).or_else(|| accounts.refusal(&loop_.definition, trigger)) {
        return Ok(Err(refusal));
    }
    if let Some(fault) = &loop_.definition.fault {
        return Ok(Err(Admission::new(Verdict::Refused, FireReason::Unreadable, fault)));
    }
    if loop_.home.is_served()
        && store::identity::orgs::of_project(db, loop_.home.project()).await?.is_some_and(|org| org.is_suspended)
    {
        return Ok(Err(Admission::new(
            Verdict::Refused,
            FireReason::OrgSuspended,
            "the operator has suspended the org",
        )));
    }
    let payload = &*accounts.added_to(request.payload);
    let cause =
        FireParameters { trigger, payload, inputs: &request.inputs, with: &request.with, purpose: request.purpose() };
    let whole = roles::apply(db, loop_).await?;
    let plan = whole
        .map_err(|problems| Admission::refusal(FireReason::InvalidRole, &problems[0]))
        .and_then(|whole| whole.plan(&cause));
    // A foreground run has been checked already, with its user's own variables.
    let Some(Plan { definition, .. }) = plan.as_ref().ok().filter(|_| loop_.home.is_served()) else { return Ok(plan) };
    let mut missing = resolve::look_up(db, loop_.home, definition, now).await?.err().unwrap_or_default();
    missing.extend(resolve::private_environment(db, loop_, definition).await?);
    Ok(missing.first().map_or(plan, |problem| Err(Admission::refusal(FireReason::MissingEquipment, problem))))
}

async fn decide(
    app: &App,
    tx: &mut Tx,
    loop_: &mut Loop,
    plan: &Plan,
    request: &FireRequest<'_>,
    now: Timestamp,
) -> Result<(Admission, Option<RunId>)> {
    let definition = &plan.definition;
    let FireRequest { source, run, payload, subject, .. } = *request;
    let own_pr_group = match (request.continues, subject.and_then(Subject::item)) {
        (Some(earlier), _) => Some(earlier.pr_group.clone()),
        (None, Some((repo, Item { number, is_pull: true }))) => {
            store::delivery::pulls::group_of_open(tx, loop_.id, repo, number).await?
        }
        (None, _) => None,
    };
    let origin = Origin { source, payload, inputs: &plan.inputs, subject, own_pr_group };
    let pending = PendingRun::new(run, loop_, definition, origin, now);
    let periods = Periods::new(loop_.home, loop_.id, definition.zone(), Some(run), now);
    let runs_on = definition.runs_on.as_deref().filter(|_| app.settings.has_workers);
    let is_served = loop_.home.is_served();

    let slots = if is_served { FreeSlots::read(app, tx).await? } else { FreeSlots::unlimited() };
    let used = tallies::read(tx, &periods).await?;
    let project_limits = store::identity::projects::limits(tx, loop_.home).await?;
    let loop_runs = queue::unfinished(tx, loop_.id).await?;
    let has_queue = loop_runs.queued > 0;
    let newest_queued = if has_queue { queue::newest_queued(tx, loop_.id, &pending.keys).await? } else { None };
    let key_holders = if pending.keys.0.is_empty() { HashMap::new() } else { queue::key_holders(tx).await? };
    let open_pr_groups =
        if pending.max_open.is_none() { HashSet::new() } else { queue::open_pr_groups(tx, loop_.id).await? };
    let has_free_slot = slots.has_one_for(tx, loop_.home.project(), runs_on).await?;
    let facts = AdmissionFacts {
        state: &loop_.state,
        created_at: loop_.created_at,
        day_runs: used.day.runs,
        total_runs: used.total.runs,
        issue_runs: issue_runs(tx, loop_, request, now).await?,
        pool_runs: pool_runs(tx, loop_, now).await?,
        trigger_is_busy: trigger_is_busy(tx, loop_, request).await?,
        day: used.day.against(definition.limits.caps.day),
        total: used.total.against(definition.limits.caps.total),
        project: used.project.against(project_limits.cap()),
        project_runs: used.project.runs,
        project_run_limit: project_limits.day.runs,
        queue: QueueFacts {
            loop_status: loop_.state.status,
            loop_runs,
            key_holders: &key_holders,
            open_pr_groups: &open_pr_groups,
            is_behind_another: newest_queued.is_some(),
            has_free_slot,
        },
        newest_queued,
        // However full other loops have made the queue, each loop can have one run waiting.
        queue_is_full: has_queue && queue::count(tx, RunStatus::Queued).await? >= app.settings.queue,
        disk_is_low: is_served && free_slots::lacks_disk(app),
    };
    let mut admission = admission::admit(definition, source, &pending, &facts, now);
    if admission.reason == FireReason::NoCapacity && app.is_draining() {
        admission = Admission::new(Verdict::Queued, FireReason::ShuttingDown, "it waits for the server to start again");
    }
    // A foreground run has no queue to wait in.
    if admission.reason == FireReason::TooManyWaiting && !is_served {
        let detail = format!("{} of the loop's runs wait for approval; decide about one first", loop_runs.waiting);
        admission = Admission::new(Verdict::Refused, FireReason::TooManyWaiting, detail);
    }
    if !admission.makes_a_run() {
        let joined = newest_queued.filter(|_| admission.verdict == Verdict::Joined).map(|queued| queued.run);
        // The waiting run takes the commit that was acted on last.
        if let Some((run, subject @ Subject::Pull { fork_commit: Some(_), .. })) = joined.zip(subject) {
            let earlier = store::runs::find(tx, run).await?.and_then(|run| run.subject);
            if earlier.is_some_and(|earlier| earlier.key() == subject.key()) {
                store::runs::set_subject(tx, run, subject).await?;
            }
        }
        return Ok((admission, joined));
    }

    if pending.mode == Mode::Replace {
        // Another loop's runs with the same keys are waited for instead, since they may be another person's. So is a
        // run that has yet to take a person's message.
        for earlier in queue::unfinished_with_keys(tx, loop_.id, &pending.keys).await? {
            if store::runs::messages::untaken(tx, earlier).await?.is_empty() {
                unfinished::cancel(tx, loop_, Some(earlier), REPLACED, now).await?;
            }
        }
    }
    let has_started = admission.verdict == Verdict::Started;
    let (lowered, notes) = within_ceilings(app, tx, loop_, definition).await?.unzip();
    let new = NewRun {
        id: run,
        loop_,
        definition: lowered.as_ref().unwrap_or(definition),
        progress: &Progress { notes: notes.unwrap_or_default(), ..request.first_progress(definition) },
        depth: request.depth,
        pending: &pending,
        has_started,
        base: request.base,
        inputs: &plan.visible_inputs(),
        subject,
        origin_issue: request.origin_issue.as_deref(),
        overrides: &request.with,
        continues: request.continues,
        runs_on,
        periods: &periods,
    };
    store::runs::insert(tx, &new, now).await?;
    tallies::add_runs(tx, &periods, 1).await?;
    if let Some((repo, Item { number, is_pull })) = subject.and_then(Subject::item).filter(|_| is_served) {
        let project_id = loop_.home.project();
        let thread = Thread {
            project_id,
            repo: repo.into(),
            number,
            is_pull,
            loop_id: loop_.id,
            run_id: run,
            is_own_pull: false,
        };
        subscriptions::listen_to(tx, &thread, now).await?;
    }
    if has_started {
        store::loops::record_turn(tx, loop_.id).await?;
    }
    Ok((admission, Some(run)))
}

/// Lowers a run's limits to the server's ceilings, unless its loop is the operator's own.
async fn within_ceilings(
    app: &App,
    db: &mut Conn,
    loop_: &Loop,
    definition: &Definition,
) -> Result<Option<(Definition, Vec<String>)>> {
    let lowered = definition.lowered_to(&app.settings.ceilings);
    match loop_.state.ownership.owner.filter(|_| lowered.is_some() && loop_.state.declared.is_none()) {
        Some(owner) if store::identity::orgs::has_admin(db, OPERATORS_ORG, owner).await? => Ok(None),
        _ => Ok(lowered),
    }
}

async fn issue_runs(db: &mut Conn, loop_: &Loop, request: &FireRequest<'_>, now: Timestamp) -> Result<u64> {
    let Some(issue) = &request.origin_issue else { return Ok(0) };
    Ok(history::count_for_issue(db, loop_.id, issue, now - ROLLING_DAY).await?)
}

async fn pool_runs(db: &mut Conn, loop_: &Loop, now: Timestamp) -> Result<u64> {
    let Some(pool) = loop_.definition.limits.pool.as_ref().filter(|pool| pool.runs.is_some()) else { return Ok(0) };
    Ok(history::count_in_pool(db, loop_.home, &pool.name, now - ROLLING_DAY).await?)
}

async fn trigger_is_busy(db: &mut Conn, loop_: &Loop, request: &FireRequest<'_>) -> Result<bool> {
    let exclusive = request.fired_trigger(loop_).filter(|trigger| trigger.is_exclusive);
    let Some((run, _)) = exclusive.and_then(|trigger| loop_.state.triggers.get(&trigger.key)?.last_run) else {
        return Ok(false);
    };
    Ok(store::runs::is_at_work(db, run).await?)
}
