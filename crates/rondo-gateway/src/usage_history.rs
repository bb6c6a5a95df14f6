//! Remembers what a run's earlier requests turned out to use, which bounds the input of a later one that repeats them.
//!
//! The history is kept in a file, so that it outlasts an attempt, a wait in the queue and a restart. Without it, a long
//! conversation could only be bounded by its bytes where the provider has no counting route.

use std::{
    collections::{HashMap, VecDeque},
    fs,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use serde::{Deserialize, Serialize};

/// The number of conversations that are remembered. An agent and its subagents each have one.
const MAX_CONVERSATIONS: usize = 32;
const MAX_MODELS: usize = 32;
/// The most pieces that a request may have and still be remembered, which keeps the file small.
const MAX_PIECES: usize = 20_000;

/// One message, tool or setting of a request.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub(crate) digest: u128,
    /// The upper bound on the piece's tokens that its size gives.
    pub(crate) tokens: u64,
}

/// The token usage of a run's earlier requests, and the file in which it is kept.
pub struct UsageHistory {
    file: PathBuf,
    history: Mutex<History>,
}

#[derive(Default, Serialize, Deserialize)]
struct History {
    /// The remembered conversations, with the latest first.
    conversations: VecDeque<Conversation>,
    /// The output limit to give a request that sets none, for each model whose provider has refused the usual limit.
    lowered_limits: HashMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
struct Conversation {
    /// The number of times that each piece, by its digest, was in the conversation's last request.
    pieces: HashMap<u128, u64>,
    /// The tokens that the last request and its reply used.
    tokens: u64,
}

/// The difference between a request and an earlier one.
struct Difference {
    /// The upper bound on the tokens of the pieces that only the later request has.
    new_tokens: u64,
    /// The number of pieces that only the earlier request has.
    removed_pieces: u64,
}

impl UsageHistory {
    /// Loads the history. A file that is missing or cut short only makes the bounds looser.
    pub fn open(file: PathBuf) -> Self {
        let stored = fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Self { file, history: Mutex::new(stored.unwrap_or_default()) }
    }

    /// Gives the tokens that the nearest earlier request and its reply used, plus the bounds of all pieces that are
    /// new.
    pub(crate) fn bound(&self, pieces: &[Piece]) -> Option<u64> {
        self.history().conversations.iter().map(|earlier| earlier.tokens + earlier.compare(pieces).new_tokens).min()
    }

    pub(crate) fn remember(&self, pieces: &[Piece], tokens: u64) {
        if pieces.len() > MAX_PIECES {
            return;
        }
        let mut counts = HashMap::new();
        pieces.iter().for_each(|piece| *counts.entry(piece.digest).or_default() += 1);
        self.change(|History { conversations, .. }| {
            // A request that repeats all of an earlier one goes on with its conversation, and takes its place.
            conversations.retain(|earlier| earlier.compare(pieces).removed_pieces > 0);
            conversations.push_front(Conversation { pieces: counts, tokens });
            conversations.truncate(MAX_CONVERSATIONS);
        });
    }

    pub(crate) fn lowered_limit(&self, model: &str) -> Option<u64> {
        self.history().lowered_limits.get(model).copied()
    }

    pub(crate) fn lower_limit(&self, model: &str, limit: u64) {
        self.change(|History { lowered_limits, .. }| {
            lowered_limits.extend((lowered_limits.len() < MAX_MODELS).then(|| (model.to_owned(), limit)));
        });
    }

    fn change(&self, change: impl FnOnce(&mut History)) {
        let mut history = self.history();
        change(&mut history);
        if let Ok(json) = serde_json::to_vec(&*history) {
            // What is in memory still serves this turn of the agent.
            let _ = fs::write(&self.file, json);
        }
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Conversation {
    /// Compares a new request with the conversation's last one.
    fn compare(&self, pieces: &[Piece]) -> Difference {
        let mut unclaimed = self.pieces.clone();
        let mut new_tokens = 0;
        for piece in pieces {
            match unclaimed.get_mut(&piece.digest) {
                Some(left @ 1..) => *left -= 1,
                _ => new_tokens += piece.tokens,
            }
        }
        Difference { new_tokens, removed_pieces: unclaimed.values().sum() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(digests: &[u128]) -> Vec<Piece> {
        digests.iter().map(|digest| Piece { digest: u128::MAX - digest, tokens: 1000 }).collect()
    }

    #[test]
    fn each_conversation_is_bounded_by_its_own_last_request_after_a_restart_too() {
        let folder = tempfile::tempdir().unwrap();
        let history = UsageHistory::open(folder.path().join("history"));
        history.remember(&pieces(&[1, 2]), 500);
        history.remember(&pieces(&[7, 8, 9]), 700);

        let history = UsageHistory::open(folder.path().join("history"));
        let bounds = [&[1, 2][..], &[1, 2, 2], &[7, 8, 9, 10]].map(|digests| history.bound(&pieces(digests)));
        assert_eq!(bounds, [Some(500), Some(1500), Some(1700)]);
    }
}
