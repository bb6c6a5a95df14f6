//! What a run's earlier requests turned out to use, which bounds the input of a later one that repeats them.
//!
//! It is kept in a file, so that it outlasts an attempt, a wait in the queue and a restart. Without it, a long
//! conversation could only be bounded by its bytes where the provider has no counting route.

use std::{
    collections::{HashMap, VecDeque},
    fs,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use serde::{Deserialize, Serialize};

/// An agent and its subagents each have a conversation.
const MOST_CONVERSATIONS: usize = 32;
const MOST_MODELS: usize = 32;
/// A request with more than these is not remembered, which keeps the file small.
const MOST_PIECES: usize = 20_000;

/// One message, tool or setting of a request.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub(super) digest: u128,
    /// The bound that its size gives.
    pub(super) tokens: u64,
}

pub struct Recall {
    file: PathBuf,
    known: Mutex<Known>,
}

#[derive(Default, Serialize, Deserialize)]
struct Known {
    /// The latest first.
    conversations: VecDeque<Conversation>,
    /// The output limit to give a request that sets none, for each model whose provider has refused the usual limit.
    lowered_limits: HashMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
struct Conversation {
    /// How often each piece was in its last request.
    pieces: HashMap<u128, u64>,
    /// What that request and its reply used.
    tokens: u64,
}

impl Recall {
    /// A file that is missing or cut short only makes the bounds looser.
    pub fn open(file: PathBuf) -> Self {
        let stored = fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Self { file, known: Mutex::new(stored.unwrap_or_default()) }
    }

    /// What the nearest earlier request and its reply used, plus the bounds of all pieces that are new.
    pub(super) fn bound(&self, pieces: &[Piece]) -> Option<u64> {
        self.known().conversations.iter().map(|earlier| earlier.tokens + earlier.compare(pieces).0).min()
    }

    pub(super) fn remember(&self, pieces: &[Piece], tokens: u64) {
        if pieces.len() > MOST_PIECES {
            return;
        }
        let mut counts = HashMap::new();
        pieces.iter().for_each(|piece| *counts.entry(piece.digest).or_default() += 1);
        self.change(|Known { conversations, .. }| {
            // A request that repeats all of an earlier one goes on with its conversation, and takes its place.
            conversations.retain(|earlier| earlier.compare(pieces).1 > 0);
            conversations.push_front(Conversation { pieces: counts, tokens });
            conversations.truncate(MOST_CONVERSATIONS);
        });
    }

    pub(super) fn lowered_limit(&self, model: &str) -> Option<u64> {
        self.known().lowered_limits.get(model).copied()
    }

    pub(super) fn lower_limit(&self, model: &str, limit: u64) {
        self.change(|Known { lowered_limits, .. }| {
            lowered_limits.extend((lowered_limits.len() < MOST_MODELS).then(|| (model.to_owned(), limit)));
        });
    }

    fn change(&self, change: impl FnOnce(&mut Known)) {
        let mut known = self.known();
        change(&mut known);
        if let Ok(json) = serde_json::to_vec(&*known) {
            // What is in memory still serves this pass of the agent.
            let _ = fs::write(&self.file, json);
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Conversation {
    /// The bound of the pieces that are new, and how many of its own pieces are gone.
    fn compare(&self, pieces: &[Piece]) -> (u64, u64) {
        let mut unclaimed = self.pieces.clone();
        let mut new_tokens = 0;
        for piece in pieces {
            match unclaimed.get_mut(&piece.digest) {
                Some(left @ 1..) => *left -= 1,
                _ => new_tokens += piece.tokens,
            }
        }
        (new_tokens, unclaimed.values().sum())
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
        let recall = Recall::open(folder.path().join("recall"));
        recall.remember(&pieces(&[1, 2]), 500);
        recall.remember(&pieces(&[7, 8, 9]), 700);

        let recall = Recall::open(folder.path().join("recall"));
        let bounds = [&[1, 2][..], &[1, 2, 2], &[7, 8, 9, 10]].map(|digests| recall.bound(&pieces(digests)));
        assert_eq!(bounds, [Some(500), Some(1500), Some(1700)]);
    }
}
