//! `rondo sync`, `repos`, `move` and `export`: the commands for loops that are kept as files in a repository.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Subcommand;
use reqwest::Method;
use rondo_api::{ChangedLoop, Deleted, RepositoryChoice, RepositoryQuery, RevisionList};
use rondo_core::{
    definition::file_with_keys,
    loops::repository::{FileProblem, Repository},
    problem::Problem,
    text::one_line,
};
use serde_json::{Value, json};

use super::control::{LoopArg, visible};
use crate::{
    commands::remote::{
        client::{Answer, Client, is_conflict, is_not_found},
        print::{self, Column, Printer, columns},
    },
    loop_source, show,
};

const COLUMNS: &[Column<Repository>] = columns!(repository: Repository => repo, branch, commit, synced_at);

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Keep loops in step with a repository's .rondo/*.md and tessl.json
    #[command(after_help = "Exits with 1 if a file is broken.")]
    Sync {
        /// The repository's web address, or a folder of the server [default: those that are synced, which are read again now]
        repo: Option<String>,
        /// Stop syncing it. Its loops stay, and can be edited again
        #[arg(long)]
        off: bool,
        /// The synced repository whose place it takes, as after a rename. The loops keep their ids and history
        #[arg(long, value_name = "OLD", requires = "repo", conflicts_with = "off")]
        replace: Option<String>,
    },
    /// List the repositories that the project keeps loops in
    Repos,
    /// Open a pull request that puts a loop into one of the project's repositories
    Move {
        #[command(flatten)]
        loop_: LoopArg,
        /// A synced repository [default: the one that the loop works on, or else the only one]
        #[arg(long, value_name = "REPO")]
        to: Option<String>,
    },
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
        Command::Sync { repo, off: true, .. } => {
            let query = RepositoryQuery { repo: repo.map(synced_address).transpose()? };
            print.confirmation(&client.call_with::<Deleted>(Method::DELETE, "/repository", &query).await?)
        }
        Command::Sync { repo: Some(repo), replace, .. } => {
            let choice = RepositoryChoice { repo: address(repo)?, replace: replace.map(synced_address).transpose()? };
            return report_syncs(print, &[client.call(Method::PUT, "/repository", &choice).await?]);
        }
        Command::Sync { repo: None, .. } => return report_syncs(print, &sync_all(client).await?),
        Command::Repos => print.table(
            &client.all("repositories").await?,
            columns!(it: Repository => repo, branch, commit, synced_at, problems = it.problems.len(), error),
        )?,
        Command::Move { loop_, to } => move_to_repository(client, print, &loop_.name, to).await?,
        Command::Export { loop_, out } => export(client, print, &loop_.name, out).await?,
    }
    Ok(true)
}

/// Makes a folder absolute, since the server is in another.
fn address(repo: String) -> Result<String> {
    Ok(if repo.contains("://") { repo } else { path::absolute(repo)?.components().as_path().display().to_string() })
}

/// A repository that is synced already may also be named by the end of its address, such as `acme/shop`.
fn synced_address(repo: String) -> Result<String> {
    if repo.starts_with(['.', '/']) { address(repo) } else { Ok(repo) }
}

async fn sync_all(client: &Client) -> Result<Vec<Answer<Repository>>> {
    // This comes before the list, because a key that may sync need not be one that may read.
    match sync_now(client, None).await {
        Ok(only) => return Ok(vec![only]),
        Err(error) if is_conflict(&error) => {}
        Err(error) if is_not_found(&error) => {
            bail!(Problem::new("the project keeps no loops in a repository", "name one: rondo sync REPO"))
        }
        Err(error) => return Err(error),
    }
    let mut synced = Vec::new();
    for listed in client.all::<Repository>("repositories").await? {
        synced.push(sync_now(client, Some(listed.read()?.repo)).await?);
    }
    Ok(synced)
}

async fn sync_now(client: &Client, repo: Option<String>) -> Result<Answer<Repository>> {
    client.call_with(Method::POST, "/repository/sync", &RepositoryQuery { repo }).await
}

/// Prints the results of syncs, and tells whether all of them have taken full effect.
fn report_syncs(print: &Printer, answers: &[Answer<Repository>]) -> Result<bool> {
    match answers {
        [only] => print.row(only, COLUMNS)?,
        several => print.table(several, COLUMNS)?,
    }
    let mut is_whole = true;
    for answer in answers {
        let Repository { repo, problems, warnings, error, .. } = answer.read()?;
        for (label, list) in [("error", &problems), ("warning", &warnings)] {
            for FileProblem { file, problem } in list {
                let place = if answers.len() > 1 { format!("{repo}/{file}") } else { file.clone() };
                show::problem(label, Some(Path::new(&one_line(&place, 300))), problem);
            }
        }
        if let Some(cause) = &error {
            show::note(&format!("the repository {repo} cannot be read: {cause}"));
        }
        is_whole &= error.is_none() && problems.is_empty();
    }
    Ok(is_whole)
}

async fn move_to_repository(client: &Client, print: &Printer, name: &str, to: Option<String>) -> Result<()> {
    let path = format!("{}/move", client.loop_path(name).await?);
    let query = RepositoryQuery { repo: to.map(synced_address).transpose()? };
    let moved = client.call_with::<ChangedLoop>(Method::POST, &path, &query).await?;
    if print.json {
        show::json(&moved);
    } else if let Some(view) = visible(&moved.read()?) {
        print::fields(&view.pending_move);
    }
    Ok(())
}

async fn export(client: &Client, print: &Printer, name: &str, out: Option<PathBuf>) -> Result<()> {
    let page = client.get::<RevisionList>(&format!("{}/revisions?limit=1", client.loop_path(name).await?)).await?;
    let revision = page.read()?.revisions.pop().context("the server has no revision of the loop")?;
    let mut keys = revision.definition;
    // A file with no `repos` would work on the repository that holds it.
    if ["repos", "role"].into_iter().all(|key| keys.get(key).is_none_or(Value::is_null)) {
        keys.insert("repos".into(), json!([]));
    }
    let keys = Value::from(keys);
    let text = file_with_keys(revision.text.as_deref(), &keys)?;
    match out {
        Some(path) => loop_source::write_new(&path, &text)?,
        None if print.json => show::json(&keys),
        None => print::write_text(text.as_bytes())?,
    }
    Ok(())
}
