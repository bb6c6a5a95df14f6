//! A run as a state machine: given what a step reported, what comes next.
//!
//! ```text
//! prepare → attempt → collect → check → measure → review → evidence → deliver → finish
//!              ↑_________|________|________|_________|
//! ```
//!
//! Invariants: `verified` is reached only from checks that passed on the collected work and a delivery that was
//! confirmed, once an agent has started no ending skips `collect`, and evidence changes no outcome.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    definition::Definition,
    delivery::Delivery,
    evidence::{Evidence, ONLY_BY_CHANGED_TESTS},
    kit::Recipe,
    run::{
        Base, Changes, CheckResult, Ending, Enforcement, Judgement, Measurement, Outcome, Reason, RefusedHost, Review,
        Used,
    },
    text::{self, counted},
    words,
};

words! {
    #[derive(Default)]
    pub enum Step {
        #[default]
        Prepare,
        Attempt,
        Collect,
        Check,
        Measure,
        Review,
        Evidence,
        Deliver,
        Finish,
    }
}

words! {
    /// What an agent says of its own work in `result.json`.
    pub enum Claim {
        #[strum(to_string = "done", serialize = "succeeded")]
        Done,
        #[strum(to_string = "nothing_to_do", serialize = "no_action")]
        NothingToDo,
        NeedsInput,
        Failed,
    }
}

/// Everything that a run must remember between steps. It is stored after each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub step: Step,
    pub attempts: u64,
    pub elapsed: Duration,
    pub prepared: Option<Prepared>,
    pub summary: String,
    pub work: Work,
    /// What kept the last attempt from working freely. It is how the run ends if the agent has made nothing.
    pub obstacle: Option<Ending>,
    /// The paths, in the sandbox, that the agent has edited with a tool of its own.
    pub edited_files: BTreeSet<String>,
    pub checks: Vec<CheckResult>,
    /// Whether a failed check has gone without its result on the base. No later attempt spends time on that again.
    pub base_is_unknown: bool,
    pub evidence: Evidence,
    pub metric: Option<Measurement>,
    pub review: Option<Review>,
    /// With `carry`, the commit that holds the result, once the run has ended well.
    pub kept: Option<Base>,
    pub setback: Option<Setback>,
    pub refused_hosts: Vec<RefusedHost>,
    pub notes: Vec<String>,
    /// How the run is to end once it has been delivered.
    pub accepted: Option<Ending>,
    pub deliveries: Vec<Delivery>,
    /// How often it has waited for a forge.
    pub waits: u64,
    /// Whether it had finished before, and only its delivery is being tried again.
    pub is_redelivery: bool,
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prepared {
    /// The agent, with its exact version.
    pub agent: String,
    pub enforcement: Enforcement,
    #[serde(default)]
    pub outfit: Outfit,
}

/// A run's equipment once it is on this machine, with every version fixed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outfit {
    pub agent: Option<Recipe>,
    pub reviewer: Option<Recipe>,
    /// Each with its name, and its folder on the host.
    pub tools: Vec<(String, PathBuf)>,
    pub skills: Vec<(String, PathBuf)>,
    /// Names the cached result of the environment's `setup`.
    pub setup: Option<String>,
    pub used: Vec<Used>,
}

/// What the agent has left so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    /// Equal for equal results.
    pub fingerprint: String,
    pub changes: Changes,
    pub touches_manifests: bool,
    /// Whether there are changes, and the repository's own hooks seem to have made them all.
    pub is_only_by_hooks: bool,
    /// Whether it has left work in git that is not in the patch.
    pub has_leftovers: bool,
    /// The first of the changed paths that are protected.
    pub protected: Vec<String>,
    /// The label of a secret that the patch holds.
    pub secret: Option<String>,
    /// For the owner. A write that the agent has asked for counts as one.
    pub files_made: u64,
    pub claim: Option<Claim>,
    /// Whether `result.json` is there, but cannot be read or has an unknown status.
    pub claim_is_unclear: bool,
    pub summary: Option<String>,
    pub notes: Vec<String>,
}

/// Why the last attempt was not accepted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setback {
    pub ending: Ending,
    pub output: String,
    fingerprint: String,
    /// How many attempts in a row have ended just so.
    repeats: u64,
}

/// What a step found.
#[derive(Clone, Debug)]
pub enum Report {
    /// With the metric on the base.
    Prepared(Box<Prepared>, Option<f64>),
    Attempted {
        summary: String,
        failure: Option<Ending>,
        obstacle: Option<Ending>,
        edited_files: BTreeSet<String>,
    },
    Collected(Work),
    Checked(Vec<CheckResult>),
    Measured(Result<f64, String>),
    Reviewed(Review),
    Examined(Evidence),
    /// With the ending that the run has earned.
    Delivered(Ending),
    /// The step ended the run, or was not allowed to go on.
    Halted(Ending),
}

impl Progress {
    pub fn advance(&mut self, report: Report, definition: &Definition) {
        let was_delivering = self.step == Step::Deliver;
        match report {
            Report::Prepared(prepared, before) => {
                self.prepared = Some(*prepared);
                self.metric = before.map(|before| Measurement { before, after: None });
                match before.filter(|_| self.is_on_target(definition)) {
                    Some(value) => self.finish(
                        Reason::TargetReached.because(format!("the metric is {value}, which meets its target")),
                    ),
                    None => self.begin_attempt(),
                }
            }
            Report::Attempted { summary, failure, obstacle, edited_files } => {
                self.summary = summary;
                self.ending = failure;
                self.obstacle = obstacle;
                self.edited_files.extend(edited_files);
                self.step = Step::Collect;
            }
            Report::Collected(work) => self.judge_work(work, definition),
            Report::Checked(checks) => self.judge_checks(checks, definition),
            Report::Measured(measured) => self.judge_metric(measured, definition),
            Report::Reviewed(review) => self.judge_review(review, definition),
            Report::Examined(evidence) => self.accept(evidence, definition),
            // The result had earned its outcome before.
            Report::Halted(Ending { reason: Reason::Timeout | Reason::Interrupted, .. })
                if self.step == Step::Evidence =>
            {
                self.accept(Evidence::default(), definition)
            }
            Report::Delivered(ending) => {
                self.accepted = None;
                self.finish(ending);
            }
            Report::Halted(ending) => self.halt(ending),
        }
        // A question is delivered too, as the agent may have asked to post it.
        let is_worth_it =
            |ending: &mut Ending| ending.reason.outcome().is_good() || ending.reason.outcome() == Outcome::NeedsInput;
        if self.step == Step::Finish && !was_delivering && self.attempts > 0 && definition.deliver.writes() {
            self.accepted = self.ending.take_if(is_worth_it);
            self.step = if self.accepted.is_some() { Step::Deliver } else { Step::Finish };
        }
    }

    /// For a run that goes on from work which is older than the end of its last attempt. That attempt is made again,
    /// unless it had failed. Once some of the lost work is delivered, other work must not pass for it.
    pub fn rewind(&mut self) {
        self.accepted = None;
        if !self.deliveries.is_empty() {
            let detail = "its worker was lost with the patch, when some or all of that had been delivered";
            self.ending = Some(Reason::Interrupted.because(detail));
            self.work = Work::default();
            self.step = Step::Finish;
            return;
        }
        self.ending.take_if(|ending| ending.reason.outcome().is_good());
        self.step = if self.ending.is_some() { Step::Collect } else { Step::Attempt };
    }

    fn begin_attempt(&mut self) {
        self.attempts += 1;
        self.step = Step::Attempt;
    }

    fn halt(&mut self, ending: Ending) {
        self.ending = Some(match self.ending.take() {
            // A survivor outweighs whatever came first, because a receipt must not pass over it.
            Some(first) => {
                let reason = if ending.reason == Reason::StopUnconfirmed { ending.reason } else { first.reason };
                reason.because(format!("{}; then {}", first.detail, ending.detail))
            }
            None => ending,
        });
        self.step = if self.step == Step::Attempt { Step::Collect } else { Step::Finish };
    }

    fn finish(&mut self, ending: Ending) {
        let made_nothing = self.work.is_empty() || self.work.is_declared_idle();
        let obstacle = self.obstacle.take_if(|_| made_nothing && ending.reason.outcome().is_good());
        self.ending.get_or_insert(obstacle.unwrap_or(ending));
        self.step = Step::Finish;
    }

    fn judge_work(&mut self, mut work: Work, definition: &Definition) {
        self.summary = work.summary.take().unwrap_or_else(|| std::mem::take(&mut self.summary));
        // The checks so far judged an earlier result.
        self.checks.retain(|_| work.fingerprint == self.work.fingerprint);
        self.review = None;
        self.metric = self.metric.map(|metric| Measurement { after: None, ..metric });
        self.work = work;
        match self.work.claim {
            _ if self.ending.is_some() => self.step = Step::Finish,
            Some(Claim::NeedsInput) => self.finish(Reason::AgentAsked.because("the agent needs an answer to go on")),
            Some(Claim::Failed) => self.finish(Reason::AgentError.because("the agent reported that it failed")),
            _ if !self.work.protected.is_empty() => {
                let detail = format!("the agent changed protected files: {}", self.work.protected.join(", "));
                self.retry_or_fail(Reason::ProtectedPath.because(detail), String::new(), definition);
            }
            _ if self.work.secret.is_some() => {
                let detail = format!("the changes hold {}", self.work.secret.as_deref().unwrap_or_default());
                self.retry_or_fail(Reason::SecretInPatch.because(detail), String::new(), definition);
            }
            _ if !definition.checks.is_empty() => self.step = Step::Check,
            _ if self.work.claim_is_unclear => {
                self.finish(Reason::AgentError.because("result.json is unclear, and no check can decide"))
            }
            _ if self.work.is_only_by_hooks && self.work.is_empty() => self.finish(self.no_change("")),
            _ if self.work.is_declared_idle() => self.finish(Reason::NoChange.because("the agent found nothing to do")),
            _ => self.after_checks(definition),
        }
    }

    fn judge_checks(&mut self, checks: Vec<CheckResult>, definition: &Definition) {
        self.checks = checks;
        let failed = self.checks.iter().find(|check| !check.passed);
        if let Some(CheckResult { command, exit_code, output, on_base, .. }) = failed {
            // A line of `setup` can fail here too, and is never run on the base.
            self.base_is_unknown |= on_base.is_none() && definition.checks.contains(command);
            let detail = format!("`{}` exited with {exit_code}", text::one_line(command, 200));
            self.retry_or_fail(Reason::ChecksFailed.because(detail), output.clone(), definition);
        } else if self.work.is_empty() || self.work.is_declared_idle() {
            self.finish(self.no_change("the checks pass, and "));
        } else {
            self.after_checks(definition);
        }
    }

    fn no_change(&self, opening: &str) -> Ending {
        let cause = if self.work.has_leftovers {
            "the agent's work is not in the workspace's files, but in the artifacts under left-in-git/"
        } else if self.work.is_only_by_hooks {
            "only the repository's hooks changed files"
        } else {
            "the agent changed nothing"
        };
        Reason::NoChange.because(format!("{opening}{cause}"))
    }

    fn after_checks(&mut self, definition: &Definition) {
        match definition.metric {
            Some(_) if self.work.changes.files_changed == 0 => {
                self.finish(Reason::NoChange.because("there is no change to measure"))
            }
            Some(_) => self.step = Step::Measure,
            None => self.review_or_accept(definition),
        }
    }

    fn judge_metric(&mut self, measured: Result<f64, String>, definition: &Definition) {
        let before = self.metric.map_or(f64::NAN, |metric| metric.before);
        self.metric = Some(Measurement { before, after: measured.clone().ok() });
        let detail = match measured {
            Ok(after) if definition.metric.as_ref().is_some_and(|metric| metric.improves(before, after)) => {
                return self.review_or_accept(definition);
            }
            Ok(after) => format!("the metric went from {before} to {after}"),
            Err(cause) => cause,
        };
        self.retry_or_fail(Reason::NoImprovement.because(detail), String::new(), definition);
    }

    pub fn is_on_target(&self, definition: &Definition) -> bool {
        let latest = self.metric.map(|metric| metric.after.unwrap_or(metric.before));
        definition.metric.as_ref().zip(latest).is_some_and(|(metric, value)| metric.is_on_target(value))
    }

    fn review_or_accept(&mut self, definition: &Definition) {
        if definition.reviewer.is_some() { self.step = Step::Review } else { self.examine_or_accept(definition) }
    }

    /// A required reviewer must say `accept`; silence is not consent. No reviewer can make a run `verified`.
    fn judge_review(&mut self, review: Review, definition: &Definition) {
        let is_required = definition.reviewer.as_ref().is_some_and(|reviewer| reviewer.required);
        match review.verdict {
            Some(Judgement::Revise) if is_required => {
                self.retry_or_fail(
                    Reason::ReviewRejected.because("the reviewer asked for changes"),
                    review.summary.clone(),
                    definition,
                );
            }
            None if is_required => self.finish(Reason::ReviewRejected.because("the reviewer gave no verdict")),
            Some(Judgement::Accept | Judgement::Revise) | None => self.examine_or_accept(definition),
        }
        self.review = Some(review);
    }

    fn examine_or_accept(&mut self, definition: &Definition) {
        if definition.evidence && self.work.changes.touches_tests && !definition.checks.is_empty() {
            self.step = Step::Evidence;
        } else {
            self.accept(Evidence::default(), definition);
        }
    }

    fn accept(&mut self, evidence: Evidence, definition: &Definition) {
        self.evidence = evidence;
        let caveat =
            if evidence.relies_on_changed_tests() { format!("{ONLY_BY_CHANGED_TESTS}; ") } else { String::new() };
        self.finish(match definition.checks.len() as u64 {
            0 if self.work.is_empty() && !self.work.has_leftovers => {
                Reason::NoChecks.because("the loop has no checks, and the agent changed and made nothing")
            }
            0 => Reason::NoChecks.because("the loop has no checks"),
            checks => {
                Reason::ChecksPassed.because(format!("{caveat}{} passed in a fresh sandbox", counted(checks, "check")))
            }
        });
    }

    fn retry_or_fail(&mut self, ending: Ending, output: String, definition: &Definition) {
        let limits = &definition.limits.run;
        let fingerprint = self.work.fingerprint.clone();
        let same = self.setback.as_ref().filter(|last| last.fingerprint == fingerprint && last.ending == ending);
        let repeats = same.map_or(1, |last| last.repeats + 1);
        let is_stuck = repeats >= limits.no_progress && (repeats > 1 || self.work.is_empty());
        if self.attempts >= limits.attempts {
            self.finish(ending.clone());
        } else if is_stuck {
            let detail =
                format!("{} in a row left the same result, and {}", counted(repeats, "attempt"), ending.detail);
            self.finish(Reason::NoProgress.because(detail));
        } else {
            self.begin_attempt();
        }
        self.setback = Some(Setback { ending, output, fingerprint, repeats });
    }
}

impl Work {
    fn is_empty(&self) -> bool {
        !self.has_own_changes() && self.files_made == 0
    }

    fn has_own_changes(&self) -> bool {
        self.changes.files_changed > 0 && !self.is_only_by_hooks
    }

    /// A patch outweighs a claim that there was nothing to do.
    fn is_declared_idle(&self) -> bool {
        self.claim == Some(Claim::NothingToDo) && !self.has_own_changes()
    }
}

#[cfg(test)]
mod tests;
