//! `rondo serve`, through its APIs. `make test` runs these on both drivers.
//!
//! Those named `embedded_…` are about the SQLite database in the data folder, so they have only the one.

mod access;
mod agent_ceo;
mod client;
mod connectors;
mod environments;
mod events;
mod fetching;
mod gitea;
mod github;
mod loops;
mod mcp;
mod memory;
mod notices;
mod operating;
mod posthog;
mod providers;
mod recovery;
mod rehearsal;
mod repository;
mod runloop;
mod secrets;
mod sources;
mod tessl;
mod together;
mod web;
