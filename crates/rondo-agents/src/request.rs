//! Describes what a caller wants of an install.

use rondo_core::catalog::resources::RegistryAccess;
use rondo_environments::Observer;

/// The role of an install, which decides where a sandbox sees it. The path is the same while installing, because
/// scripts hold absolute paths.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Agent,
    Tool,
}

/// What an install is for, and what it may use.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub purpose: Purpose,
    /// Whether it will run in an image, which has none of the host's Node or Python.
    pub is_for_image: bool,
    pub registries: &'a RegistryAccess,
    pub observer: Observer<'a>,
}
