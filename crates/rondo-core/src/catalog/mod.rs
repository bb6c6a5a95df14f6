//! What a loop can refer to by name: saved settings, agents, objects, secrets, skills and templates.

pub mod credentials;
mod entry;
mod logins;
mod object_format;
pub mod registry;
pub mod resources;
pub mod skills;
pub mod templates;

pub use self::entry::{CatalogKind, Directory, Entry};
