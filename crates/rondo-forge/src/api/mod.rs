//! This module puts the REST APIs of GitHub and Gitea behind one interface, [`Repository`]. Gitea's API resembles
//! GitHub's, so the few differences are handled where they arise. Forgejo has Gitea's API.
//!
//! Nothing here retries. A transient failure is [`Unavailable`](crate::Unavailable), and the caller stores the time at
//! which to try again.

mod account;
mod auth;
mod checks;
mod forks;
mod issues;
mod paging;
mod poll;
mod pulls;
mod reads;
mod refusal;
mod repository;
mod request;
mod reviews;
mod trust;
mod types;

pub use self::{
    forks::CommitOrigin,
    poll::{Cursor, PolledEvent},
    pulls::{NewPull, PullInfo},
    reads::ReadRequest,
    repository::{Forges, Repository, WriteGuard},
    reviews::{Review, ReviewComment},
};
