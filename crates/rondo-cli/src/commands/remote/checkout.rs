//! `rondo checkout`: makes a branch with a run's work in the user's repository.

use std::{env, fs, io::Write};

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
    client::{Client, is_not_found, send},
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
    make_branch(Holder::Server(client), print, args, &run, &checkout).await
}

/// Tells whether the data folder has the run.
pub(super) async fn from_data_folder(app: &App, print: &Printer, args: &Args) -> Result<bool> {
    let Some(run) = runs::local::find(app, &args.run).await? else { return Ok(false) };
    let repo = runs::load(app, run.id).await?.base.unwrap_or_default().repo;
    let checkout = match Checkout::containing(&env::current_dir()?).await {
        Ok(here) if !repo.is_absolute() || here.has_commit(base_and_patch(&run).0).await => here,
        _ if repo.is_absolute() => Checkout::containing(&repo).await?,
        outside => outside?,
    };
    make_branch(Holder::DataFolder(app), print, args, &run, &checkout).await.map(|()| true)
}

/// Gives a commit of the repository, and the artifact that leads from it to the run's result. With `carry`, the run's
/// own base is a commit that only Rondo has.
fn base_and_patch(run: &Run) -> (&str, &str) {
    match &run.origin_commit {
        Some(origin) => (origin, CARRIED),
        None => (run.base_commit.as_deref().unwrap_or_default(), PATCH),
    }
}

async fn make_branch(holder: Holder<'_>, print: &Printer, args: &Args, run: &Run, checkout: &Checkout) -> Result<()> {
    let (base, patch_name) = base_and_patch(run);
    let Some(patch) = holder.download(run, patch_name).await? else {
        let remedy = match patch_name {
            CARRIED => "only a result that the loop keeps has one; `rondo shell RUN` opens any other",
            _ => "`rondo artifacts RUN` lists what it has left",
        };
        bail!(Problem::new(format!("the run {} has no {patch_name}", run.id), remedy));
    };
    // A server's answer becomes an argument of git, so it must be nothing but an id.
    let is_id = !base.is_empty() && base.chars().all(|c| c.is_ascii_hexdigit());
    if !is_id || !checkout.has_commit(base).await {
        let message = format!("{} lacks the commit {base:.10}, which the run started from", checkout.root.display());
        bail!(Problem::new(message, "run `git fetch` in a clone of the run's repository, and try again there"));
    }
    for oid in Pointer::oids_added_by(&fs::read(patch.path())?) {
        match holder.download(run, &format!("{LFS_OBJECTS}/{oid}")).await? {
            Some(object) => checkout.add_lfs_object(&oid, object.path()).await?,
            // A file that was only copied or moved needs no new object.
            None if checkout.points_to_lfs_object(base, &oid).await => {}
            None => show::note(&format!("the branch has a pointer of Git LFS to {oid:.10}, whose contents are gone")),
        }
    }
    let id = run.id.to_string();
    let usual_name = format!("rondo/{}-{}", slug(&run.loop_name), &id[id.len() - 8..]);
    let name = args.branch.as_ref().unwrap_or(&usual_name);
    let first_line = run.summary.lines().map(|line| line.trim_matches(['#', '*', ' '])).find(|line| !line.is_empty());
    let message = format!("{}\n\nRondo-Run: {id}", text::one_line(first_line.unwrap_or(&run.loop_name), 100));
    let start = checkout.make_branch(name, base, patch.path(), &message).await?;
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

impl Holder<'_> {
    /// Copies an artifact into a file, unless the run has none of that name.
    async fn download(self, run: &Run, name: &str) -> Result<Option<NamedTempFile>> {
        let mut file = NamedTempFile::new()?;
        match self {
            Self::DataFolder(app) => {
                let Some(blob) = runs::artifacts::try_open(app, run.id, name, 0).await? else { return Ok(None) };
                file.write_all(&blob.read(u64::MAX).await?)?;
            }
            Self::Server(client) => {
                let path = format!("/runs/{}/artifacts/{}", run.id, in_url(name));
                let mut response = match send(client.request(Method::GET, &path)).await {
                    Err(error) if is_not_found(&error) => return Ok(None),
                    response => response?,
                };
                while let Some(chunk) = response.chunk().await? {
                    file.write_all(&chunk)?;
                }
            }
        }
        Ok(Some(file))
    }
}
