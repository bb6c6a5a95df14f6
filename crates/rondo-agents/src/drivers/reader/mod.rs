//! Reads an agent's output as it arrives, hands each line of JSON to the agent's driver, and gives what that has
//! to say to the agent.

use rondo_core::{
    definition::AgentConfig,
    run::{event::Event, message::Message},
    text::{self, Tail, mask::Mask},
};
use rondo_sandbox::{MaskedOutput, Stream, WholeLines};
use serde_json::Value;

use super::{
    acp, claude, codex,
    format::OutputFormat,
    turn::{LONGEST_SUMMARY, TurnOutcome, TurnState},
};

const LONGEST_JSON_LINE: usize = 1 << 20;

/// Reads the output of one turn of an agent, in bounded memory.
pub struct Reader {
    format: OutputFormat,
    mask: Mask,
    json: WholeLines,
    printed: MaskedOutput,
    stdout: Tail,
    stderr: Tail,
    state: TurnState,
}

impl Reader {
    pub fn new(config: &AgentConfig, mask: &Mask) -> Self {
        Self {
            format: OutputFormat::of(config),
            mask: mask.clone(),
            json: WholeLines::new(LONGEST_JSON_LINE),
            printed: MaskedOutput::new(mask),
            stdout: Tail::new(LONGEST_SUMMARY),
            stderr: Tail::new(500),
            state: TurnState::default(),
        }
    }

    /// Begins the turn of an agent that listens on its stdin while it works, and tells whether it is one. Any other
    /// reads the prompt's file there.
    pub fn begin(&mut self, prompt: &str, conversation: Option<&str>) -> bool {
        match self.format {
            OutputFormat::Claude => claude::begin(prompt, &mut self.state),
            OutputFormat::Codex => codex::begin(prompt, conversation, &mut self.state),
            OutputFormat::Acp | OutputFormat::Text => return false,
        }
        true
    }

    /// Offers the agent a message in mid-turn. Offering one again does no harm. An event says when it has been taken.
    pub fn steer(&mut self, message: Message) {
        match self.format {
            OutputFormat::Claude => claude::steer(message, &mut self.state),
            OutputFormat::Codex => codex::steer(message, &mut self.state),
            OutputFormat::Acp | OutputFormat::Text => {}
        }
    }

    /// Gives what is to be written to the agent's stdin next, or `None` once that is to be closed.
    pub fn take_input(&mut self) -> Option<String> {
        let input = &mut self.state.input;
        (!input.is_closed).then(|| std::mem::take(&mut input.unwritten))
    }

    pub fn push(&mut self, stream: Stream, bytes: &[u8]) -> impl Iterator<Item = Event> {
        if self.format != OutputFormat::Text && stream == Stream::Stdout {
            let lines = self.json.push(bytes);
            self.read_json(&lines);
        } else if let Some(lines) = self.printed.push(stream, bytes) {
            self.read_text(stream, lines);
        }
        self.state.events.drain(..)
    }

    /// Gives what may be shown so far of a line of plain output that has not ended.
    pub fn unfinished_line(&self, stream: Stream) -> String {
        self.printed.unfinished_line(stream)
    }

    pub fn conversation(&self) -> Option<&str> {
        self.state.turn.conversation.as_deref()
    }

    /// Whether the agent has given its result. Its process may still be waiting for something that it started.
    pub fn has_ended(&self) -> bool {
        self.state.has_ended
    }

    pub fn finish(mut self, exit_code: i32) -> (Vec<Event>, TurnOutcome) {
        let rest = self.json.finish();
        self.read_json(&rest);
        for (stream, line) in self.printed.finish().collect::<Vec<_>>() {
            self.read_text(stream, line);
        }
        self.state.flush_calls();
        let TurnState { mut turn, has_ended, events, .. } = self.state;
        if self.format == OutputFormat::Text {
            turn.summary = self.stdout.into_text();
        }
        if turn.failure.is_none() && (exit_code != 0 || (self.format != OutputFormat::Text && !has_ended)) {
            let stderr = text::one_line(&self.stderr.into_text(), 500);
            let cause =
                if exit_code == 0 { "ended with no result".to_owned() } else { format!("exited with {exit_code}") };
            turn.failure = Some(format!("the agent {cause}{}{stderr}", if stderr.is_empty() { "" } else { ": " }));
        }
        (events, turn)
    }

    fn read_text(&mut self, stream: Stream, lines: String) {
        match stream {
            Stream::Stdout => self.stdout.push(&lines),
            Stream::Stderr => self.stderr.push(&lines),
        }
        self.state.update_last_words(&lines);
        self.state.events.push(Event::Output(lines));
    }

    fn read_json(&mut self, lines: &str) {
        let mut others = String::new();
        for line in lines.lines().filter(|line| !line.is_empty()) {
            let mut event = line.starts_with('{').then(|| serde_json::from_str::<Value>(line).ok()).flatten();
            event.iter_mut().for_each(|event| self.mask.json(event));
            match (self.format, event) {
                (OutputFormat::Claude, Some(event)) => claude::read(&event, &mut self.state),
                (OutputFormat::Codex, Some(event)) => codex::read(&event, &mut self.state),
                (OutputFormat::Acp, Some(event)) => acp::read(event, &mut self.state),
                (OutputFormat::Text, _) | (_, None) => {
                    others += &format!("{}\n", text::head(&self.mask.text(&text::plain(line)), 200))
                }
            }
        }
        if !others.is_empty() {
            self.state.events.push(Event::Output(others));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(agent: Option<&str>, stdout: &str, exit_code: i32) -> (String, TurnOutcome) {
        let mut reader = Reader::new(
            &AgentConfig { program: agent.map(|agent| agent.parse().unwrap()), ..AgentConfig::default() },
            &Mask::default(),
        );
        let mut events: Vec<Event> = Vec::new();
        stdout.as_bytes().chunks(7).for_each(|chunk| events.extend(reader.push(Stream::Stdout, chunk)));
        let (last, turn) = reader.finish(exit_code);
        (events.iter().chain(&last).map(Event::transcript).collect(), turn)
    }

    #[test]
    fn both_built_in_agents_read_alike() {
        let claude = r#"{"type":"system","subtype":"new_in_a_later_version"}
{"subtype":"init","type":"system","session_id":"s-1"}
{"type":"assistant","message":{"content":[{"type":"tool_use","name":"Bash","input":{"command":"ls"}}]}}
{"type":"user","message":{"content":[{"type":"tool_result","content":[{"type":"text","text":"a\nb"}]}]}}
{"type":"assistant","message":{"content":[{"type":"text","text":"\u001b[2JDone."}]}}
{"type":"result","subtype":"success","is_error":false,"result":"Done."}"#;
        let codex = r#"{"id":"open-thread","result":{"thread":{"id":"s-1"}}}
{"method":"item/started","params":{"threadId":"s-1","item":{"type":"commandExecution","command":"/bin/bash -lc ls"}}}
{"method":"item/completed","params":{"threadId":"s-1","item":{"type":"commandExecution","aggregatedOutput":"a\nb\n"}}}
{"method":"turn/completed","params":{"threadId":"of-a-subagent","turn":{"status":"failed"}}}
{"method":"item/completed","params":{"threadId":"s-1","item":{"type":"agentMessage","text":"Done."}}}
{"method":"turn/completed","params":{"threadId":"s-1","turn":{"status":"completed"}}}"#;
        let turn = TurnOutcome {
            summary: "Done.".into(),
            conversation: Some("s-1".into()),
            last_words: "Done.".into(),
            ..TurnOutcome::default()
        };
        let expected = ("\n> shell: ls\n    a\n    b\n\nDone.\n".to_owned(), turn);
        assert_eq!(read(Some("claude"), claude, 0), expected);
        assert_eq!(read(Some("codex"), codex, 0), expected);
    }

    #[test]
    fn a_clean_exit_does_not_hide_a_failure() {
        let failure = |agent, stdout| read(Some(agent), stdout, 0).1.failure.unwrap();
        let api_error = r#"{"type":"result","subtype":"success","is_error":true,"result":"API Error: 500"}"#;
        assert_eq!(failure("claude", api_error), "the agent failed: API Error: 500");
        assert_eq!(failure("codex", r#"{"id":"start-turn","error":{"message":"no"}}"#), "the agent failed: no");
        assert_eq!(failure("claude", "not json\n{\"type\":"), "the agent ended with no result");
    }

    #[test]
    fn a_conversation_id_cannot_become_an_option() {
        assert_eq!(
            read(Some("claude"), r#"{"type":"system","subtype":"init","session_id":"--help"}"#, 0).1.conversation,
            None
        );
    }

    #[test]
    fn a_commands_summary_is_the_end_of_its_output() {
        let (_, turn) = read(None, &format!("{}\nThe end", "x".repeat(50_000)), 3);
        assert!(turn.summary.starts_with("…xxx") && turn.summary.ends_with("The end") && turn.summary.len() < 9000);
        assert_eq!(turn.failure.unwrap(), "the agent exited with 3");
    }
}

#[cfg(test)]
mod fuzz;
