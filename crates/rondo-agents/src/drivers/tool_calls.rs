//! Puts each tool's result right after its own call, though agents make calls side by side and get results in any order.

use std::collections::VecDeque;

use rondo_core::{run::event::Event, text};

/// The most calls that may wait. Beyond that, they are shown without waiting for the oldest one's result.
const MAX_WAITING: usize = 32;
const MAX_OVERTAKEN: usize = 256;

struct Call {
    id: String,
    call: Event,
    result: Option<Event>,
}

/// The calls whose results have not been shown yet.
#[derive(Default)]
pub(super) struct ToolCalls {
    /// The waiting calls, in the order in which they were made. Only the first has been shown.
    waiting: VecDeque<Call>,
    /// The calls that were shown with no result, because something else had to be. Each is shown again with its result.
    overtaken: VecDeque<Call>,
}

impl ToolCalls {
    /// Records a call, and gives the events that can be shown at once.
    pub(super) fn begin(&mut self, id: &str, call: Event) -> Vec<Event> {
        let mut shown = if self.waiting.len() < MAX_WAITING { Vec::new() } else { self.flush() };
        shown.extend(self.waiting.is_empty().then(|| call.clone()));
        self.waiting.push_back(Call { id: text::head(id, 200), call, result: None });
        shown
    }

    /// Records a call's result, and gives the events that can be shown at once.
    pub(super) fn end(&mut self, id: &str, result: Event) -> Vec<Event> {
        let mut shown = Vec::new();
        let overtaken = self.overtaken.iter().position(|call| call.id == id);
        if let Some(Call { call, .. }) = overtaken.and_then(|index| self.overtaken.remove(index)) {
            shown = self.begin(id, call);
        }
        match self.waiting.iter_mut().find(|call| call.id == id && call.result.is_none()) {
            Some(call) => call.result = Some(result),
            None => return [self.flush(), vec![Event::tool_call("tool", ""), result]].concat(),
        }
        while let Some(done) = self.waiting.pop_front_if(|call| call.result.is_some()) {
            shown.extend(done.result.into_iter().chain(self.waiting.front().map(|next| next.call.clone())));
        }
        shown
    }

    pub(super) fn is_waiting_for(&self, id: &str) -> bool {
        self.waiting.iter().any(|call| call.id == id)
    }

    /// Gives the events of all waiting calls, to make way for an event that cannot wait.
    pub(super) fn flush(&mut self) -> Vec<Event> {
        let mut shown = Vec::new();
        for (index, call) in self.waiting.drain(..).enumerate() {
            shown.extend((index > 0).then(|| call.call.clone()));
            match call.result {
                Some(result) => shown.push(result),
                None => self.overtaken.push_back(call),
            }
        }
        self.overtaken.drain(..self.overtaken.len().saturating_sub(MAX_OVERTAKEN));
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives the order in which a stream is shown. A capital letter is a call, a small one its result, and a dot
    /// something that cannot wait.
    fn shown(stream: &str) -> String {
        let mut calls = ToolCalls::default();
        let events = stream.chars().flat_map(|letter| {
            let id = letter.to_lowercase().to_string();
            let text = letter.to_string();
            match letter {
                '.' => calls.flush(),
                'A'..='Z' => calls.begin(&id, Event::tool_call(&text, "")),
                _ => calls.end(&id, Event::tool_result(&text, false)),
            }
        });
        events
            .flat_map(|event| event.transcript().chars().filter(char::is_ascii_alphabetic).collect::<Vec<_>>())
            .collect()
    }

    #[test]
    fn each_result_follows_its_own_call() {
        assert_eq!(["ABCbca", "ABCabc", "AaBb"].map(shown), ["AaBbCc", "AaBbCc", "AaBb"]);
        assert_eq!(shown("ABb.Cac"), "ABbCcAa");
    }
}
