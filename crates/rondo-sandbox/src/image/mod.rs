//! Makes an unpacked OCI image the root of a sandbox.
//!
//! An image is untrusted. Nothing is ever mounted below one of its paths, and none of its code or settings reaches init
//! before that has given up its privileges.

mod host_programs;
mod paths;
mod root;

pub use self::paths::resolve_within;
pub(crate) use self::{
    host_programs::{HostPrograms, STAND_INS, wrappers},
    root::entries_around,
};
