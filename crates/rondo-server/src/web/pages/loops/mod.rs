//! The list of loops, a loop's page, and the commands that are given to a loop.

pub(super) mod alerts;
mod commands;
mod fires;
mod list;
mod page;
mod receipt;
mod tabs;

pub(super) use self::alerts::run_now;
pub(crate) use self::{
    commands::{ask_for_inputs, command, dismiss, fire, try_out},
    list::list,
    page::show,
};
