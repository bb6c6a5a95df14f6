//! How a run moves from one stage to another.

use super::state::{Progress, StageProgress, Step};
use crate::{
    definition::{Definition, Stage, StageAgent, StageKind},
    outcome::{Ending, Outcome},
};

impl Progress {
    pub fn current_stage<'a>(&self, definition: &'a Definition) -> &'a Stage {
        &definition.stages[self.stage.min(definition.stages.len() - 1)]
    }

    /// Gives the agent or command of a stage. An approval has none, nor has a stage whose candidates still compete.
    pub fn agent_of<'a>(&self, position: usize, definition: &'a Definition) -> Option<&'a StageAgent> {
        let own = self.candidate.filter(|_| position == self.stage);
        let chosen = own.or(self.stages.get(position).and_then(|stage| stage.chosen));
        definition.stages.get(position)?.agents.iter().find(|agent| agent.candidate == chosen)
    }

    /// Gives the agent that has worked last or works now, which is the one that a message would go to.
    pub fn latest_agent<'a>(&self, definition: &'a Definition) -> Option<&'a StageAgent> {
        self.agent_of(definition.stages.agent_up_to(self.stage)?, definition)
    }

    /// Whether no stage that does any work comes after this one, so that the loop's own judgement applies.
    pub fn is_in_last_stage(&self, definition: &Definition) -> bool {
        self.stage >= definition.stages.last_working()
    }

    /// Whether the run is at a stage that is an approval, after which more work is to come.
    pub fn is_at_approval_stage(&self, definition: &Definition) -> bool {
        self.current_stage(definition).kind == StageKind::Approval
    }

    /// Lists the checks that are run on the current work: the stage's, and on the result the loop's too. The
    /// patches of an earlier stage's candidates are also compared by the loop's checks, but need not pass them yet.
    pub fn due_checks(&self, definition: &Definition) -> Vec<String> {
        let own = &self.current_stage(definition).checks;
        let is_compared = self.candidate.is_some() && self.has_changed_the_patch();
        let of_loop = if self.is_in_last_stage(definition) || is_compared { &definition.checks[..] } else { &[] };
        own.iter().chain(of_loop.iter().filter(|check| !own.contains(check))).cloned().collect()
    }

    /// Counts the attempts that a stage has begun in this run.
    pub fn attempts_in(&self, position: usize) -> u64 {
        if position != self.stage {
            return self.stages.get(position).map_or(0, |stage| stage.attempts);
        }
        let others = self.stages.iter().enumerate().filter(|(other, _)| *other != position);
        self.attempts.saturating_sub(others.map(|(_, stage)| stage.attempts).sum())
    }

    /// Counts the attempts of the agent stages, without the plain commands.
    pub fn attempts_of_agents(&self, definition: &Definition) -> u64 {
        let agents = definition.stages.iter().enumerate().filter(|(_, stage)| stage.kind == StageKind::Agent);
        agents.map(|(position, _)| self.attempts_in(position)).sum()
    }

    /// Whether the candidate with this progress has won its stage of this run.
    pub fn is_won_by(&self, candidate: &Self) -> bool {
        let stage = self.stages.get(candidate.stage).filter(|stage| !stage.was_cut_short);
        stage.is_some_and(|stage| stage.chosen == candidate.candidate) && candidate.has_passed()
    }

    /// Whether the run or the candidate has ended with a result that was accepted.
    pub fn has_passed(&self) -> bool {
        let outcome = self.ending.as_ref().map(|ending| ending.reason.outcome());
        matches!(outcome, Some(Outcome::Verified | Outcome::Unverified))
    }

    /// Whether the current stage has changed the files that the patch holds.
    pub fn has_changed_the_patch(&self) -> bool {
        self.work.has_changed_since(&self.fingerprint_before)
    }

    /// Whether the current stage has added anything to the work that it was handed.
    pub fn has_made_something(&self) -> bool {
        self.work.has_grown_since(&self.fingerprint_before)
    }

    /// Gives the progress with which one of the current stage's candidates begins.
    pub fn for_candidate(&self, number: u64) -> Self {
        let earlier = |stage: &StageProgress| StageProgress { attempts: 0, ..stage.clone() };
        Self {
            step: Step::Prepare,
            stage: self.stage,
            stages: self.stages.iter().map(earlier).collect(),
            is_stage_addressed: self.is_stage_addressed,
            fingerprint_before: self.fingerprint_before.clone(),
            made_in: self.made_in.clone(),
            candidate: Some(number),
            prepared: self.prepared.clone(),
            edited_files: self.edited_files.clone(),
            metric: self.metric,
            ..Self::default()
        }
    }

    /// Makes a candidate's work the run's own, and goes on as that candidate has ended.
    pub(super) fn take_work_of(&mut self, candidate: Self, halt: Option<Ending>, definition: &Definition) {
        let stage = self.stage_mut(self.stage);
        stage.chosen = candidate.candidate;
        stage.was_cut_short = halt.is_some();
        stage.summary = candidate.summary.clone();
        *self = Self {
            attempts: self.attempts + candidate.attempts,
            made_in: candidate.made_in,
            summary: candidate.summary,
            choices: candidate.choices,
            work: candidate.work,
            edited_files: candidate.edited_files,
            checks: candidate.checks,
            evidence: candidate.evidence,
            metric: candidate.metric,
            review: candidate.review,
            setback: candidate.setback,
            obstacle: candidate.obstacle,
            ..std::mem::take(self)
        };
        let is_halted = halt.is_some();
        let ending = halt.or(candidate.ending);
        // The candidate has been stepped back, because its last work was lost with a worker.
        let Some(ending) = ending.clone().filter(|_| candidate.step == Step::Finish) else {
            self.step = if ending.is_some() { Step::Collect } else { Step::Attempt };
            self.ending = ending;
            return;
        };
        match ending.reason.outcome() {
            Outcome::Verified | Outcome::Unverified => self.pass_stage(ending, definition),
            Outcome::Failed if !is_halted => {
                let number = candidate.candidate.unwrap_or_default();
                self.finish(
                    ending.reason.because(format!("no candidate passed; candidate {number}: {}", ending.detail)),
                )
            }
            Outcome::NothingToDo | Outcome::NeedsInput | Outcome::Failed | Outcome::Stopped => self.finish(ending),
        }
    }

    /// Takes the first step of the current stage.
    pub(super) fn begin_stage(&mut self, definition: &Definition) {
        match self.agent_of(self.stage, definition) {
            Some(_) => self.begin_attempt(),
            None if self.is_at_approval_stage(definition) => self.step = Step::Approve,
            None => self.step = Step::Compete,
        }
    }

    /// Goes on to the next stage. After the last, and for a candidate, `ending` is how it ends instead.
    pub(super) fn pass_stage(&mut self, ending: Ending, definition: &Definition) {
        let was_hindered = self.obstacle.is_some() && !self.has_made_something();
        if was_hindered || self.candidate.is_some() || self.is_in_last_stage(definition) {
            return self.finish(ending);
        }
        self.move_on(ending, definition);
        self.begin_stage(definition);
    }

    /// Records that the current stage is passed, and makes the next one current.
    pub(super) fn move_on(&mut self, ending: Ending, definition: &Definition) {
        self.stage_mut(self.stage).passed = Some(ending);
        self.leave_for(self.stage + 1);
        self.fingerprint_before = self.work.fingerprint.clone();
        // Across plain commands it still shows whether the last agent keeps leaving the same result.
        if self.current_stage(definition).kind != StageKind::Command {
            self.setback = None;
        }
    }

    /// Makes an earlier stage current again, with the attempts that it had left. Every later stage must be passed anew.
    pub(super) fn return_to(&mut self, position: usize) {
        if position < self.stage {
            self.leave_for(position);
            self.uncounted_attempts = self.attempts.saturating_sub(self.stage_mut(position).counted_attempts);
            self.fingerprint_before.clear();
        }
        for stage in self.stages.iter_mut().skip(position) {
            *stage = StageProgress { passed: None, approved_by: None, is_from_earlier_run: false, ..stage.clone() };
        }
    }

    pub(super) fn stage_mut(&mut self, position: usize) -> &mut StageProgress {
        self.stages.resize_with(self.stages.len().max(position + 1), StageProgress::default);
        &mut self.stages[position]
    }

    fn leave_for(&mut self, position: usize) {
        let attempts = self.attempts_in(self.stage);
        let counted_attempts = self.attempts.saturating_sub(self.uncounted_attempts);
        let left = self.stage_mut(self.stage);
        left.attempts = attempts;
        left.counted_attempts = counted_attempts;
        self.stage = position;
        self.uncounted_attempts = self.attempts;
        self.is_stage_addressed = false;
    }
}
