//! Creates and edits a loop, in a form or as the text of a loop file.
//!
//! The draft is always a text, and every POST carries it whole. The form only changes the parts of that text whose
//! fields were edited, so comments and order stay.

mod draft;
mod fields;
mod form_view;
mod handlers;
mod preview;
mod schedules;
mod templates;
mod view;

pub(crate) use self::handlers::{edit, new, submit};
pub(super) use self::{form_view::allowed_repositories, templates::gallery};
