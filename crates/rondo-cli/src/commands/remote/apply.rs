//! `rondo apply`: sends a loop file to the server.

use std::path::{self, Path, PathBuf};

use anyhow::{Result, bail};
use reqwest::Method;
use rondo_core::{definition::LoopFile, identity::access::Visibility, problem::Problem};
use rondo_forge::Checkout;
use serde_json::{Value, json};

use super::{
    client::{Client, id_of, problems_of},
    print::Printer,
};
use crate::loop_source::{self, Invalid};

#[derive(clap::Args)]
pub(crate) struct Args {
    file: PathBuf,
    /// `personal` or `team` [default: as it is, and `team` for a new loop]
    #[arg(long)]
    visibility: Option<Visibility>,
    /// Become the owner of someone else's team loop, in order to change it
    #[arg(long)]
    take_ownership: bool,
}

pub(super) async fn run(
    client: &Client,
    print: &Printer,
    Args { file, visibility, take_ownership }: &Args,
) -> Result<()> {
    let (read, known, mut keys) = served_keys(client, file).await?;
    keys["visibility"] = json!(visibility);
    keys["take_ownership"] = json!(take_ownership);
    let applied = match known {
        Some(known) => client.call(Method::PUT, &format!("/loops/{}", id_of(&known)), keys).await,
        None => client.call(Method::POST, "/loops", keys).await,
    };
    // What the server finds wrong is shown at its line in the file.
    Invalid::unless_empty(file, read.locate(problems_of(&applied)))?;
    print.row(&applied?, "name status revision next_slot");
    Ok(())
}

/// The file, the loop that has its name, and its keys with its own repository unless it names others.
pub(super) async fn served_keys(client: &Client, file: &Path) -> Result<(LoopFile, Option<Value>, Value)> {
    let read = loop_source::read(file)?;
    let known = client.loop_named(&read.definition.name).await?;
    let mut keys = read.definition.keys().clone();
    if keys["repos"].is_null() {
        let path = path::absolute(file)?;
        let checkout = Checkout::containing(path.parent().unwrap_or(&path)).await?;
        let origin = checkout.origin().await.filter(|_| !client.is_on_this_machine || read.definition.needs_a_forge());
        keys["repos"] = json!([origin.unwrap_or_else(|| checkout.root.display().to_string())]);
        if let Some(other) = known.as_ref().filter(|known| known["repos"] != keys["repos"]) {
            let message = format!("the loop `{}` exists, with the `repos` {}", read.definition.name, other["repos"]);
            bail!(Problem::new(message, "give this one another `name`, or write `repos` in the file to move that one"));
        }
    }
    Ok((read, known, keys))
}
