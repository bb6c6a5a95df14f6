//! Workers, how runs reach them, and what the processes of a cluster share.

pub mod claims;
pub mod handover;
pub mod installation;
pub mod workers;
