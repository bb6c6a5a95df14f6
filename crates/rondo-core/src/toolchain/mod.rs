//! Languages and their versions, and which of the versions on offer meets a requirement.

mod language;
mod requirement;
mod version;

pub use self::{
    language::Language,
    requirement::{Constraint, Requirement},
    version::Version,
};
