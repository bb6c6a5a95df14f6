//! How each kind of agent is started, and how what it prints becomes events.

pub(crate) mod acp;
pub(crate) mod claude;
mod codex;
pub(crate) mod servers;
mod tool_calls;

use std::collections::BTreeSet;

use rondo_core::{
    definition::{Builtin, Protocol, Worker, is_word},
    event::Event,
    mask::Mask,
    prompt::SKILLS,
    text::{self, Tail},
};
use rondo_sandbox::{Printed, Spec, Stream, WholeLines};
use serde_json::Value;

use self::{
    servers::{Server, Servers},
    tool_calls::ToolCalls,
};
use crate::{Installed, install::AGENT};

const LONGEST_JSON_LINE: usize = 1 << 20;
const LONGEST_SUMMARY: usize = 8 * 1024;

/// Links each skill into the folders where agents look for them. The host must not write in the agent's home folder.
const PLACE_SKILLS: &str = r#"for folder in ~/.claude/skills ~/.agents/skills; do
    for skill in "$RONDO_SKILLS"/*; do mkdir -p $folder && rm -rf "$folder/${skill##*/}" && ln -s "$skill" $folder/; done
done
exec "$@""#;

/// How to start an agent.
pub struct Launch<'a> {
    pub worker: &'a Worker,
    pub installed: Option<&'a Installed>,
    /// An agent that Rondo drives goes on with it.
    pub conversation: Option<&'a str>,
}

/// How an agent tells what it does.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Dialect {
    Text,
    Claude,
    Codex,
    Acp,
}

impl Launch<'_> {
    /// Fills in the program of a sandbox.
    pub fn fill(&self, mut spec: Spec, servers: &Servers) -> Spec {
        if let Some(installed) = self.installed {
            spec.path.insert(0, format!("{AGENT}/bin"));
            spec = spec.read_only(&installed.folder, AGENT).env("RONDO_AGENT", format!("{AGENT}/source"));
        }
        if has_skills(&spec) {
            spec = spec.env("RONDO_SKILLS", SKILLS).arg("bash").arg("-c").arg(PLACE_SKILLS).arg("bash");
        }
        let worker = self.worker;
        let main = format!("{AGENT}/main");
        let choices = [
            ("RONDO_MODEL", worker.model().map(str::to_owned)),
            ("RONDO_EFFORT", worker.effort.map(|effort| effort.to_string())),
        ];
        spec.env.extend(choices.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
        let spec = spec.env(servers::VARIABLE, servers::config(servers));
        match (Dialect::of(worker), &worker.command) {
            (Dialect::Claude, _) => claude::launch(spec, self, servers),
            (Dialect::Codex, _) => codex::launch(spec, self, servers),
            (Dialect::Acp, command) => acp::launch(spec, command.as_ref().unwrap_or(&main), self.conversation),
            (Dialect::Text, Some(command)) => spec.arg("bash").arg("-c").arg(command),
            (Dialect::Text, None) => spec.arg(main),
        }
    }
}

fn has_skills(spec: &Spec) -> bool {
    spec.mounts.iter().any(|mount| mount.target.starts_with(SKILLS))
}

impl Dialect {
    fn of(worker: &Worker) -> Self {
        match (worker.driven(), worker.protocol) {
            (Some(Builtin::Claude), _) => Self::Claude,
            (Some(Builtin::Codex), _) => Self::Codex,
            (None, Some(Protocol::Acp)) => Self::Acp,
            (None, None) => Self::Text,
        }
    }
}

/// What one pass of an agent came to.
#[derive(Debug, Default, PartialEq)]
pub struct Turn {
    pub summary: String,
    pub conversation: Option<String>,
    /// Why it failed, in the agent's words where it gave any.
    pub failure: Option<String>,
    /// The last line that it printed or said.
    pub last_words: String,
    /// The tools that it was not allowed to use.
    pub denied_tools: Vec<String>,
    /// The last thing that it said to a person through a tool of its own, though nobody was there to read it.
    pub message_to_user: Option<String>,
    /// The agent's own word for what stopped it before it had finished, such as a repository's hook.
    pub stopped_by: Option<String>,
    /// The first paths that it has edited with a tool of its own, and not through a shell.
    pub edited_files: BTreeSet<String>,
}

/// Reads one pass of an agent, in bounded memory.
pub struct Reader {
    dialect: Dialect,
    mask: Mask,
    json: WholeLines,
    printed: Printed,
    stdout: Tail,
    stderr: Tail,
    state: State,
}

/// What a driven agent's stream has said so far.
#[derive(Default)]
struct State {
    turn: Turn,
    has_ended: bool,
    events: Vec<Event>,
    calls: ToolCalls,
    /// What Codex has given as its answer, as long as nothing has come after it.
    answer: Option<String>,
}

impl Reader {
    pub fn new(worker: &Worker, mask: &Mask) -> Self {
        Self {
            dialect: Dialect::of(worker),
            mask: mask.clone(),
            json: WholeLines::new(LONGEST_JSON_LINE),
            printed: Printed::new(mask),
            stdout: Tail::new(LONGEST_SUMMARY),
            stderr: Tail::new(500),
            state: State::default(),
        }
    }

    pub fn push(&mut self, stream: Stream, bytes: &[u8]) -> impl Iterator<Item = Event> {
        if self.dialect != Dialect::Text && stream == Stream::Stdout {
            let lines = self.json.push(bytes);
            self.read_json(&lines);
        } else if let Some(lines) = self.printed.push(stream, bytes) {
            self.read_text(stream, lines);
        }
        self.state.events.drain(..)
    }

    pub fn conversation(&self) -> Option<&str> {
        self.state.turn.conversation.as_deref()
    }

    /// Whether the agent has given its result. Its process may still be waiting for something that it started.
    pub fn has_ended(&self) -> bool {
        self.state.has_ended
    }

    pub fn finish(mut self, exit_code: i32) -> (Vec<Event>, Turn) {
        let rest = self.json.finish();
        self.read_json(&rest);
        for (stream, line) in self.printed.finish().collect::<Vec<_>>() {
            self.read_text(stream, line);
        }
        self.state.flush_calls();
        let State { mut turn, has_ended, events, .. } = self.state;
        if self.dialect == Dialect::Text {
            turn.summary = self.stdout.into_text();
        }
        if turn.failure.is_none() && (exit_code != 0 || (self.dialect != Dialect::Text && !has_ended)) {
            let complaint = text::one_line(&self.stderr.into_text(), 500);
            let cause =
                if exit_code == 0 { "ended with no result".to_owned() } else { format!("exited with {exit_code}") };
            turn.failure =
                Some(format!("the agent {cause}{}{complaint}", if complaint.is_empty() { "" } else { ": " }));
        }
        (events, turn)
    }

    fn read_text(&mut self, stream: Stream, lines: String) {
        match stream {
            Stream::Stdout => self.stdout.push(&lines),
            Stream::Stderr => self.stderr.push(&lines),
        }
        self.state.heard(&lines);
        self.state.events.push(Event::Output(lines));
    }

    fn read_json(&mut self, lines: &str) {
        let mut others = String::new();
        for line in lines.lines().filter(|line| !line.is_empty()) {
            let mut event = line.starts_with('{').then(|| serde_json::from_str::<Value>(line).ok()).flatten();
            event.iter_mut().for_each(|event| self.mask.json(event));
            match (self.dialect, event) {
                (Dialect::Claude, Some(event)) => claude::read(&event, &mut self.state),
                (Dialect::Codex, Some(event)) => codex::read(&event, &mut self.state),
                (Dialect::Acp, Some(event)) => acp::read(event, &mut self.state),
                (Dialect::Text, _) | (_, None) => {
                    others += &format!("{}\n", text::head(&self.mask.text(&text::plain(line)), 200))
                }
            }
        }
        if !others.is_empty() {
            self.state.events.push(Event::Output(others));
        }
    }
}

impl State {
    /// The id goes back to the agent as an argument, so it must not be readable as an option.
    fn begin(&mut self, conversation: &Value) {
        self.turn.conversation = conversation.as_str().filter(|id| is_word(id, "-_.:/")).map(str::to_owned);
    }

    fn say(&mut self, words: &str) {
        self.turn.summary = text::plain(&text::head(words.trim(), LONGEST_SUMMARY));
        self.heard(words);
        self.flush_calls();
        self.events.push(Event::message(words));
    }

    fn call_tool(&mut self, id: &str, tool: &str, input: &str) {
        self.events.extend(self.calls.begin(id, Event::tool_call(tool, input)));
    }

    fn end_tool(&mut self, id: &str, output: &str, failed: bool) {
        self.events.extend(self.calls.end(id, Event::tool_result(output, failed)));
    }

    fn flush_calls(&mut self) {
        self.events.extend(self.calls.flush());
    }

    fn heard(&mut self, words: &str) {
        if let Some(line) = words.lines().rfind(|line| !line.trim().is_empty()) {
            self.turn.last_words = text::one_line(line, 300);
        }
    }

    fn end(&mut self, failure: Option<&str>) {
        self.has_ended = true;
        self.turn.failure = failure.map(|words| format!("the agent failed: {}", text::one_line(words, 500)));
    }
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// What a person wants to know of a tool's input.
fn gist(input: &Value) -> String {
    let telling = ["command", "file_path", "filePath", "pattern", "url", "description"];
    telling.iter().find_map(|key| input[key].as_str()).map_or_else(|| input.to_string(), str::to_owned)
}

/// The text of a value that is either a string or a list of content blocks.
fn content_text(content: &Value) -> String {
    match content {
        Value::Array(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n"),
        other => text_of(other).to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(agent: Option<&str>, stdout: &str, exit_code: i32) -> (String, Turn) {
        let mut reader = Reader::new(
            &Worker { agent: agent.map(|agent| agent.parse().unwrap()), ..Worker::default() },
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
        let codex = r#"{"type":"thread.started","thread_id":"s-1"}
{"type":"item.started","item":{"type":"command_execution","command":"/bin/bash -lc ls"}}
{"type":"item.completed","item":{"type":"command_execution","aggregated_output":"a\nb\n","exit_code":0}}
{"type":"item.completed","item":{"type":"agent_message","text":"Done."}}
{"type":"turn.completed"}"#;
        let turn = Turn {
            summary: "Done.".into(),
            conversation: Some("s-1".into()),
            last_words: "Done.".into(),
            ..Turn::default()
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
        assert_eq!(failure("codex", r#"{"type":"turn.failed","error":{"message":"no"}}"#), "the agent failed: no");
        assert_eq!(failure("claude", "not json\n{\"type\":"), "the agent ended with no result");
    }

    #[test]
    fn a_conversation_id_cannot_become_an_option() {
        assert_eq!(read(Some("codex"), r#"{"type":"thread.started","thread_id":"--oss"}"#, 0).1.conversation, None);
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
