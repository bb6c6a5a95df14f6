//! The use cases, in-process and on a clock that each test moves. `on_both!` runs a test on SQLite and on PostgreSQL.
#![cfg(test)]

mod access;
mod admission;
mod budget;
mod catalog;
mod commands;
mod damage;
mod events;
mod memory;
mod notices;
mod orgs;
mod queue;
mod rehearsal;
mod retention;
mod review;
mod runs;
mod schedules;
mod sessions;
mod silence;
mod steering;
mod support;
mod tenants;
mod workers;
