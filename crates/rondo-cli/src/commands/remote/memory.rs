//! `rondo contexts` and `rondo findings`: what runs leave for later runs and for people.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;
use rondo_api::{ContextEntryList, DocumentEdit, FindingQuery, ObservationList};
use rondo_core::{
    definition::plain_name,
    ids::FindingId,
    memory::{
        contexts::{ContextEntry, ContextSummary, TEAM_PREFIX},
        findings::{Finding, FindingEdit, FindingState, Link, LinkKind, Observation},
    },
    problem::Problem,
    text,
};
use serde::Serialize;

use super::{
    client::{Answer, Client},
    input::read_input,
    print::{Printer, columns},
};
use crate::show;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Read and write the notes that loops keep between runs
    #[command(subcommand)]
    Contexts(Contexts),
    /// List and triage what runs have noticed
    #[command(subcommand)]
    Findings(Findings),
}

#[derive(Subcommand)]
pub(crate) enum Contexts {
    /// List the contexts
    Ls,
    /// Print a context's document
    Show(ContextArg),
    /// Write the next version of a context's document
    Save {
        #[command(flatten)]
        context: ContextArg,
        /// Markdown. `-` is stdin
        file: PathBuf,
        /// The version that you changed. If a run has written since, nothing is saved
        #[arg(long, value_name = "VERSION", default_value_t = 0)]
        based_on: u64,
    },
    /// List the latest entries of a context's feed
    Feed(ContextArg),
}

#[derive(clap::Args)]
pub(crate) struct ContextArg {
    /// The context's name. Where you have a personal context of the same name, the project's is `team:NAME`
    #[arg(value_parser = context_name)]
    name: String,
}

fn context_name(text: &str) -> Result<String, Problem> {
    plain_name(text.strip_prefix(TEAM_PREFIX).unwrap_or(text)).map(|_| text.to_owned())
}

#[derive(Subcommand)]
pub(crate) enum Findings {
    /// List the findings
    Ls {
        /// open, in_progress, resolved or ignored
        #[arg(long)]
        state: Option<FindingState>,
        /// List only the findings with this tag
        #[arg(long)]
        tag: Option<String>,
    },
    /// Show a finding, with its latest observations
    Show {
        /// The finding's id, as `rondo findings ls` shows it
        id: FindingId,
    },
    /// Change a finding's state, tags or links
    Set {
        /// The finding's id, as `rondo findings ls` shows it
        id: FindingId,
        /// open, in_progress, resolved or ignored
        #[arg(long)]
        state: Option<FindingState>,
        /// The tags, which replace those that the finding has
        #[arg(long, value_delimiter = ',')]
        tags: Option<Vec<String>>,
        /// Link the finding to this ticket
        #[arg(long, value_name = "URL", conflicts_with = "pull_request")]
        ticket: Option<String>,
        /// Link the finding to this pull request
        #[arg(long, value_name = "URL")]
        pull_request: Option<String>,
        /// Remove the link to this address
        #[arg(long, value_name = "URL")]
        unlink: Option<String>,
    },
}

/// What `rondo findings show --json` prints: two answers of the server as one object.
#[derive(Serialize)]
struct FindingWithObservations {
    #[serde(flatten)]
    finding: Answer<Finding>,
    observations: Vec<Answer<Observation>>,
}

pub(super) async fn run(client: &Client, print: &Printer, command: Command) -> Result<()> {
    match command {
        Command::Contexts(command) => contexts(client, print, command).await,
        Command::Findings(command) => findings(client, print, command).await,
    }
}

async fn contexts(client: &Client, print: &Printer, command: Contexts) -> Result<()> {
    match command {
        Contexts::Ls => {
            print.table(&client.all("contexts").await?, columns!(context: ContextSummary => name, version, updated_at))
        }
        Contexts::Show(ContextArg { name }) => {
            let answer = client.get::<ContextEntry>(&format!("/contexts/{name}")).await?;
            if print.json {
                show::json(&answer);
            } else {
                let document = answer.read()?;
                show::note(&format!("version {}", document.version.unwrap_or_default()));
                show::out(text::plain(document.text.trim_end()));
            }
            Ok(())
        }
        Contexts::Save { context: ContextArg { name }, file, based_on } => {
            let edit = DocumentEdit { text: text::decode(&read_input(&file)?)?, based_on };
            let saved = client.call(Method::PUT, &format!("/contexts/{name}"), &edit).await?;
            print.row(&saved, columns!(document: ContextEntry => name, version))
        }
        Contexts::Feed(ContextArg { name }) => {
            let page = client.get::<ContextEntryList>(&format!("/contexts/{name}/feed")).await?;
            print.table(&page.items("entries")?, columns!(entry: ContextEntry => created_at, author, text))
        }
    }
}

async fn findings(client: &Client, print: &Printer, command: Findings) -> Result<()> {
    match command {
        Findings::Ls { state, tag } => {
            let findings = client.all_where("findings", &FindingQuery { state, tag }).await?;
            print.table(&findings, columns!(finding: Finding => id, state, observation_count, title, tags))
        }
        Findings::Show { id } => {
            let finding = client.get(&format!("/findings/{id}")).await?;
            let page = client.get::<ObservationList>(&format!("/findings/{id}/observations")).await?;
            let observations = page.items("observations")?;
            if print.json {
                show::json(&FindingWithObservations { finding, observations });
                return Ok(());
            }
            print.fields(&finding);
            print.table(&observations, columns!(observation: Observation => observed_at, run_id, evidence))
        }
        Findings::Set { id, state, tags, ticket, pull_request, unlink } => {
            let ticket = ticket.map(|url| Link { kind: LinkKind::Ticket, url });
            let pull_request = pull_request.map(|url| Link { kind: LinkKind::PullRequest, url });
            let edit = FindingEdit { state, tags, link: ticket.or(pull_request), unlink, ..FindingEdit::default() };
            let edited = client.call(Method::PATCH, &format!("/findings/{id}"), &edit).await?;
            print.row(&edited, columns!(finding: Finding => id, state, title, tags))
        }
    }
}
