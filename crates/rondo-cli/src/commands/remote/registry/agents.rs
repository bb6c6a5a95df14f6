//! `rondo agents`: the agents that the org has registered, and the built-in ones.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Subcommand};
use reqwest::Method;
use rondo_api::Deleted;
use rondo_compat::runloop::agents::{List as AgentList, New as NewAgent, View as Agent};
use rondo_core::{
    catalog::registry::{AgentSource, GitSource, ObjectSource, PackageSource, SourceKind},
    ids::AgentId,
};

use super::objects::upload;
use crate::commands::remote::{
    client::{Answer, Client},
    print::{Printer, columns},
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the registered and the built-in agents
    Ls,
    /// Register an agent, or a later version of one. It is installed when a run first needs it
    Add(Box<AddArgs>),
    /// Delete one record, by the id that `ls` shows
    Rm {
        /// The record's id
        #[arg(value_parser = |id: &str| id.parse::<AgentId>().map_err(|_| "it is no id; `rondo agents ls` shows those"))]
        id: AgentId,
    },
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("source").required(true).args(["npm", "pip", "git", "object", "file"])))]
pub(crate) struct AddArgs {
    /// The name that loops give as their `agent`
    name: String,
    /// Install it from this npm package
    #[arg(long, value_name = "PACKAGE")]
    npm: Option<String>,
    /// Install it from this Python package
    #[arg(long, value_name = "PACKAGE")]
    pip: Option<String>,
    /// Install it from this git repository
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// Install it from this uploaded object
    #[arg(long, value_name = "ID")]
    object: Option<String>,
    /// Upload this program, tar or tgz as its object
    #[arg(long)]
    file: Option<PathBuf>,
    /// A package's version, or a repository's tag. For an object, it is only a label
    #[arg(long)]
    version: Option<String>,
    /// A branch, tag or commit [default: the version, or else HEAD]
    #[arg(long = "ref", value_name = "REF", conflicts_with_all = ["npm", "pip", "object", "file"])]
    reference: Option<String>,
    /// The registry that has the package [default: the machine's]
    #[arg(long, value_name = "URL", conflicts_with_all = ["git", "object", "file"])]
    registry_url: Option<String>,
    /// A shell line to run after the install. Repeatable
    #[arg(long, value_name = "LINE")]
    setup: Vec<String>,
}

pub(super) async fn run(client: &Client, print: &Printer, command: Command) -> Result<()> {
    match command {
        Command::Ls => {
            let mut agents = client.all("agents").await?;
            agents.extend(client.get::<AgentList>("/agents/list_public").await?.items("agents")?);
            print.table(&agents, columns!(agent: Agent => name, version, id, source))?;
        }
        Command::Add(args) => {
            print.row(&register(client, *args).await?, columns!(agent: Agent => name, version, id))?
        }
        Command::Rm { id } => {
            print.confirmation(&client.call_bare::<Deleted>(Method::POST, &format!("/agents/{id}/delete")).await?)
        }
    }
    Ok(())
}

async fn register(client: &Client, args: AddArgs) -> Result<Answer<Agent>> {
    let AddArgs { name, npm, pip, git, object, file, version, reference, registry_url, setup } = args;
    let agent_setup = Some(setup);
    let empty = |kind| AgentSource { kind, npm: None, pip: None, git: None, object: None };
    // Clap lets exactly one of the five sources through.
    let source = if let Some(package_name) = npm {
        AgentSource { npm: Some(PackageSource { package_name, registry_url, agent_setup }), ..empty(SourceKind::Npm) }
    } else if let Some(package_name) = pip {
        AgentSource { pip: Some(PackageSource { package_name, registry_url, agent_setup }), ..empty(SourceKind::Pip) }
    } else if let Some(repository) = git {
        let reference = reference.or_else(|| version.clone());
        AgentSource { git: Some(GitSource { repository, reference, agent_setup }), ..empty(SourceKind::Git) }
    } else {
        let object_id = match file {
            Some(file) => upload(client, &file).await?.id()?,
            None => object.unwrap_or_default(),
        };
        AgentSource { object: Some(ObjectSource { object_id, agent_setup }), ..empty(SourceKind::Object) }
    };
    client.call(Method::POST, "/agents", &NewAgent { name, version, source: Some(source), is_public: None }).await
}
