//! A run: its record, its steps, its prompt, and what it leaves.

pub mod activities;
pub mod advice;
pub mod approval;
mod artifact;
pub mod backoff;
mod base;
mod environment;
pub mod event;
pub mod evidence;
pub mod listing;
pub mod message;
mod parts;
pub mod progress;
pub mod prompt;
pub mod provisions;
pub mod ranking;
mod record;
pub mod rejection;
mod results;
mod spend;
mod status;
pub mod wording;

pub use self::{
    artifact::{
        Artifact, ArtifactKind, BY_CANDIDATE, BY_STAGE, CARRIED, LEFT_IN_GIT, LFS_OBJECTS, OWN_NAMES, PATCH,
        PULL_REQUEST, RECORD, REVIEW, SUMMARY, TRANSCRIPT,
    },
    base::{Base, BaseSource, Branch},
    environment::{Enforcement, RefusedHost, ResourceKind, UsedResource},
    parts::{Candidate, CandidateResult, PartStatus, Payer, StageResult},
    record::Run,
    results::{ChangedFile, Changes, Measurement, Review, ReviewVerdict},
    spend::{Cost, Spend},
    status::RunStatus,
};
