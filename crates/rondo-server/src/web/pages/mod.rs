//! The pages, each with the handlers of its forms.

pub(super) mod agents;
pub(super) mod catalog;
pub(super) mod contexts;
pub(super) mod editor;
pub(super) mod events;
pub(super) mod findings;
pub(super) mod inbox;
pub(super) mod keys;
pub(super) mod loops;
pub(super) mod review;
pub(super) mod runs;
pub(super) mod secrets;
pub(super) mod sign_in;
pub(super) mod start;
pub(super) mod users;
