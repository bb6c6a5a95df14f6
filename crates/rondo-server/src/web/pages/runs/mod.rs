//! A run's page, its downloads, and the commands that are given from it.

mod commands;
mod diff;
mod downloads;
mod page;
mod parts;
mod results;
mod steering;
mod transcript;

pub(crate) use self::{
    commands::{approve, cancel, deliver, redeliver, reject, reply},
    downloads::artifact,
    page::{duration, show, transcript_piece},
    steering::reply_path,
};
