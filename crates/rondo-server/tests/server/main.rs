//! The routes, called in-process with no socket and on a clock that each test moves. No agent runs: a test ends each
//! run itself. `on_both!` runs a test on SQLite and on PostgreSQL.
#![cfg(test)]

mod access;
mod agent_ceo;
mod client;
mod loops;
mod posthog;
mod runloop;
mod tessl;
mod web;
