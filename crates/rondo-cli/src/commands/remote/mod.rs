//! The commands that work through a server's API.

mod admin;
mod catalog;
mod checkout;
mod client;
mod events;
mod input;
mod local_runs;
mod local_steering;
mod loops;
mod mcp;
mod memory;
mod open;
mod orgs;
mod print;
mod registry;
mod remedies;
mod runs;
mod skills;
mod steering;
mod workers;

use std::{path::Path, process::ExitCode};

use anyhow::Result;
use clap::Subcommand;
use rondo_core::{ids::ProjectId, loops::LoopCommand, problem::Problem};

use self::{
    client::Client,
    loops::{
        apply,
        control::{self, CommandArgs, LoopArg},
        inspect, rehearse, repository,
    },
    print::Printer,
};
use super::serve::{KEY_FILE, stale_key};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Create or update a loop on the server from its file
    Apply(apply::Args),
    /// Show what a loop file would have done in the last days, without running it
    Rehearse(rehearse::Args),
    /// Print a one-time link that signs you in to the web app
    Open,
    /// Offer the server to an assistant, as an MCP server on stdio
    Mcp,
    /// List the server's loops
    Ls,
    /// Show a loop's status, triggers and spend, and the totals of each agent
    Show(LoopArg),
    /// Start a run of a loop now
    #[command(after_help = "Exits with 1 if the fire makes no run, and says why.")]
    Fire(control::FireArgs),
    /// List a loop's recent fires, each with the rule that decided it
    Why(LoopArg),
    /// List a loop's recent runs
    Runs(LoopArg),
    /// Print a run's transcript
    Logs(runs::LogsArgs),
    /// List a run's artifacts, or print one
    Artifacts(runs::ArtifactsArgs),
    /// Make a branch with a run's work in your repository
    Checkout(checkout::Args),
    #[command(flatten)]
    Steering(steering::Command),
    /// End one run, keeping its work
    Cancel {
        /// A run's id, or a loop's name for its live or latest run
        run: String,
    },
    /// Try a run's failed delivery again, from the patch that it kept
    #[command(after_help = "Exits with 1 unless the run is then delivered.")]
    Redeliver {
        /// A run's id, or a loop's name for its latest run
        run: String,
    },
    /// List a loop's pull requests, and what each merged one has cost
    Pulls(LoopArg),
    /// Start no run of a loop until it is resumed
    Pause(CommandArgs),
    /// Make a loop active again
    Resume(CommandArgs),
    /// Finish a loop's running and queued runs, and take no more
    Drain(CommandArgs),
    /// End a loop's runs now, and print a receipt that proves it
    #[command(after_help = "Exits with 1 if the stop is not confirmed. The loop stays stopped until `rondo resume`.")]
    Stop(CommandArgs),
    /// Stop a loop for good, and free its name
    Archive(CommandArgs),
    #[command(flatten)]
    Repository(repository::Command),
    #[command(flatten)]
    Events(events::Command),
    #[command(flatten)]
    Registry(registry::Command),
    #[command(flatten)]
    Catalog(catalog::Command),
    #[command(flatten)]
    Memory(memory::Command),
    #[command(flatten)]
    Admin(admin::Command),
    /// List, create, cap and suspend the orgs that share the server
    Orgs {
        #[command(subcommand)]
        command: Option<orgs::Command>,
    },
    /// List, drain or remove the machines that run sandboxes
    Workers {
        #[command(subcommand)]
        command: Option<workers::Command>,
    },
}

impl Command {
    /// Tells whether the command is about the whole org or server, so that no project bears on it.
    pub(crate) fn spans_projects(&self) -> bool {
        match self {
            Self::Admin(command) => command.spans_projects(),
            other => matches!(other, Self::Orgs { .. } | Self::Workers { .. }),
        }
    }
}

pub(crate) async fn run(command: Command, data: &Path, project: Option<ProjectId>, json: bool) -> Result<ExitCode> {
    let print = &Printer { json };
    // The runs of `rondo run` are in no project, so they are no answer to a question about one.
    if project.is_none()
        && let Some(succeeded) = answer_from_data_folder(&command, data, print).await.map_err(remedies::with_remedy)?
    {
        return Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let uses_key_file = std::env::var_os("RONDO_KEY").is_none();
    match dispatch(command, &Client::new(data)?.in_project(project), print).await {
        Err(error) if uses_key_file && client::is_unauthorized(&error) => Err(stale_key(&data.join(KEY_FILE)).into()),
        done => done.map_err(remedies::with_remedy),
    }
}

/// Answers a command about a run or a loop that no server has. If it is about one, it tells whether it succeeded.
async fn answer_from_data_folder(command: &Command, data: &Path, print: &Printer) -> Result<Option<bool>> {
    let name = match command {
        Command::Runs(LoopArg { name }) => name,
        Command::Logs(args) => &args.run,
        Command::Artifacts(args) => &args.run,
        Command::Checkout(args) => &args.run,
        Command::Steering(command) => command.run_name(),
        _ => return Ok(None),
    };
    let client = Client::new(data);
    let is_unknown_to_server = match &client {
        Ok(client) => client.is_on_this_machine && client.lacks(name).await,
        Err(_) => true,
    };
    let Some(app) = (if is_unknown_to_server { local_runs::open(data).await? } else { None }) else { return Ok(None) };
    let mut to_steer = None;
    let answered = match command {
        Command::Logs(args) => local_runs::logs(&app, print, args).await,
        Command::Artifacts(args) => local_runs::artifacts(&app, print, args).await,
        Command::Checkout(args) => checkout::from_data_folder(&app, print, args).await,
        Command::Steering(command) => local_steering::find(&app, command).await.map(|found| {
            to_steer = found.map(|id| (command, id));
            found.is_some()
        }),
        _ => local_runs::list(&app, print, name).await,
    };
    app.store.close().await;
    if let Some((command, id)) = to_steer {
        return local_steering::run(command, id, data, print).await.map(Some);
    }
    match (answered?, client.map_err(anyhow::Error::downcast::<Problem>)) {
        (false, Err(Ok(no_server))) => Err(Problem::new(
            format!("`rondo run` has made no run or loop `{name}`, and {}", no_server.message),
            format!("check the name, or {}", no_server.remedy),
        )
        .into()),
        (answered, _) => Ok(answered.then_some(true)),
    }
}

async fn dispatch(command: Command, client: &Client, print: &Printer) -> Result<ExitCode> {
    let send_command = async |command, args| control::send_command(client, print, command, args).await;
    let mut succeeded = true;
    match command {
        Command::Apply(args) => apply::run(client, print, &args).await?,
        Command::Rehearse(args) => rehearse::run(client, print, &args).await?,
        Command::Open => open::run(client, print).await?,
        Command::Mcp => mcp::run(client).await?,
        Command::Ls => inspect::list(client, print).await?,
        Command::Show(loop_) => inspect::show(client, print, &loop_.name).await?,
        Command::Fire(args) => succeeded = control::fire(client, print, args).await?,
        Command::Why(loop_) => inspect::fires(client, print, &loop_.name).await?,
        Command::Runs(loop_) => runs::list(client, print, &loop_.name).await?,
        Command::Logs(args) => runs::logs(client, print, &args).await?,
        Command::Artifacts(args) => runs::artifacts(client, print, &args).await?,
        Command::Checkout(args) => checkout::from_server(client, print, &args).await?,
        Command::Steering(command) => succeeded = steering::run(client, print, command).await?,
        Command::Cancel { run } => runs::cancel(client, print, &run).await?,
        Command::Redeliver { run } => succeeded = runs::redeliver(client, print, &run).await?,
        Command::Pulls(loop_) => inspect::pulls(client, print, &loop_.name).await?,
        Command::Pause(args) => succeeded = send_command(LoopCommand::Pause, args).await?,
        Command::Resume(args) => succeeded = send_command(LoopCommand::Resume, args).await?,
        Command::Drain(args) => succeeded = send_command(LoopCommand::Drain, args).await?,
        Command::Stop(args) => succeeded = send_command(LoopCommand::Stop, args).await?,
        Command::Archive(args) => succeeded = send_command(LoopCommand::Archive, args).await?,
        Command::Repository(command) => succeeded = repository::run(client, print, command).await?,
        Command::Events(command) => succeeded = events::run(client, print, command).await?,
        Command::Registry(command) => registry::run(client, print, command).await?,
        Command::Catalog(command) => catalog::run(client, print, command).await?,
        Command::Memory(command) => memory::run(client, print, command).await?,
        Command::Workers { command } => workers::run(client, print, command.unwrap_or(workers::Command::Ls)).await?,
        Command::Orgs { command } => orgs::run(client, print, command.unwrap_or(orgs::Command::Ls)).await?,
        Command::Admin(command) => admin::run(client, print, command).await?,
    }
    Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
