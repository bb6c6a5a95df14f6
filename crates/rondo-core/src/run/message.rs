//! What a person says to a run. Unlike a payload, it carries their authority. The serialised names are public.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    fire::{Admission, FireReason, Verdict},
    ids::{MessageId, RunId},
    problem::Problem,
    text,
    units::{KIB, show_size},
};

const LONGEST_TEXT: u64 = 64 * KIB;
/// These two limits on one run's messages bound the size of its prompt.
const MOST_IN_A_RUN: usize = 100;
const MOST_BYTES_IN_A_RUN: u64 = 512 * KIB;
const MOST_CHOICES: usize = 10;
const LONGEST_CHOICE: usize = 300;
/// For this long, the same words to a run that is at work on them, or that they have continued, count as a second click or a retry.
const REPEATED_WITHIN: SignedDuration = SignedDuration::from_mins(1);

/// Text from a person to a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    pub id: MessageId,
    /// The run that takes the message, or that it was sent to if it was refused.
    pub run_id: RunId,
    /// The user or the key that sent it, or its author's login on a forge.
    pub author: String,
    pub text: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// The time at which the agent took it. One that no agent has taken goes with the next message.
    #[schemars(with = "Option<String>")]
    pub taken_at: Option<Timestamp>,
    /// Why it was refused. No agent is ever given such a message.
    pub refusal: Option<String>,
}

/// Gives the text of a message as it is stored, or says why it cannot be one.
pub fn checked_text(given: &str) -> Result<String, Problem> {
    let text = text::plain(given).trim_start_matches('\u{feff}').trim().to_owned();
    let problem = if text.is_empty() {
        Problem::new("the message is empty", "say what the agent is to do")
    } else if text.len() as u64 > LONGEST_TEXT {
        Problem::new(format!("the message is over {}", show_size(LONGEST_TEXT)), "send only what the agent needs")
    } else {
        return Ok(text);
    };
    Err(problem.at_key("text"))
}

/// Gives the answers that an agent offers to its question as they are stored: few, short and plain.
pub fn checked_choices<'a>(offered: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let lines = offered.into_iter().map(|choice| text::one_line(choice, LONGEST_CHOICE));
    lines.filter(|choice| !choice.is_empty()).take(MOST_CHOICES).collect()
}

/// Refuses a further text if a run has as many messages as it may.
pub fn by_limits(of_run: &[Message], text: &str) -> Option<Admission> {
    let bytes = of_run.iter().map(|message| message.text.len()).sum::<usize>() + text.len();
    let detail = format!("one run takes up to {MOST_IN_A_RUN} messages, of {} in all", show_size(MOST_BYTES_IN_A_RUN));
    (of_run.len() >= MOST_IN_A_RUN || bytes as u64 > MOST_BYTES_IN_A_RUN)
        .then(|| Admission::new(Verdict::Refused, FireReason::TooManyMessages, detail))
}

impl Message {
    /// Whether `later` only repeats this message, which is the latest that was accepted. The same words are a new
    /// message once the agent has had its go at them, as "go on" is after each timeout.
    pub fn is_repeated_by(&self, later: &Self, is_run_at_work: bool) -> bool {
        let is_pending = is_run_at_work && self.taken_at.is_none();
        let is_retry = (is_run_at_work || later.run_id != self.run_id)
            && later.created_at.duration_since(self.created_at) < REPEATED_WITHIN;
        self.author == later.author && self.text == later.text && (is_pending || is_retry)
    }

    /// Gives the words that an agent is told. They name the id, by which the message can be found in a conversation.
    pub fn for_agent(&self) -> String {
        format!("Message from {} (id {}):\n\n{}", self.author, self.id, self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_stored_the_same_however_it_was_saved() {
        assert_eq!(checked_text("\u{feff}\r\n Use \u{1b}[31mcents.\r\nThanks\r\n").unwrap(), "Use cents.\nThanks");
        assert_eq!(checked_text(" \r\n\0").unwrap_err().message, "the message is empty");
        assert_eq!(checked_text(&"é".repeat(40_000)).unwrap_err().message, "the message is over 64 KiB");
    }
}
