//! `rondo checkout`: makes a branch with a run's work in the user's repository.

use std::{env, io::Write};

use anyhow::{Result, bail};
use reqwest::Method;
use rondo_app::{App, runs};
use rondo_core::{
    definition::{branch_name, slug},
    problem::Problem,
    repository::Pointer,
    run::{CARRIED, LFS_OBJECTS, PATCH, Run},
    text::{self, in_url},
};
use rondo_forge::{BranchStart, Checkout};
use serde_json::json;
use tempfile::NamedTempFile;

use super::{
    client::{Client, send},
    local_runs,
    print::Printer,
};
use crate::show;

#[derive(clap::Args)]
#[command(after_help = "Your files, your index and your current branch stay as they are.")]
pub(crate) struct Args {
    /// A run's id, or a loop's name for its latest run
    pub(super) run: String,
    /// The branch's name [default: rondo/LOOP-ID]
    #[arg(long, value_name = "NAME", value_parser = branch_name)]
    branch: Option<String>,
}

/// Where a run's artifacts are to be had.
#[derive(Clone, Copy)]
enum Holder<'a> {
    Server(&'a Client),
    DataFolder(&'a App),
}

pub(super) async fn from_server(client: &Client, print: &Printer, args: &Args) -> Result<()> {
    let run = client.find_run(&args.run).await?.read()?;
    let checkout = Checkout::containing(&env::current_dir()?).await?;
    let base = run.base_commit.clone().unwrap_or_default();
    make_branch(Holder::Server(client), print, args, &run, &checkout, (&base, PATCH)).await
}

/// Tells whether the data folder has the run.
pub(super) async fn from_data_folder(app: &App, print: &Printer, args: &Args) -> Result<bool> {
    let Some(run) = runs::local::find(app, &args.run).await? else { return Ok(false) };
    let base = runs::load(app, run.id).await?.base.unwrap_or_default();
    // With `carry`, the run's own base is a commit that only Rondo has.
    let start = base.origin.as_deref().map_or((&*base.commit, PATCH), |origin| (origin, CARRIED));
    let checkout = match Checkout::containing(&env::current_dir()?).await {
        Ok(here) if !base.repo.is_absolute() || here.has_commit(start.0).await => here,
        _ if base.repo.is_absolute() => Checkout::containing(&base.repo).await?,
        outside => outside?,
    };
    make_branch(Holder::DataFolder(app), print, args, &run, &checkout, start).await.map(|()| true)
}

async fn make_branch(
    holder: Holder<'_>,
    print: &Printer,
    args: &Args,
    run: &Run,
    checkout: &Checkout,
    (base, patch): (&str, &str),
) -> Result<()> {
    if !run.artifacts.iter().any(|artifact| artifact.name == patch) {
        bail!(Problem::new(format!("the run {} has no {patch}", run.id), "`rondo artifacts` lists what it has left"));
    }
    if hex_digits(base).is_none() || !checkout.has_commit(base).await {
        let message = format!("{} lacks the commit {base:.10}, which the run started from", checkout.root.display());
        bail!(Problem::new(message, "run `git fetch` in a clone of the run's repository, and try again there"));
    }
    for artifact in &run.artifacts {
        if let Some(oid) = artifact.name.strip_prefix(&format!("{LFS_OBJECTS}/")).filter(|oid| Pointer::is_oid(oid)) {
            checkout.add_lfs_object(oid, holder.download(run, &artifact.name).await?.path()).await?;
        }
    }
    let id = run.id.to_string();
    let usual_name = format!("rondo/{}-{}", slug(&run.loop_name), &id[id.len() - 8..]);
    let name = args.branch.as_ref().unwrap_or(&usual_name);
    let first_line = run.summary.lines().map(|line| line.trim_matches(['#', '*', ' '])).find(|line| !line.is_empty());
    let message = format!("{}\n\nRondo-Run: {id}", text::one_line(first_line.unwrap_or(&run.loop_name), 100));
    let start = checkout.make_branch(name, base, holder.download(run, patch).await?.path(), &message).await?;
    if print.json {
        let is_on_head = matches!(start, BranchStart::Head | BranchStart::MovedHead);
        show::json(&json!({"branch": name, "repository": checkout.root, "is_on_head": is_on_head}));
        return Ok(());
    }
    let place = match start {
        BranchStart::Head => "on HEAD".to_owned(),
        BranchStart::MovedHead => {
            "on HEAD, which has moved since the run. No check has run on the two together".to_owned()
        }
        BranchStart::BaseForConflict => {
            format!("on {base:.10}, as it conflicts with HEAD. Merge or rebase it to resolve that")
        }
        BranchStart::Base => format!("on {base:.10}, which the run started from"),
    };
    show::out(format_args!(
        "Made the branch {name} in {}, {place}.\n\n  git switch {name}",
        show::quoted(&checkout.root)
    ));
    Ok(())
}

/// A server's answer becomes an argument of git, so it must be nothing but an id.
fn hex_digits(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty() && text.chars().all(|c| c.is_ascii_hexdigit()))
}

impl Holder<'_> {
    async fn download(self, run: &Run, name: &str) -> Result<NamedTempFile> {
        let mut file = NamedTempFile::new()?;
        match self {
            Self::DataFolder(app) => local_runs::save_artifact(app, run, name, file.as_file_mut()).await?,
            Self::Server(client) => {
                let path = format!("/runs/{}/artifacts/{}", run.id, in_url(name));
                let mut response = send(client.request(Method::GET, &path)).await?;
                while let Some(chunk) = response.chunk().await? {
                    file.write_all(&chunk)?;
                }
            }
        }
        Ok(file)
    }
}
