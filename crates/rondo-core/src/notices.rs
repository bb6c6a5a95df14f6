//! The notices that a loop sends to its owner. The serialised names are public.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ids::{LoopId, NoticeId, RunId},
    string_enum,
};

string_enum! {
    /// What a notice is about.
    pub enum Topic {
        Verified, Unverified, NothingToDo, NeedsInput, Failed, Stopped,
        NeedsApproval, Attention, Paused, OverBudget, KeyRejected, Completed, Overdue,
        PullRequestOpened, PullRequestMerged, PullRequestClosed,
    }
}

/// Something that a loop has told its owner.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Notice {
    pub id: NoticeId,
    pub topic: Topic,
    pub loop_id: LoopId,
    pub loop_name: String,
    pub run_id: Option<RunId>,
    /// A title of one line. Apart from the loop's name, all of its words are Rondo's own.
    pub title: String,
    /// The body, as plain text. It may hold an agent's words.
    pub text: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
}

impl Topic {
    /// Whether a notice on this topic reaches the inbox even if the loop names no destination.
    pub fn needs_a_person(self) -> bool {
        match self {
            Self::NeedsInput
            | Self::NeedsApproval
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

    /// Gives the words that follow the loop's name in a notice's title.
    pub(crate) fn headline(self) -> &'static str {
        match self {
            Self::Verified => "has a verified result",
            Self::Unverified => "has an unverified result",
            Self::NothingToDo => "found nothing to do",
            Self::NeedsInput => "needs an answer",
            Self::NeedsApproval => "has a result that needs approval",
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

string_enum! {
    pub enum MessageState { Pending, Sent, Failed }
}

/// A notice, with the state of the messages that carry it to its destinations.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "NoticeWithMessages")]
pub struct ListedNotice {
    #[serde(flatten)]
    pub notice: Notice,
    pub is_read: bool,
    pub messages: Vec<MessageStatus>,
}

/// The state of the message that carries a notice to one destination.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct MessageStatus {
    pub to: String,
    pub state: MessageState,
    pub tries: u64,
    /// Why the latest try failed.
    pub error: Option<String>,
}
