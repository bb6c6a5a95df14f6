//! `rondo environments`, `rondo connectors` and `rondo skills`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Subcommand;
use flate2::{Compression, write::GzEncoder};
use reqwest::Method;
use rondo_core::{
    catalog::skills,
    definition::{KeysFile, plain_name},
};
use serde_json::{Value, json};
use walkdir::WalkDir;

use super::{
    client::{Client, problems_of, send},
    print::Printer,
    read_input,
};
use crate::loop_source::Invalid;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Named secrets, network, tools and a cached setup, for loops to share
    #[command(subcommand)]
    Environments(Shelved),
    /// MCP servers that loops can give their agents
    #[command(subcommand)]
    Connectors(Shelved),
    /// The skills that the org has uploaded
    #[command(subcommand)]
    Skills(Skills),
}

#[derive(Subcommand)]
pub(crate) enum Shelved {
    /// List them
    Ls,
    /// Make or replace one
    Save {
        #[arg(value_parser = plain_name)]
        name: String,
        /// Its keys, as YAML or JSON. `-` is stdin
        file: PathBuf,
    },
    /// Delete one
    Rm {
        #[arg(value_parser = plain_name)]
        name: String,
    },
}

#[derive(Subcommand)]
pub(crate) enum Skills {
    /// List every version, and the built-in skills
    Ls,
    /// Upload a folder that holds a SKILL.md, as the next version of the skill that it names
    Upload { folder: PathBuf },
    /// Delete every version of a skill
    Rm {
        #[arg(value_parser = plain_name)]
        name: String,
    },
}

pub(super) async fn run(client: &Client, print: &Printer, command: Command) -> Result<()> {
    match command {
        Command::Environments(command) => {
            shelf(client, print, command, "environments", "name secrets network tools setup").await?
        }
        Command::Connectors(command) => shelf(client, print, command, "connectors", "name url tools command").await?,
        Command::Skills(Skills::Ls) => {
            let built_in = client.get("/skills?limit=1").await?["built_in"].as_array().cloned().unwrap_or_default();
            let built_in =
                built_in.iter().map(|name| json!({"name": name, "version": null, "uploaded_by": "(built in)"}));
            print.table(&[client.all("skills").await?, built_in.collect()].concat(), "name version uploaded_by digest");
        }
        Command::Skills(Skills::Upload { folder }) => {
            let archive = pack(&folder).with_context(|| format!("cannot read {}", folder.display()))?;
            let uploaded: Value = send(client.request(Method::POST, "/skills").body(archive)).await?.json().await?;
            print.row(&uploaded, "name version digest");
        }
        Command::Skills(Skills::Rm { name }) => {
            print.fields(&client.call(Method::DELETE, &format!("/skills/{name}"), json!({})).await?)
        }
    }
    Ok(())
}

pub(super) async fn shelf(
    client: &Client,
    print: &Printer,
    command: Shelved,
    plural: &str,
    columns: &str,
) -> Result<()> {
    match command {
        Shelved::Ls => print.table(&client.all(plural).await?, columns),
        Shelved::Save { name, file } => {
            let read =
                KeysFile::parse(&read_input(&file)?).map_err(|problems| Invalid { path: file.clone(), problems })?;
            let saved = client.call(Method::PUT, &format!("/{plural}/{name}"), read.keys.clone()).await;
            Invalid::unless_empty(&file, read.locate(problems_of(&saved)))?;
            print.row(&saved?, columns);
        }
        Shelved::Rm { name } => {
            print.fields(&client.call(Method::DELETE, &format!("/{plural}/{name}"), json!({})).await?)
        }
    }
    Ok(())
}

/// Also takes the path of the `SKILL.md` itself. Hidden files, such as `.env`, stay behind.
fn pack(path: &Path) -> Result<Vec<u8>> {
    let path = path.canonicalize()?;
    let folder = path.parent().filter(|_| path.ends_with(skills::FILE)).unwrap_or(&path);
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    archive.follow_symlinks(false);
    archive.sparse(false);
    for entry in WalkDir::new(folder)
        .min_depth(1)
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let entry = entry?;
        archive.append_path_with_name(entry.path(), entry.path().strip_prefix(folder)?)?;
    }
    Ok(archive.into_inner()?.finish()?)
}
