//! Collects the events and the outcome of one turn, in the same form for every kind of agent.

use std::collections::BTreeSet;

use rondo_core::{
    run::{event::Event, message::checked_choices, wording::with_choices},
    text::{self, is_word},
};
use serde_json::Value;

use super::{input::Input, tool_calls::ToolCalls};

pub(super) const LONGEST_SUMMARY: usize = 8 * 1024;

/// The outcome of running an agent once, on one prompt.
#[derive(Debug, Default, PartialEq)]
pub struct TurnOutcome {
    pub summary: String,
    pub conversation: Option<String>,
    /// The reason why the agent failed, in its own words where it gave any.
    pub failure: Option<String>,
    /// The last line that the agent printed or said.
    pub last_words: String,
    /// The tools that the agent was not allowed to use.
    pub denied_tools: Vec<String>,
    /// What the agent has asked through a question tool of its own, unless a message has come since.
    pub question: Option<Question>,
    /// The last thing that the agent said to a person through another tool of its own.
    pub message_to_user: Option<String>,
    /// The agent's own word for what stopped it before it had finished, such as a repository's hook.
    pub stopped_by: Option<String>,
    /// The first paths that the agent edited with a tool of its own, and not through a shell.
    pub edited_files: BTreeSet<String>,
}

/// An agent's question, with the answers that it offers.
#[derive(Debug, PartialEq)]
pub struct Question {
    pub text: String,
    pub choices: Vec<String>,
}

/// The events and the outcome that an agent's stream has given so far.
#[derive(Default)]
pub(super) struct TurnState {
    pub(super) turn: TurnOutcome,
    pub(super) has_ended: bool,
    pub(super) events: Vec<Event>,
    pub(super) calls: ToolCalls,
    pub(super) input: Input,
}

impl TurnState {
    /// Records the conversation's id. The id goes back to the agent as an argument, so it must not be readable as an
    /// option.
    pub(super) fn set_conversation(&mut self, conversation: &Value) {
        self.turn.conversation = conversation.as_str().filter(|id| is_word(id, "-_.:/")).map(str::to_owned);
    }

    pub(super) fn add_message(&mut self, message: &str) {
        self.turn.summary = text::plain(&text::head(message.trim(), LONGEST_SUMMARY));
        self.update_last_words(message);
        self.flush_calls();
        self.events.push(Event::message(message));
    }

    /// Records questions, each with its choices. Only a lone question can be answered by choosing.
    pub(super) fn ask(&mut self, questions: Vec<(&str, Vec<&str>)>) {
        let mut questions: Vec<_> =
            questions.into_iter().map(|(text, choices)| (text, checked_choices(choices))).collect();
        let (text, choices) = match &mut questions[..] {
            [] => return,
            [(text, choices)] => (text.to_string(), std::mem::take(choices)),
            several => {
                let each: Vec<_> = several.iter().map(|(text, choices)| with_choices(text, choices)).collect();
                (each.join("\n\n"), Vec::new())
            }
        };
        self.turn.question = Some(Question { text: text::plain(&text::head(text.trim(), LONGEST_SUMMARY)), choices });
    }

    /// Records that the agent has taken the message with this id, if it was sent one.
    pub(super) fn take_message(&mut self, id: &str) {
        if let Some(message) = self.input.remove_sent(id) {
            // Whatever the agent had asked, it now has a later word.
            self.turn.question = None;
            self.turn.message_to_user = None;
            self.flush_calls();
            self.events.push(Event::FromPerson(Box::new(message)));
        }
    }

    pub(super) fn call_tool(&mut self, id: &str, tool: &str, input: &str) {
        self.events.extend(self.calls.begin(id, Event::tool_call(tool, input)));
    }

    pub(super) fn end_tool(&mut self, id: &str, output: &str, failed: bool) {
        self.events.extend(self.calls.end(id, Event::tool_result(output, failed)));
    }

    pub(super) fn flush_calls(&mut self) {
        self.events.extend(self.calls.flush());
    }

    pub(super) fn update_last_words(&mut self, message: &str) {
        if let Some(line) = message.lines().rfind(|line| !line.trim().is_empty()) {
            self.turn.last_words = text::one_line(line, 300);
        }
    }

    pub(super) fn end(&mut self, failure: Option<&str>) {
        self.has_ended = true;
        self.input.is_closed = true;
        self.turn.failure = failure.map(|message| format!("the agent failed: {}", text::one_line(message, 500)));
    }
}
