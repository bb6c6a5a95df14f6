//! A run's page, its downloads, and the commands that are given from it.

mod commands;
mod diff;
mod downloads;
mod page;
mod results;
mod transcript;

pub(crate) use self::{
    commands::{cancel, redeliver},
    downloads::artifact,
    page::{duration, show, transcript_piece},
};
