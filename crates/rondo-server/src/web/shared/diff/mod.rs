//! Diffs: of a run's patch, and between two versions of a text.

pub(crate) mod patch;
mod syntax;
pub(crate) mod texts;
pub(crate) mod view;
