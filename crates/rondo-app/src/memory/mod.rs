//! What runs leave for later runs and for people. A person and a run use it alike, each as an `Author`.

pub mod contexts;
pub mod findings;
