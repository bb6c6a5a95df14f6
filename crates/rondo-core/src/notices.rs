//! What a loop's owner is told, and when Rondo holds its tongue. The serialised names are public.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    admission::{Admission, FireReason},
    ids::{LoopId, NoticeId, RunId},
    loops::{Loop, LoopStatus},
    run::{Ending, Outcome, Park, Reason},
    text,
    units::show_duration,
    words,
};

const COOLDOWN: SignedDuration = SignedDuration::from_mins(5);
/// It fits one message of every channel.
const LONGEST_TEXT: usize = 2500;

words! {
    pub enum Topic {
        Verified, Unverified, NothingToDo, NeedsInput, Failed, Stopped,
        Attention, Paused, OverBudget, KeyRejected, Completed, Overdue,
        PullRequestOpened, PullRequestMerged, PullRequestClosed,
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Notice {
    pub id: NoticeId,
    pub topic: Topic,
    pub loop_id: LoopId,
    pub loop_name: String,
    pub run_id: Option<RunId>,
    /// One line, in which only the loop's name is not Rondo's own.
    pub title: String,
    /// Plain text, which may hold an agent's words.
    pub text: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
}

/// A notice that is stored together with the change that caused it.
#[derive(Clone, Debug)]
pub struct Draft {
    pub topic: Topic,
    pub run: Option<RunId>,
    pub text: String,
    pub is_for_inbox_only: bool,
}

/// What has been said, so that it is not said again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Told {
    last_failure: Option<Timestamp>,
    /// Each holds until the next run has finished.
    over_budget: bool,
    key_rejected: bool,
    cannot_run: bool,
    /// Its last good run, or when it was last resumed.
    pub(crate) quiet_since: Option<Timestamp>,
    pub(crate) overdue: bool,
}

impl Topic {
    /// These reach the inbox even if the loop names no listener.
    pub fn needs_a_person(self) -> bool {
        match self {
            Self::NeedsInput
            | Self::Failed
            | Self::Attention
            | Self::Paused
            | Self::OverBudget
            | Self::KeyRejected
            | Self::Overdue => true,
            Self::Verified
            | Self::Unverified
            | Self::NothingToDo
            | Self::Stopped
            | Self::Completed
            | Self::PullRequestOpened
            | Self::PullRequestMerged
            | Self::PullRequestClosed => false,
        }
    }

    fn headline(self) -> &'static str {
        match self {
            Self::Verified => "has a verified result",
            Self::Unverified => "has an unverified result",
            Self::NothingToDo => "found nothing to do",
            Self::NeedsInput => "needs an answer",
            Self::Failed => "had a run fail",
            Self::Stopped => "had a run stopped",
            Self::Attention => "asks for attention",
            Self::Paused => "has paused itself",
            Self::OverBudget => "is out of budget",
            Self::KeyRejected => "waits for a model key that works",
            Self::Completed => "has completed",
            Self::Overdue => "is overdue",
            Self::PullRequestOpened => "has opened a pull request",
            Self::PullRequestMerged => "had a pull request merged",
            Self::PullRequestClosed => "had a pull request closed",
        }
    }
}

impl Draft {
    pub fn into_notice(self, id: NoticeId, of: &Loop, now: Timestamp) -> Notice {
        let Self { topic, run, text, .. } = self;
        let loop_name = of.definition.name.clone();
        let title = text::one_line(&format!("{loop_name} {}", topic.headline()), 500);
        let text = text::plain(&text::head(text.trim(), LONGEST_TEXT));
        Notice { id, topic, loop_id: of.id, loop_name, run_id: run, title, text, created_at: now }
    }
}

impl Loop {
    pub fn tell(&mut self, topic: Topic, run: Option<RunId>, text: String) {
        self.drafts.push(Draft { topic, run, text, is_for_inbox_only: false });
    }

    /// Of failures that follow each other closely, only the first goes further than the inbox.
    pub fn tell_of_run(&mut self, run: RunId, Ending { reason, detail }: &Ending, summary: &str, now: Timestamp) {
        let told = &mut self.state.told;
        let text = format!("{detail}\n\n{summary}");
        told.over_budget = false;
        told.key_rejected = false;
        told.cannot_run = false;
        if reason.outcome().is_good() {
            told.quiet_since = Some(now);
            told.overdue = false;
        }
        let topic = match reason.outcome() {
            Outcome::Verified => Topic::Verified,
            Outcome::Unverified => Topic::Unverified,
            Outcome::NothingToDo => Topic::NothingToDo,
            Outcome::NeedsInput => Topic::NeedsInput,
            Outcome::Stopped => Topic::Stopped,
            Outcome::Failed if told.last_failure.is_some_and(|last| now.duration_since(last).abs() < COOLDOWN) => {
                return self.drafts.push(Draft { topic: Topic::Failed, run: Some(run), text, is_for_inbox_only: true });
            }
            Outcome::Failed => {
                told.last_failure = Some(now);
                Topic::Failed
            }
        };
        self.tell(topic, Some(run), text);
    }

    pub(crate) fn tell_of_refusal(&mut self, Admission { reason, detail, .. }: &Admission) {
        use FireReason::*;
        if [InvalidRole, InvalidOverride, MissingEquipment, MissingInput, QueueFull, LowDisk].contains(reason)
            && !std::mem::replace(&mut self.state.told.cannot_run, true)
        {
            self.tell(Topic::Attention, None, format!("A fire was refused: {}", detail.as_deref().unwrap_or_default()));
        }
        if [DayBudget, DayRuns, ProjectBudget, ProjectRuns, PoolRuns].contains(reason)
            && !std::mem::replace(&mut self.state.told.over_budget, true)
        {
            self.tell(
                Topic::OverBudget,
                None,
                format!("Its fires are refused until the day ends: {}", detail.as_deref().unwrap_or_default()),
            );
        }
    }

    pub fn tell_of_park(&mut self, run: RunId, park: &Park) {
        if park.reason == Reason::KeyRejected && !std::mem::replace(&mut self.state.told.key_rejected, true) {
            self.tell(Topic::KeyRejected, Some(run), park.ending().detail);
        }
    }

    /// When the loop will have gone too long without a good run, unless that has been said or nobody expects one.
    pub(crate) fn overdue_at(&self) -> Option<Timestamp> {
        let told = &self.state.told;
        let allowed = self.definition.limits.overdue?;
        told.quiet_since
            .unwrap_or(self.created_at)
            .checked_add(allowed)
            .ok()
            .filter(|_| !told.overdue && self.state.status == LoopStatus::Active)
    }

    pub fn tell_if_overdue(&mut self, now: Timestamp) {
        if let Some((_, allowed)) = self.overdue_at().filter(|due| *due <= now).zip(self.definition.limits.overdue) {
            self.state.told.overdue = true;
            self.tell(Topic::Overdue, None, format!("It has had no good run for {}.", show_duration(allowed)));
        }
    }
}
