//! Shows whether two sandboxes, and so two workers, ever acted for one run at once.
//!
//! A holder's agent makes up a marker, `holder:MARK:RANDOM`, of which the mark is its fire's. It keeps a process with
//! that marker alive, and sends it to the model double again and again until it is released.

use std::collections::{BTreeSet, HashMap};

use axum::response::Response;
use serde_json::json;

use super::{leaks::command_lines, provider::TOKENS_A_CALL};
use crate::support::model::{Request, message, post};

const PREFIX: &str = "holder:";
/// A reply tells the agent by its output tokens whether to go on.
const TOKENS_TO_HOLD: u64 = 9;
const TOKENS_TO_RELEASE: u64 = 8;

#[derive(Default)]
pub(super) struct Holders {
    /// The marks whose agents are kept at work. Any other is released at its next call.
    pub(super) held: BTreeSet<String>,
    /// The sandboxes that have called for each mark, in the order of their first calls.
    pub(super) sandboxes: HashMap<String, Vec<Sandbox>>,
    pub(super) overlaps: BTreeSet<String>,
}

pub(super) struct Sandbox {
    marker: String,
    /// The calls that it made after a later sandbox had begun.
    late_calls: usize,
}

/// Gives the agent's shell line. The request is padded, so that it is as large as the usage that is reported for it.
pub(super) fn command(model: &str) -> String {
    let messages = json!([{"role": "user", "content": format!("MARKER{:100}", "")}]);
    let call = post("/v1/messages", &json!({"model": model, "max_tokens": TOKENS_TO_HOLD, "messages": messages}));
    let call = call.replace("MARKER", r#"'"$marker"'"#);
    let hold = format!("marker={PREFIX}$RONDO_INPUT_MARK:$RANDOM-$RANDOM-$RANDOM; sh -c 'sleep 900; :' $marker &");
    format!(r#"{hold} until {call} | grep -q '"output_tokens":{TOKENS_TO_RELEASE}'; do sleep 0.2; done"#)
}

impl Holders {
    /// Answers the request if it is a holder's.
    pub(super) fn answer(&mut self, request: &Request) -> Option<Response> {
        let marker = request.body["messages"][0]["content"].as_str()?.trim();
        let (mark, _) = marker.strip_prefix(PREFIX)?.split_once(':')?;
        self.note_call(mark, marker);
        self.note_processes(mark);
        let output = if self.held.contains(mark) { TOKENS_TO_HOLD } else { TOKENS_TO_RELEASE };
        Some(message(TOKENS_A_CALL - output, output))
    }

    /// A worker may freeze just as it sends a request, which then arrives late. An agent waits for each reply, so only
    /// a second late call shows that its worker has gone on.
    fn note_call(&mut self, mark: &str, marker: &str) {
        let sandboxes = self.sandboxes.entry(mark.to_owned()).or_default();
        match sandboxes.iter().position(|sandbox| sandbox.marker == marker) {
            None => sandboxes.push(Sandbox { marker: marker.to_owned(), late_calls: 0 }),
            Some(position) if position + 1 == sandboxes.len() => {}
            Some(position) => {
                sandboxes[position].late_calls += 1;
                if sandboxes[position].late_calls > 1 {
                    self.overlaps.insert(format!("{marker} went on calling after another sandbox had begun"));
                }
            }
        }
    }

    /// The sandbox of a frozen worker can make no call, so only its processes show that it is still there. The other
    /// campaign may be using the same mark, so only markers that have called this double count.
    fn note_processes(&mut self, mark: &str) {
        let sandboxes = &self.sandboxes[mark];
        if sandboxes.len() == 1 {
            return;
        }
        let lines = command_lines();
        let is_alive = |marker: &&str| lines.iter().any(|line| line.split('\0').any(|word| word == *marker));
        let alive: Vec<&str> = sandboxes.iter().map(|sandbox| sandbox.marker.as_str()).filter(is_alive).collect();
        if alive.len() > 1 {
            self.overlaps.insert(format!("{alive:?} were alive at once"));
        }
    }
}
