//! What runs leave for later runs and for people.

pub mod contexts;
pub mod findings;
