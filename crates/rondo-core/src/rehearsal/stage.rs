//! One definition living through the past. It keeps in memory what the store keeps in tables, and asks the same rules.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use serde_json::Value;
use uuid::Uuid;

use super::{
    Cast, Happening, Occasion, PastRun, Setting,
    runs::{Lane, Run, Runs},
};
use crate::{
    admission::{self, Admission, Fire, Source, Standing, Verdict},
    budget::{Account, Amount, Cap},
    definition::{Accounts, Cause, Definition, Mode, Overrides, Variation},
    delivery,
    events::Subject,
    ids::RunId,
    loops::{Loop, LoopStatus, Order, State},
    money::Usd,
    run::{REPLACED, Reason},
    slots::Slot,
    template::Inputs,
};

/// Payloads choose among overlays, so there is no end to their combinations.
const MOST_VARIANTS: usize = 256;

pub(super) struct Stage {
    pub(super) of: Loop,
    pub(super) is_priced: bool,
    /// Of the runs that were admitted in the period of the report, by the loop's days.
    pub(super) reported: BTreeMap<Date, Used>,
    accounts: Accounts,
    zone: TimeZone,
    variants: HashMap<Variation, Result<Arc<Definition>, Admission>>,
    runs: Runs,
    admitted: u128,
    /// When a debounce or a pull request ends, or the loop's time.
    alarms: BTreeSet<Timestamp>,
    total: Used,
    days: HashMap<Date, Used>,
    project_days: HashMap<Date, Used>,
    /// When the runs of the last 24 hours were admitted: all under `None`, and those of each chain.
    recent: HashMap<Option<String>, VecDeque<Timestamp>>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Used {
    pub(super) runs: u64,
    pub(super) spent: Amount,
}

struct Request<'a> {
    occasion: Occasion,
    source: Source,
    trigger: Option<usize>,
    payload: &'a Value,
    inputs: &'a Inputs,
    subject: Option<&'a Subject>,
    chain: Option<String>,
}

impl Stage {
    pub(super) fn new(Cast { mut of, accounts, is_priced }: Cast, setting: &Setting) -> Self {
        let cursors = of.state.cursors.rewound(&of.definition, setting.begin);
        of.state = State::default();
        of.created_at = of.created_at.min(setting.begin);
        of.state.cursors = cursors;
        of.note_edit(setting.begin);
        Self {
            zone: of.definition.zone(),
            alarms: admission::deadline(&of.definition.limits, of.created_at).into_iter().collect(),
            total: Used { runs: setting.earlier.0, spent: setting.earlier.1 },
            of,
            is_priced,
            accounts,
            reported: BTreeMap::new(),
            variants: HashMap::new(),
            runs: Runs::default(),
            admitted: 0,
            days: HashMap::new(),
            project_days: HashMap::new(),
            recent: HashMap::new(),
        }
    }

    pub(super) fn next_slot(&self) -> Option<Timestamp> {
        self.of.state.next_slot()
    }

    pub(super) fn claim(&mut self, setting: &Setting, now: Timestamp) -> Vec<Admission> {
        self.pass_time(setting, now);
        if self.next_slot().is_none() {
            return Vec::new();
        }
        let slots = self.of.state.cursors.claim(&self.of.definition, now);
        let due =
            slots.into_iter().filter_map(|slot| if let Slot::Due(_, trigger) = slot { Some(trigger) } else { None });
        let request = |trigger| Request::new(Occasion::Slot(now), Source::Schedule, Some(trigger), &Value::Null);
        due.map(|trigger| self.fire(setting, request(trigger), None, now)).collect()
    }

    /// Gives nothing unless it makes a fire.
    pub(super) fn undergo(&mut self, setting: &Setting, now: Timestamp, happening: &Happening) -> Option<Admission> {
        let definition = &self.of.definition;
        match happening {
            Happening::Event(event) => {
                let (trigger, miss) = definition.hear(&event.name, &event.payload, &event.facts, &self.accounts)?;
                let request = Request::new(Occasion::Event(event.id), Source::Event, Some(trigger), &event.payload);
                let request = Request { subject: event.facts.subject.as_ref(), chain: event.chain.clone(), ..request };
                Some(self.fire(setting, request, event.is_own_write.then(Admission::own_write).or(miss), now))
            }
            Happening::Call(call) => {
                let trigger =
                    definition.triggers.iter().position(|trigger| Some(&trigger.key) == call.trigger.as_ref());
                let request = Request::new(Occasion::Call(call.id), call.source, trigger, &call.payload);
                Some(self.fire(
                    setting,
                    Request { inputs: &call.inputs, subject: call.subject.as_ref(), ..request },
                    None,
                    now,
                ))
            }
            Happening::Order(order, by) => {
                // With another definition, the loop may be in no state to take it.
                self.of.obey(*order, by, None, self.runs.count(), now).ok()?;
                if self.of.state.status == LoopStatus::Stopping {
                    self.runs.halt(None, Reason::Cancelled, now);
                } else if *order == Order::Drain {
                    self.runs.hasten(now);
                }
                self.settle(setting, now);
                None
            }
        }
    }

    pub(super) fn pass_time(&mut self, setting: &Setting, until: Timestamp) {
        let next = |stage: &Self| stage.alarms.first().copied().into_iter().chain(stage.runs.next_end()).min();
        while let Some(now) = next(self).filter(|now| *now <= until) {
            self.alarms.remove(&now);
            while let Some(Run { course, admitted_at, day, is_follow_up, .. }) = self.runs.take_ended(now) {
                self.count(setting, (admitted_at, day), now, |used| used.spent = used.spent + course.spent);
                self.alarms.extend(course.offered_until.filter(|until| *until > now));
                self.of.after_run(&course.reason.because(REPLACED), false, is_follow_up, now);
            }
            self.settle(setting, now);
        }
    }

    fn fire(&mut self, setting: &Setting, request: Request<'_>, miss: Option<Admission>, now: Timestamp) -> Admission {
        let decided = miss.map_or_else(|| self.admit(setting, &request, now), Err);
        let (admission, run_id) = decided.unwrap_or_else(|admission| (admission, None));
        let trigger = request.trigger.map(|index| self.of.definition.triggers[index].key.clone());
        let fire =
            Fire { trigger, run_id, ..Fire::new(Uuid::nil().into(), self.of.id, request.source, admission, now) };
        let status = self.of.state.status;
        self.of.after_fire(&fire);
        if fire.admission.makes_a_run() || status != self.of.state.status {
            self.settle(setting, now);
        }
        fire.admission
    }

    fn admit(
        &mut self,
        setting: &Setting,
        request: &Request<'_>,
        now: Timestamp,
    ) -> Result<(Admission, Option<RunId>), Admission> {
        let (definition, lane, thread) = self.plan(request)?;
        let id = RunId::from(Uuid::from_u128(self.admitted));
        let thread = thread.unwrap_or_else(|| id.to_string());
        let most_open = definition.deliver.most_open();
        let day = self.zone.to_datetime(now).date();
        let waiting = self.runs.waiting(&lane);
        let unfinished = self.runs.count();
        let issue_runs = request.chain.as_ref().map_or(0, |_| self.recent(&request.chain, now));
        let pool_runs = self.recent(&None, now);
        let used = |days: &HashMap<Date, Used>, day| days.get(&day).copied().unwrap_or_default();
        let today = used(&self.days, day);
        let shared = used(&self.project_days, utc_day(now));
        let against =
            |used: Used, cap: Cap| Account { cap, used: used.spent, reserved: Amount::default(), open_calls: 0 };
        let exclusive = request.trigger.map(|index| &self.of.definition.triggers[index]).filter(|it| it.is_exclusive);
        let last_run = exclusive.and_then(|trigger| self.of.state.triggers.get(&trigger.key)?.last_run);
        let standing = Standing {
            state: &self.of.state,
            created_at: self.of.created_at,
            day_runs: today.runs,
            total_runs: self.total.runs,
            issue_runs,
            pool_runs,
            trigger_is_busy: last_run.is_some_and(|(run, _)| self.runs.has(run)),
            is_held_back: self.runs.is_held_back(&thread, most_open, now),
            day: against(today, definition.limits.caps[1]),
            total: against(self.total, definition.limits.caps[2]),
            project: against(shared, setting.project.cap()),
            project_runs: (shared.runs, setting.project.day.runs),
            is_running: self.runs.is_busy(&lane),
            waiting,
            has_capacity: unfinished.running < setting.capacity,
            queue_is_full: unfinished.queued >= setting.queue.max(1),
            disk_is_low: false,
        };
        let admission = admission::admit(&definition, request.source, &standing, now);
        if !admission.makes_a_run() {
            let joined = waiting.filter(|_| admission.verdict == Verdict::Joined).map(|waiting| waiting.run);
            return Ok((admission, joined.inspect(|run| self.runs.join(*run))));
        }

        let mode = admission::mode(&definition, request.source);
        if mode == Mode::Replace {
            self.withdraw(setting, Some(&lane));
            self.runs.halt(Some(&lane), Reason::Cancelled, now);
        }
        let course = course(&definition, setting.past.run_for(request.occasion).unwrap_or(setting.past.typical));
        let ready_at = now.checked_add(definition.concurrency.debounce).unwrap_or(now);
        let is_follow_up = request.source == Source::FollowUp;
        let run =
            Run { lane, mode, thread, most_open, admitted_at: now, ready_at, day, fires: 1, is_follow_up, course };
        if admission.verdict == Verdict::Started {
            self.runs.start(id, run, now)
        } else {
            self.runs.enqueue(id, run)
        }
        self.alarms.extend((ready_at > now).then_some(ready_at));
        self.admitted += 1;
        self.count(setting, (now, day), now, |used| used.runs += 1);
        for chain in [None].into_iter().chain(request.chain.clone().map(Some)) {
            self.recent.entry(chain).or_default().push_back(now);
        }
        Ok((admission, Some(id)))
    }

    /// The run's definition, its lane, and the thread that it shares with others.
    fn plan(&mut self, request: &Request<'_>) -> Result<(Arc<Definition>, Lane, Option<String>), Admission> {
        let whole = &self.of.definition;
        let trigger = request.trigger.map(|index| &whole.triggers[index]);
        if let Some(refusal) = admission::by_status(&self.of.state).or_else(|| self.accounts.refusal(whole, trigger)) {
            return Err(refusal);
        }
        let payload = &*self.accounts.beside(request.payload);
        let is_follow_up = request.source == Source::FollowUp;
        let cause = Cause { trigger, payload, inputs: request.inputs, with: &Overrides::default(), is_follow_up };
        let (inputs, variation) = whole.choose(&cause)?;
        if self.variants.len() > MOST_VARIANTS {
            self.variants.clear();
        }
        let variant = self
            .variants
            .entry(variation)
            .or_insert_with_key(|variation| whole.clone().varied(variation).map(Arc::new));
        let definition = variant.clone()?;

        let thread = request.subject.and_then(Subject::key).filter(|_| !definition.carry);
        let mut lane = definition.concurrency.keys(request.payload, &inputs);
        lane.extend(thread.clone().filter(|_| lane.is_empty()).map(|thread| (thread, 1)));
        let thread = thread.or(definition.carry.then(|| delivery::CARRIED.to_owned()));
        Ok((definition, lane, thread))
    }

    fn settle(&mut self, setting: &Setting, now: Timestamp) {
        self.of.check_totals(self.total.runs, self.runs.count(), now);
        if self.of.discards_its_queue() {
            self.withdraw(setting, None);
        }
        if self.of.state.out_of_time {
            self.runs.halt(None, Reason::Timeout, now);
        }
        if matches!(self.of.state.status, LoopStatus::Active | LoopStatus::Draining) {
            self.runs.start_queued(setting.capacity, now);
        }
        let unfinished = self.runs.count();
        if !self.of.state.status.is_live() && unfinished.running + unfinished.queued == 0 {
            self.of.conclude(None, None, now);
        }
        self.of.drafts.clear();
    }

    /// A run that never began uses up no limit.
    fn withdraw(&mut self, setting: &Setting, only: Option<&Lane>) {
        for Run { admitted_at, day, .. } in self.runs.withdraw(only) {
            self.count(setting, (admitted_at, day), admitted_at, |used| used.runs -= 1);
        }
    }

    /// Changes every tally that a run counts toward `at` some time.
    fn count(
        &mut self,
        setting: &Setting,
        (admitted_at, day): (Timestamp, Date),
        at: Timestamp,
        change: impl Fn(&mut Used),
    ) {
        change(&mut self.total);
        change(self.days.entry(self.zone.to_datetime(at).date()).or_default());
        change(self.project_days.entry(utc_day(at)).or_default());
        if admitted_at >= setting.from {
            change(self.reported.entry(day).or_default());
        }
    }

    fn recent(&mut self, chain: &Option<String>, now: Timestamp) -> u64 {
        let Some(times) = self.recent.get_mut(chain) else { return 0 };
        while times.pop_front_if(|time| now.duration_since(*time) >= admission::ROLLING_DAY).is_some() {}
        times.len() as u64
    }
}

impl<'a> Request<'a> {
    fn new(occasion: Occasion, source: Source, trigger: Option<usize>, payload: &'a Value) -> Self {
        static NONE: Inputs = Inputs::new();
        Self { occasion, source, trigger, payload, inputs: &NONE, subject: None, chain: None }
    }
}

/// What the run would have come to within this definition's limits.
fn course(definition: &Definition, past: PastRun) -> PastRun {
    let cap = definition.limits.caps[0];
    let most_time = definition.limits.run.time;
    let spent = Amount {
        tokens: past.spent.tokens.min(cap.tokens.unwrap_or(u64::MAX)),
        usd: past.spent.usd.min(cap.usd.unwrap_or(Usd(u64::MAX))),
    };
    let offered_until = past.offered_until.filter(|_| definition.deliver.most_open().is_some());
    PastRun { length: past.length.min(most_time), spent, offered_until, ..past }
}

fn utc_day(time: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(time).date()
}
