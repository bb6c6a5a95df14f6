//! `rondo environments` and `rondo connectors`, and the `ls`, `save` and `rm` that sources and connections share.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Subcommand;
use reqwest::Method;
use rondo_api::{CatalogEntry, Deleted, EntryKeys};
use rondo_core::{
    catalog::CatalogKind,
    definition::{KeysFile, plain_name},
};

use super::{
    client::{Answer, Client, problems_of},
    input::read_input,
    print::{Column, Printer, columns},
    skills,
};
use crate::invalid_file::InvalidFile;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Manage named sets of tools, secrets and cached setup that loops share
    #[command(subcommand)]
    Environments(EntryCommand),
    /// Manage the MCP servers that loops can give their agents
    #[command(subcommand)]
    Connectors(EntryCommand),
    /// Upload, list and delete skills
    #[command(subcommand)]
    Skills(skills::Command),
}

#[derive(Subcommand)]
pub(crate) enum EntryCommand {
    /// List the saved entries
    Ls,
    /// Create or replace an entry
    Save {
        /// The entry's name
        #[arg(value_parser = plain_name)]
        name: String,
        /// A file with the entry's keys, as YAML or JSON. `-` is stdin
        file: PathBuf,
    },
    /// Delete an entry
    Rm {
        /// The entry's name
        #[arg(value_parser = plain_name)]
        name: String,
    },
}

pub(super) async fn run(client: &Client, print: &Printer, command: Command) -> Result<()> {
    match command {
        Command::Environments(command) => run_entry_command(client, print, CatalogKind::Environment, command).await,
        Command::Connectors(command) => run_entry_command(client, print, CatalogKind::Connector, command).await,
        Command::Skills(command) => skills::run(client, print, command).await,
    }
}

pub(super) async fn run_entry_command(
    client: &Client,
    print: &Printer,
    kind: CatalogKind,
    command: EntryCommand,
) -> Result<()> {
    let plural = format!("{}s", kind.word());
    match command {
        EntryCommand::Ls => print.table(&client.all(&plural).await?, columns_of(kind))?,
        EntryCommand::Save { name, file } => {
            print.row(&save(client, &format!("/{plural}/{name}"), &file).await?, columns_of(kind))?;
        }
        EntryCommand::Rm { name } => {
            print.confirmation(&client.call_bare::<Deleted>(Method::DELETE, &format!("/{plural}/{name}")).await?);
        }
    }
    Ok(())
}

/// Sends the keys of a file. They may hold credentials, so no problem is shown with its line's text.
async fn save(client: &Client, path: &str, file: &Path) -> Result<Answer<CatalogEntry>> {
    let invalid = |problems| InvalidFile::without_excerpts(file, problems);
    let parsed = KeysFile::parse(&read_input(file)?).map_err(invalid)?;
    let saved = client.call(Method::PUT, path, &EntryKeys(parsed.keys.clone())).await;
    let problems = problems_of(&saved);
    if !problems.is_empty() {
        bail!(invalid(parsed.locate(problems)));
    }
    saved
}

fn columns_of(kind: CatalogKind) -> &'static [Column<CatalogEntry>] {
    match kind {
        CatalogKind::Environment => columns!(entry: CatalogEntry =>
            name,
            secrets = entry.keys.get("secrets"),
            network = entry.keys.get("network"),
            tools = entry.keys.get("tools"),
            setup = entry.keys.get("setup"),
        ),
        CatalogKind::Connector => columns!(entry: CatalogEntry =>
            name,
            url = entry.keys.get("url"),
            tools = entry.keys.get("tools"),
            command = entry.keys.get("command"),
        ),
        CatalogKind::Connection => columns!(entry: CatalogEntry =>
            name,
            type = entry.keys.get("type"),
            url = entry.keys.get("url"),
            host = entry.keys.get("host"),
            webhook_url,
        ),
        CatalogKind::Source => {
            columns!(entry: CatalogEntry => name, webhook_url, description = entry.keys.get("description"))
        }
    }
}
