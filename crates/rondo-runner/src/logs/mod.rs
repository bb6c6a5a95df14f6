//! Records what happens during a run, in its transcript and its notes.

mod journal;
pub(crate) mod live_log;
pub(crate) mod transcript;

pub(crate) use self::{
    journal::{Journal, Rejected},
    transcript::Transcript,
};
