//! What has been spent and reserved: each model call, and running sums so that no limit is checked by a scan.

pub mod agent_totals;
pub mod calls;
pub mod daily_counts;
pub mod run_totals;
pub mod tallies;
