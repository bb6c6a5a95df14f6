//! A loop's page, and the commands that are given from it.

mod commands;
mod page;
mod receipt;
mod tabs;

pub(crate) use self::{
    commands::{command, fire},
    page::show,
};
