//! `rondo contexts` and `rondo findings`: what runs leave for later runs and for people.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;
use rondo_core::{
    definition::plain_name,
    ids::FindingId,
    memory::findings::FindingState,
    text::{self, in_url},
};
use serde_json::json;

use super::{client::Client, print::Printer, read_input};
use crate::show;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// The notes that loops keep between runs
    #[command(subcommand)]
    Contexts(Contexts),
    /// What runs have noticed
    #[command(subcommand)]
    Findings(Findings),
}

#[derive(Subcommand)]
pub(crate) enum Contexts {
    /// List the contexts
    Ls,
    /// Print a context's document
    Show(Named),
    /// Write the next version of a context's document
    Save {
        #[command(flatten)]
        context: Named,
        /// Markdown. `-` is stdin
        file: PathBuf,
        /// The version that you changed. If a run has written since, nothing is saved
        #[arg(long, value_name = "VERSION", default_value_t = 0)]
        based_on: u64,
    },
    /// List the latest entries of a context's feed
    Feed(Named),
}

#[derive(clap::Args)]
pub(crate) struct Named {
    #[arg(value_parser = plain_name)]
    name: String,
}

#[derive(Subcommand)]
pub(crate) enum Findings {
    /// List the findings
    Ls {
        /// open, in_progress, resolved or ignored
        #[arg(long)]
        state: Option<FindingState>,
        #[arg(long)]
        tag: Option<String>,
    },
    /// Show a finding, with its latest observations
    Show { id: FindingId },
    /// Change a finding's state, tags or links
    Set {
        id: FindingId,
        /// open, in_progress, resolved or ignored
        #[arg(long)]
        state: Option<FindingState>,
        /// They replace the ones that it has
        #[arg(long, value_delimiter = ',')]
        tags: Option<Vec<String>>,
        #[arg(long, value_name = "URL", conflicts_with = "pull_request")]
        ticket: Option<String>,
        #[arg(long, value_name = "URL")]
        pull_request: Option<String>,
        #[arg(long, value_name = "URL")]
        unlink: Option<String>,
    },
}

pub(super) async fn run(client: &Client, print: &Printer, command: Command) -> Result<()> {
    match command {
        Command::Contexts(Contexts::Ls) => print.table(&client.all("contexts").await?, "name version updated_at"),
        Command::Contexts(Contexts::Show(Named { name })) => match client.get(&format!("/contexts/{name}")).await? {
            latest if print.json => show::json(&latest),
            latest => {
                show::note(&format!("version {}", latest["version"]));
                show::out(text::plain(latest["text"].as_str().unwrap_or_default().trim_end()));
            }
        },
        Command::Contexts(Contexts::Save { context: Named { name }, file, based_on }) => {
            let document = json!({"text": text::decode(&read_input(&file)?)?, "based_on": based_on});
            print.row(&client.call(Method::PUT, &format!("/contexts/{name}"), document).await?, "name version");
        }
        Command::Contexts(Contexts::Feed(Named { name })) => {
            print.table(&client.page(&format!("/contexts/{name}/feed"), "entries").await?, "created_at author text");
        }
        Command::Findings(Findings::Ls { state, tag }) => {
            let filters =
                [state.map(|state| format!("&state={state}")), tag.map(|tag| format!("&tag={}", in_url(&tag)))];
            let findings = client.all_where("findings", &filters.into_iter().flatten().collect::<String>()).await?;
            print.table(&findings, "id state observation_count title tags");
        }
        Command::Findings(Findings::Show { id }) => {
            let mut finding = client.get(&format!("/findings/{id}")).await?;
            let observations = client.page(&format!("/findings/{id}/observations"), "observations").await?;
            if print.json {
                finding["observations"] = observations.into();
                show::json(&finding);
            } else {
                print.fields(&finding);
                print.table(&observations, "observed_at run_id evidence");
            }
        }
        Command::Findings(Findings::Set { id, state, tags, ticket, pull_request, unlink }) => {
            let links = [("ticket", ticket), ("pull_request", pull_request)];
            let link = links.into_iter().find_map(|(kind, url)| Some(json!({"type": kind, "url": url?})));
            let edit = json!({"state": state, "tags": tags, "link": link, "unlink": unlink});
            print.row(&client.call(Method::PATCH, &format!("/findings/{id}"), edit).await?, "id state title tags");
        }
    }
    Ok(())
}
