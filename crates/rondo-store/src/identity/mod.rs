//! Who may call: projects, users, keys and sessions, and the log of what they did.

pub mod audit;
pub mod counters;
pub mod keys;
pub mod orgs;
pub mod projects;
pub mod sessions;
pub mod users;
