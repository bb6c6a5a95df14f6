//! Replays a project's past through a definition, to show what it would have done.

mod history;
mod replay;

pub use self::replay::rehearse;
