//! `rondo agents`, `rondo objects` and `rondo secrets`.
//!
//! Their routes are those of Runloop's API, so their bodies are in `rondo-compat` and not in `rondo-api`.

mod agents;
mod objects;
mod secrets;

use anyhow::Result;
use clap::Subcommand;

use super::{client::Client, print::Printer};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Register, list and delete agents of your own
    #[command(subcommand)]
    Agents(agents::Command),
    /// Manage uploaded files, from which agents can be installed
    #[command(subcommand)]
    Objects(objects::Command),
    /// Manage the project's secrets, which can be written but never read back
    #[command(subcommand)]
    Secrets(secrets::Command),
}

pub(super) async fn run(client: &Client, print: &Printer, command: Command) -> Result<()> {
    match command {
        Command::Agents(command) => agents::run(client, print, command).await,
        Command::Objects(command) => objects::run(client, print, command).await,
        Command::Secrets(command) => secrets::run(client, print, command).await,
    }
}
