//! Whether an attempt's work is accepted, tried again or given up, by its changes, checks, metric and review.

use std::collections::BTreeMap;

use super::{
    state::{Progress, Setback, Step},
    work::{AgentStatus, Work},
};
use crate::{
    definition::{Definition, StageKind},
    outcome::{Ending, Reason},
    run::{
        Measurement, Review, ReviewVerdict,
        evidence::{CheckResult, Evidence, ONLY_BY_CHANGED_TESTS},
    },
    text::{self, counted},
};

impl Progress {
    pub(super) fn judge_work(&mut self, mut work: Work, definition: &Definition) {
        self.summary = work.summary.take().unwrap_or_else(|| std::mem::take(&mut self.summary));
        self.choices.append(&mut work.choices);
        // The checks so far judged an earlier result.
        self.checks.retain(|_| work.fingerprint == self.work.fingerprint);
        self.review = None;
        self.evidence = Evidence::default();
        self.metric = self.metric.map(|metric| Measurement { after: None, ..metric });
        self.attribute_files(std::mem::take(&mut work.digests));
        self.work = work;
        self.record_summary(definition);
        let is_last = self.is_in_last_stage(definition);
        match self.work.claim {
            _ if self.ending.is_some() => self.step = Step::Finish,
            Some(AgentStatus::NeedsInput) => {
                self.finish(Reason::AgentAsked.because("the agent needs an answer to go on"))
            }
            Some(AgentStatus::Failed) => self.finish(Reason::AgentError.because("the agent reported that it failed")),
            _ if !self.work.protected.is_empty() => {
                let detail = format!("the agent changed protected files: {}", self.work.protected.join(", "));
                self.retry_or_fail(Reason::ProtectedPath.because(detail), String::new(), definition);
            }
            _ if self.work.secret.is_some() => {
                let detail = format!("the changes hold {}", self.work.secret.as_deref().unwrap_or_default());
                self.retry_or_fail(Reason::SecretInPatch.because(detail), String::new(), definition);
            }
            Some(AgentStatus::NothingToDo) if !is_last && !self.has_patch_against_idleness(definition) => {
                let name = &self.current_stage(definition).name;
                let patch = if self.work.changes.files_changed > 0 { ", so the patch so far is only kept" } else { "" };
                self.finish(Reason::NoChange.because(format!("the stage `{name}` found nothing to do{patch}")))
            }
            _ if !self.due_checks(definition).is_empty() => self.step = Step::Check,
            _ if self.work.claim_is_unclear => {
                self.finish(Reason::AgentError.because("result.json is unclear, and no check can decide"))
            }
            _ if !is_last => self.after_checks(definition),
            _ if self.work.is_only_by_hooks && self.work.is_empty() => self.finish(self.no_change("")),
            _ if self.work.is_declared_idle() => self.finish(Reason::NoChange.because("the agent found nothing to do")),
            _ if self.has_nothing_to_push(definition) => self.finish(self.no_change("")),
            _ => self.after_checks(definition),
        }
    }

    /// Whether a patch outweighs the claim that there was nothing to do. The stage's own always does. That of earlier
    /// stages does for the last agent, since only plain commands lie between it and the loop's checks.
    fn has_patch_against_idleness(&self, definition: &Definition) -> bool {
        self.has_changed_the_patch() || (self.stage == definition.stages.last_agent() && !self.work.is_declared_idle())
    }

    /// Whether the result is no more than the files that stages have handed each other, in a loop that is to push.
    fn has_nothing_to_push(&self, definition: &Definition) -> bool {
        let has_stages = definition.stages.len() > 1;
        has_stages && definition.deliver.pushes() && self.work.changes.files_changed == 0 && !self.work.has_requests
    }

    fn attribute_files(&mut self, digests: BTreeMap<String, String>) {
        let attributed = |(name, digest): (String, String)| {
            let unchanged = self.made_in.get(&name).filter(|(before, _)| *before == digest);
            let stage = unchanged.map_or(self.stage, |(_, stage)| *stage);
            (name, (digest, stage))
        };
        self.made_in = digests.into_iter().map(attributed).collect();
    }

    /// Keeps the summary for the later stages. What a plain command has printed would make a poor title for a pull
    /// request, so the run keeps its agent's summary, unless the command is about to end it.
    fn record_summary(&mut self, definition: &Definition) {
        if definition.stages.len() > 1 {
            self.stage_mut(self.stage).summary = self.summary.clone();
        }
        let goes_on = self.ending.is_none() && self.work.claim.is_none_or(|claim| claim == AgentStatus::Done);
        if let Some(agent) = definition.stages.agent_up_to(self.stage).filter(|agent| goes_on && *agent < self.stage) {
            self.summary = self.stage_mut(agent).summary.clone();
        }
    }

    pub(super) fn judge_checks(&mut self, checks: Vec<CheckResult>, definition: &Definition) {
        self.checks = checks;
        let is_last = self.is_in_last_stage(definition);
        let failed = self.checks.iter().find(|check| !check.passed);
        if let Some(CheckResult { command, exit_code, output, on_base, .. }) = failed {
            // A line of `setup` can fail here too, and is never run on the base.
            self.base_is_unknown |= on_base.is_none() && definition.all_checks().any(|check| check == command);
            let detail = format!("`{}` exited with {exit_code}", text::one_line(command, 200));
            let ending = Reason::ChecksFailed.because(detail);
            let is_the_loops = definition.checks.contains(command);
            match self.current_stage(definition).checks.contains(command) {
                false if is_last => self.turn_result_down(ending, output.clone(), definition),
                // The stages that are still to come may mend this, so it only counts against the candidate.
                false if is_the_loops => self.after_checks(definition),
                _ => self.retry_or_fail(ending, output.clone(), definition),
            }
        } else if is_last
            && (self.work.is_empty() || self.work.is_declared_idle() || self.has_nothing_to_push(definition))
        {
            self.finish(self.no_change("the checks pass, and "));
        } else {
            self.after_checks(definition);
        }
    }

    fn no_change(&self, opening: &str) -> Ending {
        let cause = if self.work.has_leftovers {
            "the agent's work is not in the workspace's files, but in the artifacts under left-in-git/"
        } else if !self.work.undone.is_empty() {
            "the agent has undone the whole change"
        } else if self.work.is_only_by_hooks {
            "only the repository's hooks changed files"
        } else {
            "the agent changed nothing"
        };
        Reason::NoChange.because(format!("{opening}{cause}"))
    }

    fn after_checks(&mut self, definition: &Definition) {
        match definition.metric {
            // Before the last stage, the metric, a review and the evidence are only wanted for comparing candidates.
            _ if !self.is_in_last_stage(definition) => match (self.candidate, &definition.metric) {
                (None, _) => self.accept(Evidence::default(), definition),
                (Some(_), Some(_)) if self.has_changed_the_patch() => self.step = Step::Measure,
                (Some(_), _) => self.review_or_accept(definition),
            },
            Some(_) if self.work.changes.files_changed == 0 => {
                self.finish(Reason::NoChange.because("there is no change to measure"))
            }
            Some(_) => self.step = Step::Measure,
            None => self.review_or_accept(definition),
        }
    }

    pub(super) fn judge_metric(&mut self, measured: Result<f64, String>, definition: &Definition) {
        let before = self.metric.map_or(f64::NAN, |metric| metric.before);
        self.metric = Some(Measurement { before, after: measured.clone().ok() });
        let detail = match measured {
            _ if !self.is_in_last_stage(definition) => return self.review_or_accept(definition),
            Ok(after) if definition.metric.as_ref().is_some_and(|metric| metric.improves(before, after)) => {
                return self.review_or_accept(definition);
            }
            Ok(after) => format!("the metric went from {before} to {after}"),
            Err(cause) => cause,
        };
        self.turn_result_down(Reason::NoImprovement.because(detail), String::new(), definition);
    }

    fn review_or_accept(&mut self, definition: &Definition) {
        // The reviewer judges whether the whole task is done, which it cannot be before the last agent.
        if definition.reviewer.is_some() && self.stage >= definition.stages.last_agent() {
            self.step = Step::Review
        } else {
            self.gather_evidence_or_accept(definition)
        }
    }

    /// Acts on the reviewer's verdict. A required reviewer must say `accept`, and giving no verdict rejects the work.
    /// No reviewer can make a run `verified`.
    pub(super) fn judge_review(&mut self, review: Review, definition: &Definition) {
        let is_required =
            definition.reviewer.as_ref().is_some_and(|reviewer| reviewer.required) && self.is_in_last_stage(definition);
        match review.verdict {
            Some(ReviewVerdict::Revise) if is_required => {
                self.turn_result_down(
                    Reason::ReviewRejected.because("the reviewer asked for changes"),
                    review.summary.clone(),
                    definition,
                );
            }
            None if is_required => self.finish(Reason::ReviewRejected.because("the reviewer gave no verdict")),
            Some(ReviewVerdict::Accept | ReviewVerdict::Revise) | None => self.gather_evidence_or_accept(definition),
        }
        self.review = Some(review);
    }

    fn gather_evidence_or_accept(&mut self, definition: &Definition) {
        let has_passed_checks = !self.due_checks(definition).is_empty() && self.checks.iter().all(|check| check.passed);
        if definition.evidence && self.work.changes.touches_tests && has_passed_checks {
            self.step = Step::Evidence;
        } else {
            self.accept(Evidence::default(), definition);
        }
    }

    pub(super) fn accept(&mut self, evidence: Evidence, definition: &Definition) {
        self.evidence = evidence;
        let caveat =
            if evidence.relies_on_changed_tests() { format!("{ONLY_BY_CHANGED_TESTS}; ") } else { String::new() };
        let is_last = self.is_in_last_stage(definition);
        let checks = if is_last { &definition.checks } else { &self.current_stage(definition).checks };
        let ending =
            match checks.len() as u64 {
                _ if self.checks.iter().any(|check| !check.passed) && self.candidate.is_some() => Reason::NoChecks
                    .because("its work does not pass the loop's checks yet, which later stages may mend"),
                0 if !is_last => Reason::NoChecks.because("the stage has no checks"),
                0 if self.work.is_empty() && !self.work.has_leftovers => {
                    Reason::NoChecks.because("the loop has no checks, and the agent changed and made nothing")
                }
                0 => Reason::NoChecks.because("the loop has no checks"),
                checks => Reason::ChecksPassed
                    .because(format!("{caveat}{} passed in a fresh sandbox", counted(checks, "check"))),
            };
        self.pass_stage(ending, definition);
    }

    /// Gives a result that the loop's checks, metric or reviewer have not accepted back to the last agent stage.
    fn turn_result_down(&mut self, ending: Ending, output: String, definition: &Definition) {
        if self.current_stage(definition).kind == StageKind::Command {
            self.return_to(definition.stages.last_agent());
        }
        self.retry_or_fail(ending, output, definition);
    }

    /// Begins another attempt, or ends the run if its attempts are used up or keep leaving the same result.
    fn retry_or_fail(&mut self, ending: Ending, output: String, definition: &Definition) {
        let limits = &definition.limits.run;
        let fingerprint = self.work.fingerprint.clone();
        let same = self.setback.as_ref().filter(|last| last.fingerprint == fingerprint && last.ending == ending);
        let repeats = same.map_or(1, |last| last.repeats + 1);
        let is_stuck = repeats >= limits.no_progress && (repeats > 1 || self.work.is_empty());
        if self.attempts_left(definition) == 0 {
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
