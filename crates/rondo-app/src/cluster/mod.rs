//! Workers, and the runs that are placed on them.

pub mod placement;
pub mod workers;
