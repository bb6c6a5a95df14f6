//! What only processes that share a PostgreSQL database need: workers, assignments, signals and locks.

pub mod assignments;
pub mod installation;
pub mod live_logs;
pub mod signals;
pub mod transfer;
pub mod workers;
