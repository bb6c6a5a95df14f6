//! The list of runs, a run's page, its downloads, and the commands that are given to a run.

mod actions;
mod changes;
mod commands;
mod downloads;
mod facts;
mod filter;
mod list;
mod page;
mod parts;
mod results;
pub(super) mod row;
mod steering;
mod transcript;
mod verdict;

pub(super) use self::{actions::answer_form, commands::go_to_run};
pub(crate) use self::{
    changes::changed_file,
    commands::{approve, cancel, deliver, dismiss, redeliver, reject, reply, run_again},
    downloads::artifact,
    list::list,
    page::{show, transcript_piece},
};
