//! `rondo workers`: the machines that run sandboxes.

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;
use rondo_core::{cluster::Worker, text::in_url};

use super::{
    client::Client,
    print::{Column, Printer, columns},
};

const COLUMNS: &[Column<Worker>] =
    columns!(worker: Worker => name, status, running, capacity, labels, version, seen_at);

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the workers
    Ls,
    /// Give a worker no further run. It exits after its last
    Drain {
        /// The worker's name, as `rondo workers ls` shows it
        name: String,
    },
    /// Vouch that a lost worker's machine is gone, which completes the receipts that wait for its report
    Rm {
        /// The worker's name, as `rondo workers ls` shows it
        name: String,
    },
}

pub(super) async fn run(client: &Client, print: &Printer, command: Command) -> Result<()> {
    let worker = match command {
        Command::Ls => return print.table(&client.all("workers").await?, COLUMNS),
        Command::Drain { name } => client.call_bare(Method::POST, &format!("/workers/{}/drain", in_url(&name))).await?,
        Command::Rm { name } => client.call_bare(Method::DELETE, &format!("/workers/{}", in_url(&name))).await?,
    };
    print.row(&worker, COLUMNS)
}
