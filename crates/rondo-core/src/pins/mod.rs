//! Which toolchains and which image a repository asks for.
//!
//! `files` reads single files, and `needs` puts the files of a repository together.

pub mod devcontainer;
mod files;
mod needs;
#[cfg(test)]
mod tests;

pub use self::needs::{Needs, PinFolders};
