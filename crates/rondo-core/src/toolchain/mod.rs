//! Which toolchains a repository asks for, and which of the versions on offer to give it.
//!
//! `pins` reads single files, `needs` puts the files of a repository together, and `requirement` chooses a version.

pub mod devcontainer;
mod language;
mod needs;
mod pins;
mod requirement;
#[cfg(test)]
mod tests;
mod version;

pub use self::{
    language::Language,
    needs::{Needs, PinFolders},
    requirement::{Constraint, Requirement},
    version::Version,
};
