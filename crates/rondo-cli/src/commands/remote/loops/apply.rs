//! `rondo apply`: sends a loop file to the server.

use std::path::{self, Path, PathBuf};

use anyhow::{Result, bail};
use reqwest::Method;
use rondo_api::{ChangedLoop, LoopKeys, LoopView};
use rondo_core::{identity::access::Visibility, problem::Problem};
use rondo_forge::Checkout;
use serde_json::{Map, Value, json};

use super::control::{status, visible};
use crate::{
    commands::remote::{
        client::{Answer, Client, problems_of},
        print::{Column, Printer, columns},
    },
    loop_source::LoopSource,
};

const COLUMNS: &[Column<ChangedLoop>] = columns!(loop_: ChangedLoop =>
    name = visible(loop_).map(|view| view.keys.get("name")),
    status = status(loop_),
    revision = visible(loop_).map(|view| view.revision),
    next_slot = visible(loop_).map(|view| view.next_slot),
);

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

/// A loop file that is ready to be sent to the server.
pub(super) struct Submission {
    pub(super) source: LoopSource,
    /// The served loop that has the file's name.
    existing: Option<Answer<LoopView>>,
    /// The file's keys. If it names no `repos`, they have the repository that holds it.
    pub(super) keys: Map<String, Value>,
}

pub(crate) async fn run(client: &Client, print: &Printer, args: &Args) -> Result<()> {
    let Submission { source, existing, mut keys } = Submission::prepare(client, &args.file).await?;
    keys.insert("visibility".into(), json!(args.visibility));
    keys.insert("take_ownership".into(), args.take_ownership.into());
    let keys = LoopKeys(keys);
    let applied = match existing {
        Some(existing) => client.call(Method::PUT, &format!("/loops/{}", existing.id()?), &keys).await,
        None => client.call(Method::POST, "/loops", &keys).await,
    };
    // What the server finds wrong is shown at its line in the file.
    source.fail_on(problems_of(&applied))?;
    print.row(&applied?, COLUMNS)
}

impl Submission {
    pub(super) async fn prepare(client: &Client, file: &Path) -> Result<Self> {
        let source = LoopSource::read(file)?;
        let definition = source.definition();
        let existing = client.loop_named(&definition.name).await?;
        let mut keys = definition.keys().as_object().cloned().unwrap_or_default();
        if keys.get("repos").is_none_or(Value::is_null) {
            let path = path::absolute(file)?;
            let checkout = Checkout::containing(path.parent().unwrap_or(&path)).await?;
            let origin = checkout.origin().await.filter(|_| !client.is_on_this_machine || definition.needs_a_forge());
            let repos = json!([origin.unwrap_or_else(|| checkout.root.display().to_string())]);
            if let Some(existing) = &existing {
                ensure_same_repos(&definition.name, &existing.read()?, &repos)?;
            }
            keys.insert("repos".into(), repos);
        }
        Ok(Self { source, existing, keys })
    }
}

/// Keeps a file from replacing another repository's loop that happens to have the same name.
fn ensure_same_repos(name: &str, existing: &LoopView, repos: &Value) -> Result<()> {
    let existing_repos = existing.keys.get("repos").unwrap_or(&Value::Null);
    if existing_repos != repos {
        let message = format!("the loop `{name}` exists, with the `repos` {existing_repos}");
        bail!(Problem::new(message, "give this one another `name`, or write `repos` in the file to move that one"));
    }
    Ok(())
}
