//! What leaves Rondo: pull requests, notices, and the messages that carry notices.

pub mod notices;
pub mod outbox;
pub mod pulls;
pub mod replies;
