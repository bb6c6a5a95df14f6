//! Simulates a loop with one definition. It keeps in memory what the store keeps in tables, and asks the same rules.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use uuid::Uuid;

use super::{
    counters::Counters,
    past::{HistoryItem, PastRun},
    request::FireRequest,
    runs::{Run, Runs},
    setup::{RehearsalSetup, RehearsedLoop},
};
use crate::{
    admission::{self, AdmissionFacts, ConcurrencyKeys, Origin, PendingRun, QueueFacts},
    definition::{Accounts, Definition, FireParameters, Mode, Overrides, Purpose, Variation},
    fire::{Admission, Fire, Source, Verdict},
    ids::RunId,
    loops::{Loop, LoopCommand, LoopStatus, State, slots::Slot},
    models::usage::Amount,
    money::Usd,
    outcome::{REPLACED, Reason},
    text::template::Inputs,
};

/// The size at which the cache of variants is emptied. Payloads choose among overlays, so there is no end to their
/// combinations.
const MOST_VARIANTS: usize = 256;

pub(super) struct Simulation {
    pub(super) loop_: Loop,
    pub(super) is_priced: bool,
    pub(super) counters: Counters,
    accounts: Accounts,
    /// A cache of the definition as each combination of overlays and overrides changes it.
    variants: HashMap<Variation, Result<Arc<Definition>, Admission>>,
    runs: Runs,
    /// The number of runs that have been admitted. It serves as the next run's id, so ids sort by age.
    runs_admitted: u128,
    /// The times at which a debounce ends, a pull request is closed, or the loop's own time runs out.
    timers: BTreeSet<Timestamp>,
}

impl Simulation {
    /// Sets the loop back to the start of the replay, active and with no runs.
    pub(super) fn new(RehearsedLoop { mut loop_, accounts, is_priced }: RehearsedLoop, setup: &RehearsalSetup) -> Self {
        let cursors = loop_.state.cursors.rewound(&loop_.definition, setup.begin);
        loop_.state = State::default();
        loop_.created_at = loop_.created_at.min(setup.begin);
        loop_.state.cursors = cursors;
        loop_.note_edit(setup.begin);
        Self {
            counters: Counters::new(setup, loop_.definition.zone()),
            timers: loop_.definition.limits.deadline(loop_.created_at).into_iter().collect(),
            loop_,
            is_priced,
            accounts,
            variants: HashMap::new(),
            runs: Runs::default(),
            runs_admitted: 0,
        }
    }

    pub(super) fn next_slot(&self) -> Option<Timestamp> {
        self.loop_.state.next_slot()
    }

    /// Moves on to `now`, and fires each schedule that is then due.
    pub(super) fn fire_schedules(&mut self, setup: &RehearsalSetup, now: Timestamp) -> Vec<Admission> {
        self.advance_to(setup, now);
        if self.next_slot().is_none() {
            return Vec::new();
        }
        let slots = self.loop_.state.cursors.claim(&self.loop_.definition, now);
        let due =
            slots.into_iter().filter_map(|slot| if let Slot::Due(_, trigger) = slot { Some(trigger) } else { None });
        due.map(|trigger| self.fire(setup, FireRequest::for_slot(now, trigger), None, now)).collect()
    }

    /// Applies one item of the history, and gives the decision if the item fires the loop.
    pub(super) fn replay(&mut self, setup: &RehearsalSetup, now: Timestamp, item: &HistoryItem) -> Option<Admission> {
        let definition = &self.loop_.definition;
        match item {
            HistoryItem::Event(event) => {
                let (trigger, mismatch) =
                    definition.match_event(&event.name, &event.payload, &event.facts, &self.accounts)?;
                let turned_down = event.is_own_write.then(Admission::own_write).or(mismatch);
                Some(self.fire(setup, FireRequest::for_event(event, trigger), turned_down, now))
            }
            HistoryItem::Call(call) => {
                let trigger =
                    definition.triggers.iter().position(|trigger| Some(&trigger.key) == call.trigger.as_ref());
                Some(self.fire(setup, FireRequest::for_call(call, trigger), None, now))
            }
            HistoryItem::LoopCommand(command, by) => {
                // With another definition, the loop may be in no state to take the command.
                self.loop_.apply_command(*command, by, None, self.runs.count(), now).ok()?;
                if self.loop_.state.status == LoopStatus::Stopping {
                    self.runs.halt(None, Reason::Cancelled, now);
                } else if *command == LoopCommand::Drain {
                    self.runs.end_debounces(now);
                }
                self.reconcile(setup, now);
                None
            }
        }
    }

    /// Ends the runs and handles the timers that are due by `until`, in the order of their times.
    pub(super) fn advance_to(&mut self, setup: &RehearsalSetup, until: Timestamp) {
        while let Some(now) = self.next_change().filter(|now| *now <= until) {
            self.timers.remove(&now);
            while let Some(Run { expected, admitted_at, is_follow_up, .. }) = self.runs.take_ended(now) {
                self.counters.add_spend(admitted_at, expected.spent, now);
                self.timers.extend(expected.opened.map(|opened| opened.until).filter(|until| *until > now));
                self.loop_.after_run(&expected.reason.because(REPLACED), false, is_follow_up, now);
            }
            self.reconcile(setup, now);
        }
    }

    fn next_change(&self) -> Option<Timestamp> {
        self.timers.first().copied().into_iter().chain(self.runs.next_end()).min()
    }

    /// Decides a fire and enters it in the loop's state. `turned_down` is a decision that was made before admission.
    fn fire(
        &mut self,
        setup: &RehearsalSetup,
        request: FireRequest<'_>,
        turned_down: Option<Admission>,
        now: Timestamp,
    ) -> Admission {
        let decided = turned_down.map_or_else(|| self.admit(setup, &request, now), Err);
        let (admission, run_id) = decided.unwrap_or_else(|admission| (admission, None));
        let trigger = request.trigger.map(|index| self.loop_.definition.triggers[index].key.clone());
        let fire =
            Fire { trigger, run_id, ..Fire::new(Uuid::nil().into(), self.loop_.id, request.source, admission, now) };
        let status = self.loop_.state.status;
        self.loop_.after_fire(&fire);
        if fire.admission.makes_a_run() || status != self.loop_.state.status {
            self.reconcile(setup, now);
        }
        fire.admission
    }

    /// Admits a fire, and gives the run that it made or joined. The error is the refusal of a fire for which no run
    /// could be planned.
    fn admit(
        &mut self,
        setup: &RehearsalSetup,
        request: &FireRequest<'_>,
        now: Timestamp,
    ) -> Result<(Admission, Option<RunId>), Admission> {
        let (definition, inputs) = self.plan(request)?;
        let id = RunId::from(Uuid::from_u128(self.runs_admitted));
        let origin = Origin {
            source: request.source,
            payload: request.payload,
            inputs: &inputs,
            subject: request.subject,
            own_pr_group: self.runs.own_pr_group(request.subject, now),
        };
        let pending = PendingRun::new(id, &self.loop_, &definition, origin, now);
        let admission = self.decide(setup, request, &definition, &pending, now);
        if admission.verdict == Verdict::Joined {
            let joined = self.runs.newest_queued(&pending.keys).map(|queued| queued.run);
            return Ok((admission, joined.inspect(|run| self.runs.join(*run))));
        }
        if !admission.makes_a_run() {
            return Ok((admission, None));
        }

        if pending.mode == Mode::Replace {
            self.cancel_queued(Some(&pending.keys));
            self.runs.halt(Some(&pending.keys), Reason::Cancelled, now);
        }
        self.timers.extend((pending.ready_at > now).then_some(pending.ready_at));
        let expected = within_limits(&definition, setup.past.run_for(request.cause));
        let is_follow_up = request.source == Source::FollowUp;
        let run = Run { pending, admitted_at: now, fires: 1, is_follow_up, expected };
        if admission.verdict == Verdict::Started {
            self.runs.start(id, run, now)
        } else {
            self.runs.enqueue(id, run)
        }
        self.runs_admitted += 1;
        self.counters.add_run(request.origin_issue, now);
        Ok((admission, Some(id)))
    }

    /// Gathers the facts that admission needs, and asks it.
    fn decide(
        &mut self,
        setup: &RehearsalSetup,
        request: &FireRequest<'_>,
        definition: &Definition,
        pending: &PendingRun,
        now: Timestamp,
    ) -> Admission {
        let newest_queued = self.runs.newest_queued(&pending.keys);
        let open_pr_groups = pending.max_open.map(|_| self.runs.open_pr_groups(now)).unwrap_or_default();
        let loop_day = self.counters.loop_day(now);
        let project_day = self.counters.project_day(now);
        let trigger = request.trigger.map(|index| &self.loop_.definition.triggers[index]);
        let exclusive = trigger.filter(|trigger| trigger.is_exclusive);
        let last_run = exclusive.and_then(|trigger| self.loop_.state.triggers.get(&trigger.key)?.last_run);
        let facts = AdmissionFacts {
            state: &self.loop_.state,
            created_at: self.loop_.created_at,
            day_runs: loop_day.runs,
            total_runs: self.counters.total.runs,
            issue_runs: request.origin_issue.map_or(0, |issue| self.counters.recent_runs_for(issue, now)),
            pool_runs: self.counters.recent_runs(now),
            trigger_is_busy: last_run.is_some_and(|(run, _)| self.runs.has(run)),
            day: loop_day.account(definition.limits.caps.day),
            total: self.counters.total.account(definition.limits.caps.total),
            project: project_day.account(setup.project.cap()),
            project_runs: project_day.runs,
            project_run_limit: setup.project.day.runs,
            newest_queued,
            queue: QueueFacts {
                is_behind_another: newest_queued.is_some(),
                ..self.runs.facts(self.loop_.state.status, setup.capacity, &open_pr_groups)
            },
            queue_is_full: self.runs.count().queued >= setup.queue.max(1),
            disk_is_low: false,
        };
        admission::admit(definition, request.source, pending, &facts, now)
    }

    /// Gives the definition and the inputs that the run would have.
    fn plan(&mut self, request: &FireRequest<'_>) -> Result<(Arc<Definition>, Inputs), Admission> {
        let definition = &self.loop_.definition;
        let trigger = request.trigger.map(|index| &definition.triggers[index]);
        if let Some(refusal) =
            admission::by_status(&self.loop_.state).or_else(|| self.accounts.refusal(definition, trigger))
        {
            return Err(refusal);
        }
        let payload = &*self.accounts.added_to(request.payload);
        let purpose = if request.source == Source::FollowUp { Purpose::FollowUp } else { Purpose::Task };
        let cause = FireParameters { trigger, payload, inputs: request.inputs, with: &Overrides::default(), purpose };
        let (inputs, variation) = definition.choose(&cause)?;
        if self.variants.len() > MOST_VARIANTS {
            self.variants.clear();
        }
        let variant = self
            .variants
            .entry(variation)
            .or_insert_with_key(|variation| definition.clone().varied(variation).map(Arc::new));
        Ok((variant.clone()?, inputs))
    }

    /// Does what the server does after any change: checks the loop's totals, starts what may start, and ends the loop.
    fn reconcile(&mut self, setup: &RehearsalSetup, now: Timestamp) {
        self.loop_.check_totals(self.counters.total.runs, self.runs.count(), now);
        if self.loop_.discards_its_queue() {
            self.cancel_queued(None);
        }
        if self.loop_.state.out_of_time {
            self.runs.halt(None, Reason::Timeout, now);
        }
        self.runs.start_queued(self.loop_.state.status, setup.capacity, now);
        let unfinished = self.runs.count();
        if !self.loop_.state.status.is_live() && unfinished.running + unfinished.queued == 0 {
            self.loop_.conclude(None, None, now);
        }
        self.loop_.pending_notices.clear();
    }

    /// Cancels the queued runs with these keys, or all of them.
    fn cancel_queued(&mut self, only: Option<&ConcurrencyKeys>) {
        for run in self.runs.withdraw(only) {
            self.counters.remove_run(run.admitted_at);
        }
    }
}

/// Gives what a past run would have come to within this definition's limits.
fn within_limits(definition: &Definition, past: &PastRun) -> PastRun {
    let cap = definition.limits.caps.run;
    let most_time = definition.limits.run.time;
    let spent = Amount {
        tokens: past.spent.tokens.min(cap.tokens.unwrap_or(u64::MAX)),
        usd: past.spent.usd.min(cap.usd.unwrap_or(Usd(u64::MAX))),
    };
    let opened = past.opened.clone().filter(|_| definition.deliver.open_pull_limit().is_some());
    PastRun { length: past.length.min(most_time), spent, opened, reason: past.reason }
}
