//! What happens during a run, in one shape for every agent, and how it reads in a transcript.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    run::{Spend, message::Message},
    text,
};

/// One entry of a run's transcript. The constructors keep its text plain and of bounded length.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Rondo begins a piece of work, such as `setup` or a check.
    Step(String),
    /// Whole lines that a program printed.
    Output(String),
    /// The agent's words.
    Message(String),
    /// The agent takes a person's message.
    FromPerson(Box<Message>),
    ToolCall {
        tool: String,
        input: String,
    },
    ToolResult {
        output: String,
        failed: bool,
    },
    /// Something that the owner should know.
    Notice(String),
    Spend(Spend),
}

/// What each further line of a tool's input begins with, which tells it from the lines of the result.
pub const MORE_INPUT: &str = "  | ";
const LONGEST_TEXT: usize = 32 * 1024;
const LONGEST_TOOL_TEXT: usize = 4 * 1024;

impl Event {
    pub fn step(title: &str) -> Self {
        Self::Step(text::one_line(title, 200))
    }

    pub fn message(words: &str) -> Self {
        Self::Message(clip(words, LONGEST_TEXT))
    }

    pub fn tool_call(tool: &str, input: &str) -> Self {
        Self::ToolCall { tool: text::one_line(tool, 100), input: clip(input, LONGEST_TOOL_TEXT) }
    }

    pub fn tool_result(output: &str, failed: bool) -> Self {
        Self::ToolResult { output: clip(output, LONGEST_TOOL_TEXT), failed }
    }

    pub fn notice(words: &str) -> Self {
        Self::Notice(text::one_line(words, 1000))
    }

    /// Gives what the whole run shows of one candidate's event. The events of several are mixed there, so each is one
    /// line that names its candidate. All the rest is in the candidate's own transcript.
    pub fn of_candidate(self, number: u64) -> Option<Self> {
        let line = |words: &str| text::one_line(words, 200);
        match self {
            Self::Step(title) => Some(Self::Step(format!("Candidate {number}: {title}"))),
            Self::Message(words) => Some(Self::Message(format!("Candidate {number}: {}", line(&words)))),
            Self::ToolCall { tool, input } => {
                Some(Self::ToolCall { tool: format!("Candidate {number}, {tool}"), input: line(&input) })
            }
            Self::Notice(words) => Some(Self::Notice(format!("Candidate {number}: {words}"))),
            Self::Spend(_) => Some(self),
            Self::Output(_) | Self::FromPerson(_) | Self::ToolResult { .. } => None,
        }
    }

    /// Gives the event's lines in a transcript.
    pub fn transcript(&self) -> String {
        let indented = |first: &str, text: &str| format!("{first}{}\n", text.replace('\n', "\n    "));
        match self {
            Self::Step(title) => format!("\n== {title}\n"),
            Self::Output(lines) => escape_markers(lines),
            Self::Message(words) => format!("\n{}\n", escape_markers(words)),
            Self::FromPerson(message) => {
                let Message { author, text, created_at, taken_at, .. } = &**message;
                let taken = taken_at.map(|time| format!(", taken {time:.0}")).unwrap_or_default();
                let author = text::one_line(author, 100);
                indented(&format!("\n== Message from {author}, sent {created_at:.0}{taken}\n    "), text)
            }
            Self::ToolCall { tool, input } => {
                format!("\n> {tool}: {}\n", input.replace('\n', &format!("\n{MORE_INPUT}")))
            }
            Self::ToolResult { output, failed: true } => indented("    (failed) ", output),
            Self::ToolResult { output, .. } if output.is_empty() => String::new(),
            Self::ToolResult { output, .. } => indented("    ", output),
            Self::Notice(words) => format!("! {words}\n"),
            Self::Spend(_) => String::new(),
        }
    }
}

/// Indents the lines that would otherwise pass for a step, a tool call or a notice.
fn escape_markers(lines: &str) -> String {
    static MARK: LazyLock<Regex> = LazyLock::new(|| Regex::new("(?m)^(==|>|!) ").expect("the pattern is well formed"));
    MARK.replace_all(lines, " $0").into_owned()
}

fn clip(text: &str, bytes: usize) -> String {
    text::plain(&text::head(text.trim(), bytes))
}
