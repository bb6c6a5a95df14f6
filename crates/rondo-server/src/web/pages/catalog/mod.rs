//! The pages of connections, environments, connectors, sources and roles. Each is a name and some keys, so they share
//! one list and one form, and differ in the fields that `fields.rs` gives them.

mod commands;
mod fields;
mod form;
mod kind;
mod list;

pub(super) use self::list::{delete_question, used_by};
pub(crate) use self::{
    commands::{create, delete, edit, new, save, test},
    kind::Kind,
    list::list,
};
