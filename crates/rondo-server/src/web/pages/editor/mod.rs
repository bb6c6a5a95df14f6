//! Creates and edits a loop, in a form or as the text of a loop file. Every POST carries the whole draft.

mod fields;
mod form_view;
mod handlers;
mod preview;
mod state;
mod view;

pub(crate) use self::handlers::{edit, new, submit};
