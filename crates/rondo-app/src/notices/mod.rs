//! Telling people what has happened: in the inbox, and through their own channels.

pub mod channels;
pub mod inbox;
pub mod outbox;
