//! `rondo agents`, `rondo objects` and `rondo secrets`.

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use clap::{ArgGroup, Subcommand};
use reqwest::Method;
use rondo_core::{
    catalog::registry::ObjectFormat,
    definition::variable_name,
    ids::AgentId,
    problem::Problem,
    text::{self, in_url},
};
use serde_json::{Value, json};

use super::{
    client::{Client, id_of, is_not_found, send},
    print::Printer,
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// The agents that the org has registered
    #[command(subcommand)]
    Agents(Agents),
    /// Uploaded files, from which agents can be installed
    #[command(subcommand)]
    Objects(Objects),
    /// The org's secrets, which can be written but never read
    #[command(subcommand)]
    Secrets(Secrets),
}

#[derive(Subcommand)]
pub(crate) enum Agents {
    /// List the registered and the built-in agents
    Ls,
    /// Register an agent, or a later version of one. It is installed when a run first needs it
    Add(Box<NewAgent>),
    /// Delete one record, by the id that `ls` shows
    Rm {
        #[arg(value_parser = |id: &str| id.parse::<AgentId>().map_err(|_| "it is no id; `rondo agents ls` shows those"))]
        id: AgentId,
    },
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("source").required(true).args(["npm", "pip", "git", "object", "file"])))]
pub(crate) struct NewAgent {
    name: String,
    #[arg(long, value_name = "PACKAGE")]
    npm: Option<String>,
    #[arg(long, value_name = "PACKAGE")]
    pip: Option<String>,
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    #[arg(long, value_name = "ID")]
    object: Option<String>,
    /// Upload this program, tar or tgz as its object
    #[arg(long)]
    file: Option<PathBuf>,
    /// It pins a package, and is a label otherwise
    #[arg(long)]
    version: Option<String>,
    /// A branch, tag or commit [default: HEAD]
    #[arg(long = "ref", value_name = "REF", conflicts_with_all = ["npm", "pip", "object", "file"])]
    reference: Option<String>,
    #[arg(long, value_name = "URL", conflicts_with_all = ["git", "object", "file"])]
    registry_url: Option<String>,
    /// A shell line to run after the install. Repeatable
    #[arg(long, value_name = "LINE")]
    setup: Vec<String>,
}

#[derive(Subcommand)]
pub(crate) enum Objects {
    /// List the objects
    Ls,
    /// Upload a file. Its ending tells whether it is an archive
    Upload { file: PathBuf },
    /// Print an object's bytes
    Download { id: String },
    /// Delete an object
    Rm { id: String },
}

#[derive(Subcommand)]
pub(crate) enum Secrets {
    /// List the secrets' names
    Ls,
    /// Make or change a secret, whose value is read from stdin
    Set {
        #[arg(value_parser = variable_name)]
        name: String,
    },
    /// Delete a secret
    Rm { name: String },
}

pub(super) async fn run(client: &Client, print: &Printer, command: Command) -> Result<()> {
    let delete = async |plural: &str, which: &str| {
        client.call(Method::POST, &format!("/{plural}/{}/delete", in_url(which)), json!({})).await
    };
    match command {
        Command::Agents(Agents::Ls) => {
            let mut agents = client.all("agents").await?;
            agents.extend(client.get("/agents/list_public").await?["agents"].as_array().into_iter().flatten().cloned());
            print.table(&agents, "name version id source");
        }
        Command::Agents(Agents::Add(new)) => print.row(&register(client, *new).await?, "name version id"),
        Command::Agents(Agents::Rm { id }) => print.fields(&delete("agents", &id.to_string()).await?),
        Command::Objects(Objects::Ls) => {
            print.table(&client.all("objects").await?, "name content_type size_bytes state id")
        }
        Command::Objects(Objects::Upload { file }) => {
            print.row(&upload(client, &file).await?, "name content_type size_bytes id")
        }
        Command::Objects(Objects::Download { id }) => {
            let signed = client.get(&format!("/objects/{}/download", in_url(&id))).await?;
            print.bytes(send(client.signed(Method::GET, &signed["download_url"])).await?).await?;
        }
        Command::Objects(Objects::Rm { id }) => print.row(&delete("objects", &id).await?, "name state id"),
        Command::Secrets(Secrets::Ls) => print.table(&client.all("secrets").await?, "name id"),
        Command::Secrets(Secrets::Set { name }) => {
            let value = read_secret(&name)?;
            let saved = match client.call(Method::POST, &format!("/secrets/{name}"), json!({"value": value})).await {
                Err(error) if is_not_found(&error) => {
                    client.call(Method::POST, "/secrets", json!({"name": name, "value": value})).await
                }
                updated => updated,
            };
            print.row(&saved?, "name id");
        }
        Command::Secrets(Secrets::Rm { name }) => print.row(&delete("secrets", &name).await?, "name id"),
    }
    Ok(())
}

async fn register(client: &Client, new: NewAgent) -> Result<Value> {
    let package = |name: String| json!({"package_name": name, "registry_url": new.registry_url});
    let (kind, mut part) = match (new.npm, new.pip, new.git, new.file) {
        (Some(name), ..) => ("npm", package(name)),
        (_, Some(name), ..) => ("pip", package(name)),
        (_, _, Some(repository), _) => ("git", json!({"repository": repository, "ref": new.reference})),
        (.., Some(file)) => ("object", json!({"object_id": id_of(&upload(client, &file).await?)})),
        _ => ("object", json!({"object_id": new.object})),
    };
    part["agent_setup"] = new.setup.into();
    let agent = json!({"name": new.name, "version": new.version, "source": {"type": kind, kind: part}});
    client.call(Method::POST, "/agents", agent).await
}

async fn upload(client: &Client, path: &Path) -> Result<Value> {
    let file = tokio::fs::File::open(path).await.with_context(|| format!("cannot read {}", path.display()))?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let size = file.metadata().await?;
    if size.is_dir() || name.to_lowercase().ends_with(".zip") {
        bail!(Problem::new(
            format!("{} is a folder or a zip file", path.display()),
            "pack the files with `tar -czf FILE.tgz -C FOLDER .`"
        ));
    }
    let endings = [
        (".tar", ObjectFormat::Tar),
        (".tgz", ObjectFormat::Tgz),
        (".tar.gz", ObjectFormat::Tgz),
        (".gz", ObjectFormat::Gzip),
    ];
    let packing = endings.into_iter().find(|(ending, _)| name.to_lowercase().ends_with(ending));
    let new = json!({"name": name, "content_type": packing.map_or(ObjectFormat::Binary, |(_, packing)| packing)});
    let object = client.call(Method::POST, "/objects", new).await?;
    send(client.signed(Method::PUT, &object["upload_url"]).body(file)).await?;
    client.call(Method::POST, &format!("/objects/{}/complete", id_of(&object)), json!({})).await
}

/// Never from an argument, which other users and the shell's history could see.
fn read_secret(name: &str) -> Result<String> {
    let value = if io::stdin().is_terminal() {
        let terminal = console::Term::stderr();
        terminal.write_str(&format!("The value of {name}: "))?;
        terminal.read_secure_line()?
    } else {
        text::decode(&super::read_input(Path::new("-"))?)?
    };
    match value.trim_end_matches('\n') {
        "" => bail!(Problem::new(
            "the value is empty",
            format!("give it on stdin, as in `rondo secrets set {name} < FILE`")
        )),
        value => Ok(value.to_owned()),
    }
}
