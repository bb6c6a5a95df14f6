//! When a loop has something to tell its owner, and when it stays silent so as not to repeat itself.

use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use super::{notices::PendingNotice, state::Loop, status::LoopStatus};
use crate::{
    events::Subject,
    fire::{Admission, FireReason},
    ids::{NoticeId, RunId},
    models::provider::Provider,
    notices::{Notice, Topic},
    outcome::{Ending, Outcome, Reason},
    run::{backoff::Backoff, progress::Progress, wording},
    text,
    text::counted,
    units::show_duration,
};

/// The time after a notice of a failure during which further failures reach only the inbox.
const COOLDOWN: SignedDuration = SignedDuration::from_mins(5);
/// The longest text of a notice, in bytes. It fits one message of every channel.
const LONGEST_TEXT: usize = 2500;

const QUESTIONS_REMEMBERED: usize = 20;

impl PendingNotice {
    fn new(topic: Topic, run: Option<RunId>, text: String) -> Self {
        Self { topic, run, headline: topic.headline(), text, is_for_inbox_only: false }
    }

    pub fn into_notice(self, id: NoticeId, loop_: &Loop, now: Timestamp) -> Notice {
        let Self { topic, run, headline, text, .. } = self;
        let loop_name = loop_.definition.name.clone();
        let title = text::one_line(&format!("{loop_name} {headline}"), 500);
        let text = text::plain(&text::head(text.trim(), LONGEST_TEXT));
        Notice { id, topic, loop_id: loop_.id, loop_name, run_id: run, title, text, created_at: now }
    }
}

impl Loop {
    /// Adds a notice for the loop's owner, which is sent once the loop has been stored.
    pub fn notify(&mut self, topic: Topic, run: Option<RunId>, text: String) {
        self.pending_notices.push(PendingNotice::new(topic, run, text));
    }

    /// Adds the notice of a finished run. When failures follow each other closely, only the first goes further than the
    /// inbox. A question about the same subject is not asked again until a run has ended well.
    pub fn notify_of_run(
        &mut self,
        run: RunId,
        Ending { reason, detail }: &Ending,
        Progress { summary, choices, .. }: &Progress,
        subject: Option<&Subject>,
        now: Timestamp,
    ) {
        let sent = &mut self.state.notices_sent;
        let text = format!("{detail}\n\n{}", wording::with_choices(summary, choices));
        sent.over_budget = false;
        sent.key_rejected = false;
        sent.cannot_run = false;
        sent.missed_slots = false;
        if reason.outcome().is_good() {
            sent.quiet_since = Some(now);
            sent.overdue = false;
            sent.questions.clear();
        }
        let topic = match reason.outcome() {
            Outcome::Verified => Topic::Verified,
            Outcome::Unverified => Topic::Unverified,
            Outcome::NothingToDo => Topic::NothingToDo,
            Outcome::NeedsInput => {
                let question = digest_of_question(summary, subject);
                if sent.questions.contains(&question) {
                    return;
                }
                sent.questions.drain(..sent.questions.len().saturating_sub(QUESTIONS_REMEMBERED - 1));
                sent.questions.push(question);
                Topic::NeedsInput
            }
            Outcome::Stopped => Topic::Stopped,
            Outcome::Failed if sent.last_failure.is_some_and(|last| now.duration_since(last).abs() < COOLDOWN) => {
                let notice = PendingNotice::new(Topic::Failed, Some(run), text);
                return self.pending_notices.push(PendingNotice { is_for_inbox_only: true, ..notice });
            }
            Outcome::Failed => {
                sent.last_failure = Some(now);
                Topic::Failed
            }
        };
        self.notify(topic, Some(run), text);
    }

    /// Lets the owner be asked the same question again, now that someone has answered.
    pub fn forget_questions(&mut self) {
        self.state.notices_sent.questions.clear();
    }

    /// Adds the notice that a result needs approval, or the reminder of it.
    pub fn notify_of_approval(&mut self, run: RunId, progress: &Progress, is_reminder: bool) {
        let Some(approval) = &progress.approval else { return };
        let until = approval.expires_at.to_zoned_datetime(self.definition.zone()).strftime("%F %R %Z").to_string();
        let opening = if is_reminder { "The run still waits" } else { "The run waits" };
        let text = format!("{opening}, until {until}: {}.\n\n{}", approval.detail, progress.summary);
        self.notify(Topic::NeedsApproval, Some(run), text);
    }

    /// Adds a notice of a refused fire, unless one of its kind has been sent since the last run finished.
    pub(super) fn notify_of_refusal(&mut self, Admission { reason, detail, .. }: &Admission) {
        use FireReason::*;
        if [InvalidRole, InvalidOverride, MissingEquipment, MissingInput, QueueFull, LowDisk, Unreadable]
            .contains(reason)
            && !std::mem::replace(&mut self.state.notices_sent.cannot_run, true)
        {
            self.notify(
                Topic::Attention,
                None,
                format!("A fire was refused: {}", detail.as_deref().unwrap_or_default()),
            );
        }
        if [DayBudget, DayRuns, ProjectBudget, ProjectRuns, PoolRuns].contains(reason)
            && !std::mem::replace(&mut self.state.notices_sent.over_budget, true)
        {
            let text = format!("Its fires are refused until the day ends: {}", detail.as_deref().unwrap_or_default());
            let mut notice = PendingNotice::new(Topic::OverBudget, None, text);
            if [DayRuns, ProjectRuns, PoolRuns].contains(reason) {
                notice.headline = "has had as many runs as it may";
            }
            self.pending_notices.push(notice);
        }
    }

    /// Adds a notice of slots that have gone by with no run, unless one has been sent since the last run finished.
    pub fn notify_of_missed_slots(&mut self, first: Timestamp, count: u64) {
        let is_active = self.state.status == LoopStatus::Active;
        if is_active && !std::mem::replace(&mut self.state.notices_sent.missed_slots, true) {
            let first = first.to_zoned_datetime(self.definition.zone()).strftime("%F %R %Z").to_string();
            let text =
                format!("It missed {}, from {first} on, while no server was scheduling it.", counted(count, "slot"));
            self.notify(Topic::Attention, None, text);
        }
    }

    pub fn notify_of_loss(&mut self, what: &str) {
        self.notify(Topic::Attention, None, format!("It has lost something that it needs: {what}"));
    }

    pub fn notify_of_lost_key(&mut self, provider: Provider) {
        let name = provider.key_variable();
        self.notify(Topic::Attention, None, format!("It has lost its model key; save one as the secret `{name}`."));
    }

    /// Records what the loop lacks now. Its owner is told when it comes to lack something.
    pub fn set_lack(&mut self, lack: Option<String>) {
        if let Some(lack) = lack.as_ref().filter(|_| self.state.lacks.is_none()) {
            // The refusals that follow have the same cause.
            self.state.notices_sent.cannot_run = true;
            self.notify_of_loss(lack);
        }
        if lack.is_none() {
            self.outdate_refusals(|refusal| {
                matches!(refusal.reason, FireReason::MissingEquipment | FireReason::InvalidRole)
            });
        }
        self.state.lacks = lack;
    }

    /// Adds a notice if a run backs off because its key was rejected. Other waits need no person.
    pub fn notify_of_backoff(&mut self, run: RunId, backoff: &Backoff) {
        if backoff.reason == Reason::KeyRejected && !std::mem::replace(&mut self.state.notices_sent.key_rejected, true)
        {
            self.notify(Topic::KeyRejected, Some(run), backoff.ending().detail);
        }
    }

    /// Gives the time at which the loop will have gone too long without a good run, unless the owner knows that already
    /// or the loop is not active.
    pub(super) fn overdue_at(&self) -> Option<Timestamp> {
        let sent = &self.state.notices_sent;
        let allowed = self.definition.limits.overdue?;
        sent.quiet_since
            .unwrap_or(self.created_at)
            .checked_add(allowed)
            .ok()
            .filter(|_| !sent.overdue && self.state.status == LoopStatus::Active)
    }

    pub fn notify_if_overdue(&mut self, now: Timestamp) {
        if let Some((_, allowed)) = self.overdue_at().filter(|due| *due <= now).zip(self.definition.limits.overdue) {
            self.state.notices_sent.overdue = true;
            self.notify(Topic::Overdue, None, format!("It has had no good run for {}.", show_duration(allowed)));
        }
    }
}

/// Gives a digest that is equal for one question about one subject, whatever its letter case and punctuation.
fn digest_of_question(question: &str, subject: Option<&Subject>) -> String {
    let letters: String = question.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect();
    hex::encode(&Sha256::digest(format!("{:?} {letters}", subject.and_then(Subject::key)))[..8])
}
