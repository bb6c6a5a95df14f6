//! How a person's message or decision moves a run.

use super::state::{Progress, Step};
use crate::{
    definition::Definition,
    outcome::{Ending, Outcome, Reason},
    text::counted,
};

/// The failures that are a judgement of the agent's work, which a further attempt can mend.
const JUDGEMENTS: [Reason; 6] = [
    Reason::ChecksFailed,
    Reason::ProtectedPath,
    Reason::SecretInPatch,
    Reason::ReviewRejected,
    Reason::NoImprovement,
    Reason::NoProgress,
];

impl Progress {
    /// Whether a message can still be given to the agent, now that the step `taken` is over. If not, the run ends, and
    /// the message starts a run that continues it.
    pub fn can_take_message_after(&self, taken: Step) -> bool {
        let can_go_on = |ending: &Ending| {
            !matches!(ending.reason.outcome(), Outcome::Failed | Outcome::Stopped)
                || JUDGEMENTS.contains(&ending.reason)
        };
        let has_judged_work = match taken {
            Step::Collect | Step::Check | Step::Measure | Step::Review | Step::Evidence => true,
            Step::Prepare | Step::Attempt | Step::Approve | Step::Deliver | Step::Finish => false,
        };
        has_judged_work && self.ending.as_ref().is_none_or(can_go_on)
    }

    /// Makes the next step an attempt, in which the agent is given the message.
    pub fn go_back_for_message(&mut self) {
        let has_failed = self.ending.take().is_some_and(|ending| JUDGEMENTS.contains(&ending.reason));
        self.accepted = None;
        if self.step != Step::Attempt {
            self.setback.take_if(|_| !has_failed);
            self.begin_attempt();
        }
        self.attempts_before_message = self.attempts - 1;
    }

    /// Withdraws a waiting run's result, so that its workspace is made again and its agent is given a message.
    pub fn send_back(mut self) -> Self {
        let note = "the comments, labels and issues of an earlier result were withdrawn with it".to_owned();
        if self.work.has_requests && !self.notes.contains(&note) {
            self.notes.push(note);
        }
        Self {
            step: Step::Prepare,
            attempts_before_message: self.attempts,
            has_waited: true,
            prepared: None,
            setback: None,
            accepted: None,
            approval: None,
            ..self
        }
    }

    /// Makes a run that has finished or waited go on from its delivery.
    pub fn deliver_from_artifacts(self) -> Self {
        Self { step: Step::Deliver, waits: 0, is_redelivery: true, ending: None, ..self }
    }

    /// Ends a run whose result is not to be delivered, and keeps the record of that result.
    pub fn end_undelivered(self, ending: Ending) -> Self {
        Self { step: Step::Finish, accepted: None, ending: Some(ending), ..self }
    }

    /// Gives the ending that a finished run's patch earns by its checks alone, or says why it may not be offered.
    pub fn ending_of_checked_patch(&self, definition: &Definition) -> Result<Ending, &'static str> {
        let has_passed = |command: &String| self.checks.iter().any(|check| check.passed && check.command == *command);
        let has_come_to_a_result = self.approval.is_some()
            || self.accepted.iter().chain(&self.ending).any(|ending| ending.reason.outcome().is_good());
        match definition.checks.len() as u64 {
            _ if self.work.changes.files_changed == 0 => Err("the run has no patch"),
            _ if !self.work.protected.is_empty() => Err("the run's patch changes protected files"),
            _ if self.work.secret.is_some() => Err("the run's patch holds a secret"),
            0 if has_come_to_a_result => Ok(Reason::NoChecks.because("the loop has no checks")),
            0 => Err("the agent did not finish its patch"),
            count if definition.checks.iter().all(has_passed) => {
                Ok(Reason::ChecksPassed.because(format!("{} passed in a fresh sandbox", counted(count, "check"))))
            }
            _ => Err("the checks have not passed on the run's patch"),
        }
    }
}
