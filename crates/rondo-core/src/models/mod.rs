//! Models: who provides them, what they are called, and what their calls use.

pub mod name;
pub mod provider;
pub mod usage;
pub mod variables;
