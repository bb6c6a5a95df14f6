//! What concerns a whole installation: its backups and its metrics.

pub mod backup;
pub mod health;
pub mod metrics;
