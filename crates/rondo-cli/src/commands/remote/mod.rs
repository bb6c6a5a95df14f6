//! The commands that work through a server's API.

mod admin;
mod apply;
mod client;
mod doors;
mod equipment;
mod events;
mod memory;
mod print;
mod registry;
mod rehearse;
mod repository;
mod runs;
mod workers;

use std::{fs::File, io::Read, path::Path, process::ExitCode};

use anyhow::{Context, Result};
use clap::Subcommand;
use reqwest::Method;
use rondo_core::{definition::LARGEST_FILE, loops::LoopCommand};
use serde_json::{Value, json};

use self::{client::Client, print::Printer};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make or update the served loop that a file describes, on the file's own repository
    Apply(apply::Args),
    /// Replay past events and slots through a file, with no sandbox or model, and show what would have run
    Rehearse(rehearse::Args),
    /// Print a one-time link that signs you in to the web app
    Open,
    /// Offer the server to an assistant, as an MCP server on stdio
    Mcp,
    /// List the served loops
    Ls,
    /// Show a served loop
    Show(Target),
    /// Ask for a run. Exits with 1 if none comes of it
    Fire {
        #[command(flatten)]
        target: Target,
        /// JSON for the agent's prompt
        #[arg(long, value_parser = |text: &str| serde_json::from_str::<Value>(text))]
        payload: Option<Value>,
        /// Set one of the loop's inputs for this run
        #[arg(long = "input", value_name = "NAME=VALUE", value_parser = name_and_value)]
        inputs: Vec<(String, String)>,
    },
    /// List a loop's recent fires, each with the rule that decided it
    Why(Target),
    /// List a loop's recent runs
    Runs(Target),
    /// Print a run's transcript
    Logs(runs::Logs),
    /// List a run's artifacts, or print one
    Artifacts(runs::Artifacts),
    /// End one run, keeping its work
    Cancel {
        /// A run's id, or a loop's name for its live or latest run
        run: String,
    },
    /// Try a run's delivery again, with no model call. Exits with 1 unless it is then delivered
    Redeliver {
        /// A run's id, or a loop's name for its latest run
        run: String,
    },
    /// List a loop's pull requests, and what each merged one has cost
    Pulls(Target),
    /// Start no run of a loop until it is resumed
    Pause(Ordered),
    /// Make a loop active again
    Resume(Ordered),
    /// Finish a loop's running and queued runs, and take no more
    Drain(Ordered),
    /// End a loop's runs now, and print the receipt. Exits with 1 if that is not confirmed
    Stop(Ordered),
    /// Stop a loop for good, and free its name
    Archive(Ordered),
    #[command(flatten)]
    Repository(repository::Command),
    #[command(flatten)]
    Events(events::Command),
    #[command(flatten)]
    Registry(registry::Command),
    #[command(flatten)]
    Equipment(equipment::Command),
    #[command(flatten)]
    Memory(memory::Command),
    #[command(flatten)]
    Admin(admin::Command),
    /// List, drain or remove the machines that run sandboxes
    Workers {
        #[command(subcommand)]
        command: Option<workers::Command>,
    },
}

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The loop's name or id
    #[arg(value_name = "LOOP")]
    name: String,
}

#[derive(clap::Args)]
pub(crate) struct Ordered {
    #[command(flatten)]
    target: Target,
    /// Why, for whoever looks at the loop later
    #[arg(long)]
    reason: Option<String>,
}

pub(crate) async fn run(command: Command, data: &Path, json: bool) -> Result<ExitCode> {
    let client = &Client::new(data)?;
    let print = &Printer { json };
    let path = async |target: &Target| anyhow::Ok(format!("/loops/{}", client.loop_id(&target.name).await?));
    let give = async |order: LoopCommand, Ordered { target, reason }: Ordered| {
        let answer =
            client.call(Method::POST, &format!("{}/{order}", path(&target).await?), json!({"reason": reason})).await?;
        if order == LoopCommand::Stop {
            print.fields(&answer)
        } else {
            print.row(&answer, "name status")
        }
        anyhow::Ok(answer["confirmed"] != false)
    };
    let mut is_good = true;
    match command {
        Command::Apply(args) => apply::run(client, print, &args).await?,
        Command::Rehearse(args) => rehearse::run(client, print, &args).await?,
        Command::Open => doors::open(client, print).await?,
        Command::Mcp => doors::mcp(client).await?,
        Command::Ls => {
            print.table(&client.all("loops").await?, "name status finished_runs next_slot status_reason awaits")
        }
        Command::Show(target) => print.fields(&client.get(&path(&target).await?).await?),
        Command::Fire { target, payload, inputs } => {
            let body = json!({"payload": payload, "inputs": Value::from_iter(inputs)});
            let fire = client.call(Method::POST, &format!("{}/fires", path(&target).await?), body).await?;
            print.fields(&fire);
            is_good = fire["run_id"].is_string();
        }
        Command::Why(target) => {
            let fires = client.page(&format!("{}/fires", path(&target).await?), "fires").await?;
            print.table(&fires, "created_at source fired_by verdict reason count detail run_id");
        }
        Command::Runs(target) => {
            let runs = client.page(&format!("/runs?loop_id={}", client.loop_id(&target.name).await?), "runs").await?;
            print.table(&runs, "id created_at status outcome detail attention awaits");
        }
        Command::Logs(logs) => runs::logs(client, print, &logs).await?,
        Command::Artifacts(artifacts) => runs::artifacts(client, print, &artifacts).await?,
        Command::Cancel { run } => runs::cancel(client, print, &run).await?,
        Command::Redeliver { run } => is_good = runs::redeliver(client, print, &run).await?,
        Command::Pulls(target) => runs::pulls(client, print, &path(&target).await?).await?,
        Command::Pause(ordered) => is_good = give(LoopCommand::Pause, ordered).await?,
        Command::Resume(ordered) => is_good = give(LoopCommand::Resume, ordered).await?,
        Command::Drain(ordered) => is_good = give(LoopCommand::Drain, ordered).await?,
        Command::Stop(ordered) => is_good = give(LoopCommand::Stop, ordered).await?,
        Command::Archive(ordered) => is_good = give(LoopCommand::Archive, ordered).await?,
        Command::Repository(command) => is_good = repository::run(client, print, command).await?,
        Command::Events(command) => is_good = events::run(client, print, command).await?,
        Command::Registry(command) => registry::run(client, print, command).await?,
        Command::Equipment(command) => equipment::run(client, print, command).await?,
        Command::Memory(command) => memory::run(client, print, command).await?,
        Command::Workers { command } => workers::run(client, print, command.unwrap_or(workers::Command::Ls)).await?,
        Command::Admin(command) => admin::run(client, print, command).await?,
    }
    Ok(if is_good { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write NAME=VALUE")
}

/// A file, or stdin for `-`. It stops one byte past the limit, which whatever reads the bytes then refuses.
fn read_input(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = match path == Path::new("-") {
        true => std::io::stdin().take(LARGEST_FILE + 1).read_to_end(&mut bytes),
        false => File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)),
    };
    read.map(|_| bytes).with_context(|| format!("cannot read {}", path.display()))
}
