//! `rondo sync`, `move` and `export`: the commands for loops that are kept as files in a repository.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use clap::Subcommand;
use reqwest::Method;
use rondo_api::{ChangedLoop, Deleted, RepositoryChoice, RevisionList};
use rondo_core::{
    definition::write_file,
    loops::repository::{FileProblem, Repository},
    problem::Problem,
    text::one_line,
};
use serde_json::{Value, json};

use super::control::{LoopArg, visible};
use crate::{
    commands::remote::{
        client::{Answer, Client, is_not_found},
        print::{self, Printer, columns},
    },
    loop_source, show,
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Keep the project's loops as a repository's .rondo/*.md and tessl.json have them. Exits with 1 if a file is broken
    Sync {
        /// Its web address, or a folder of the server [default: the one that is set, which is read again now]
        repo: Option<String>,
        /// Stop syncing. The loops stay, and can be edited again
        #[arg(long, conflicts_with = "repo")]
        off: bool,
        /// Change to another repository although the loops of the present one are removed
        #[arg(long, requires = "repo")]
        replace: bool,
    },
    /// Open a pull request that puts a loop into the project's repository
    Move(LoopArg),
    /// Print a served loop as a loop file
    Export {
        #[command(flatten)]
        loop_: LoopArg,
        /// Write it to this new file instead
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
}

/// Runs the command. Gives false for a sync that has not taken full effect.
pub(crate) async fn run(client: &Client, print: &Printer, command: Command) -> Result<bool> {
    match command {
        Command::Sync { off: true, .. } => {
            print.confirmation(&client.call_bare::<Deleted>(Method::DELETE, "/repository").await?)
        }
        Command::Sync { repo, replace, .. } => return report_sync(print, &sync(client, repo, replace).await?),
        Command::Move(loop_) => move_to_repository(client, print, &loop_.name).await?,
        Command::Export { loop_, out } => export(client, print, &loop_.name, out).await?,
    }
    Ok(true)
}

async fn sync(client: &Client, repo: Option<String>, replace: bool) -> Result<Answer<Repository>> {
    let Some(repo) = repo else {
        let unset = || Problem::new("the project keeps no loops in a repository", "name one: rondo sync REPO").into();
        let synced = client.call_bare(Method::POST, "/repository/sync").await;
        return synced.map_err(|error| if is_not_found(&error) { unset() } else { error });
    };
    let repo =
        if repo.contains("://") { repo } else { path::absolute(repo)?.components().as_path().display().to_string() };
    client.call(Method::PUT, "/repository", &RepositoryChoice { repo, replace }).await
}

/// Prints the result of a sync, and tells whether all of it has taken effect.
fn report_sync(print: &Printer, synced: &Answer<Repository>) -> Result<bool> {
    print.row(synced, columns!(repository: Repository => repo, branch, commit, synced_at))?;
    let Repository { problems, warnings, error, .. } = synced.read()?;
    for (label, list) in [("error", &problems), ("warning", &warnings)] {
        for FileProblem { file, problem } in list {
            show::problem(label, Some(Path::new(&one_line(file, 300))), problem);
        }
    }
    if let Some(cause) = &error {
        show::note(&format!("the repository cannot be read: {cause}"));
    }
    Ok(error.is_none() && problems.is_empty())
}

async fn move_to_repository(client: &Client, print: &Printer, name: &str) -> Result<()> {
    let path = format!("{}/move", client.loop_path(name).await?);
    let moved = client.call_bare::<ChangedLoop>(Method::POST, &path).await?;
    if print.json {
        show::json(&moved);
    } else if let Some(view) = visible(&moved.read()?) {
        print::fields(&view.pending_move);
    }
    Ok(())
}

async fn export(client: &Client, print: &Printer, name: &str, out: Option<PathBuf>) -> Result<()> {
    let page = client.get::<RevisionList>(&format!("{}/revisions?limit=1", client.loop_path(name).await?)).await?;
    let mut keys = page.read()?.revisions.pop().context("the server has no revision of the loop")?.definition;
    // A file with no `repos` would work on the repository that holds it.
    if ["repos", "role"].into_iter().all(|key| keys.get(key).is_none_or(Value::is_null)) {
        keys.insert("repos".into(), json!([]));
    }
    let keys = Value::from(keys);
    match out {
        Some(path) => loop_source::write_new(&path, &write_file(&keys)?)?,
        None if print.json => show::json(&keys),
        None => print::write_text(write_file(&keys)?.as_bytes())?,
    }
    Ok(())
}
