//! Loops, their earlier and proposed definitions, and the repositories that they are kept in.

pub mod proposals;
pub mod repositories;
pub mod revisions;
mod rows;
pub mod uses;

pub use self::rows::*;
