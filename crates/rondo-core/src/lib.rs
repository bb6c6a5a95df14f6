//! This crate holds Rondo's rules as plain functions: definitions, schedules, admission, budgets and a run's next step.
//!
//! Nothing here does I/O, reads a clock or draws a random number. The crate is internal and offers no Rust API.

pub mod adapters;
pub mod admission;
pub mod budget;
pub mod catalog;
pub mod cluster;
pub mod definition;
pub mod delivery;
pub mod delta;
pub mod events;
pub mod fire;
pub mod identity;
pub mod ids;
pub mod loops;
pub mod memory;
pub mod models;
pub mod money;
pub mod notices;
pub mod outcome;
pub mod page;
pub mod paths;
pub mod pins;
pub mod prices;
pub mod problem;
pub mod rehearsal;
pub mod repository;
pub mod run;
pub mod schedule;
pub mod signing;
mod string_enum;
pub mod text;
pub mod toolchain;
pub mod units;
