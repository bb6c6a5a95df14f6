//! Orgs, projects, users, keys and sessions.

pub mod keys;
pub mod orgs;
pub mod projects;
pub mod sessions;
pub mod users;
