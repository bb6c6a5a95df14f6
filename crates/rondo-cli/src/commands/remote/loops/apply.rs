//! `rondo apply`: sends a loop file to the server.

use std::path::PathBuf;

use anyhow::Result;
use reqwest::Method;
use rondo_api::{ChangedLoop, LoopKeys};
use rondo_core::{identity::access::Visibility, loops::naming};
use serde_json::json;

use super::{
    control::{status, visible},
    submission::Submission,
};
use crate::{
    commands::remote::{
        client::{Client, problems_of},
        print::{Column, Printer, columns},
    },
    show,
};

const COLUMNS: &[Column<ChangedLoop>] = columns!(loop_: ChangedLoop =>
    name = visible(loop_).map(|view| view.keys.get("name")),
    status = status(loop_),
    revision = visible(loop_).map(|view| view.revision),
    next_slot = visible(loop_).map(|view| view.next_slot),
);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The loop file. Unless it has `repos`, the loop works on the repository that holds it
    file: PathBuf,
    /// `personal` or `team` [default: as it is, and `team` for a new loop]
    #[arg(long)]
    visibility: Option<Visibility>,
    /// Become the owner of someone else's team loop, in order to change it
    #[arg(long)]
    take_ownership: bool,
}

pub(crate) async fn run(client: &Client, print: &Printer, args: &Args) -> Result<()> {
    let submission = Submission::prepare(client, &args.file).await?;
    let mut keys = submission.keys.clone();
    keys.insert("visibility".into(), json!(args.visibility));
    keys.insert("take_ownership".into(), args.take_ownership.into());
    keys.insert("text".into(), submission.source.text_for_server()?.into());
    let keys = LoopKeys(keys);
    let applied = match submission.existing {
        Some(id) => client.call::<ChangedLoop>(Method::PUT, &format!("/loops/{id}"), &keys).await,
        None => client.call(Method::POST, "/loops", &keys).await,
    };
    submission.fail_on(problems_of(&applied))?;
    let applied = applied?;
    print.row(&applied, COLUMNS)?;
    if let Some(earlier) = &submission.moved_from {
        show::note(&format!("the loop of this name was on {earlier}, and has moved to the file's `repos`"));
    }
    if submission.existing.is_none()
        && !submission.taken_in.is_empty()
        && let Some(own) = visible(&applied.read()?).and_then(|view| view.repository.clone())
    {
        let name = naming::qualified(&submission.source.definition().name, &own, &submission.taken_in);
        show::note(&format!("a loop on another repository has this name too, so call this one `{name}`"));
    }
    Ok(())
}
