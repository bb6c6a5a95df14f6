//! The `rondo` program. It offers no Rust API.

mod ceilings;
mod cluster;
mod commands;
mod daemon;
mod export;
mod fire_args;
mod foreground;
mod help;
mod invalid_file;
mod join_file;
mod logging;
mod loop_source;
#[cfg(test)]
mod manual;
mod open;
mod private_file;
mod project;
mod retention;
mod shared_settings;
mod show;
mod signals;
mod terminal;

use std::{env, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use rondo_agents::acp;
use rondo_core::{definition, problem::Problem};
use rondo_environments::images;
use rondo_gateway::mcp;
use rondo_runner::manifest;

use crate::{
    commands::{
        backup, carried, check, doctor, gc, import, init, migrate, remote, run, serve, shell, try_loop, worker,
    },
    project::Reach,
};

/// The exit code for bad input, and for anything else that keeps a command from starting its work.
const CANNOT_START: u8 = 2;
/// The place in a command's help of the flags that all commands share, which is after its own.
const SHARED_FLAGS_ORDER: usize = 100;

const FIRST_STEPS: &str = "\
To begin, run these in a git repository:
  rondo doctor                # proves that sandboxes work on this machine
  rondo init                  # writes .rondo/task.md
  rondo run .rondo/task.md    # runs it once

`rondo COMMAND --help` explains a command, with examples.";

/// Runs coding agents unattended: sandboxed, capped and checked.
#[derive(Parser)]
#[command(name = "rondo", version, max_term_width = 100, after_help = FIRST_STEPS)]
struct Cli {
    /// Where Rondo keeps its runs, agents and prices [default: rondo, in your XDG data folder]
    #[arg(long, global = true, env = "RONDO_DATA", value_name = "DIR", hide_env_values = true, display_order = SHARED_FLAGS_ORDER)]
    data: Option<PathBuf>,

    /// The project of the server to act in [default: RONDO_PROJECT, or else your key's]
    #[arg(long, global = true, value_name = "ID", display_order = SHARED_FLAGS_ORDER)]
    project: Option<u32>,

    /// Print the result as JSON
    #[arg(long, global = true, display_order = SHARED_FLAGS_ORDER)]
    json: bool,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a first loop, with the setup and checks that this repository needs
    Init(init::Args),
    /// Validate a loop file, and show its schedule and the most that it can cost
    Check(check::Args),
    /// Print the JSON Schema of a loop file's keys, for editors and validators
    Schema,
    /// Write loop files from a tessl.json, or from PostHog's or Tessl's reply for a loop
    Import(import::Args),
    /// Run a loop's setup and checks on HEAD, with no agent and no model
    Try(try_loop::Args),
    /// Open a shell in the sandbox that a loop would get, or on a run's result
    Shell(shell::Args),
    /// Run a loop once, from HEAD, leaving the checkout untouched
    Run(run::Args),
    /// Start the server, which runs loops on their triggers and serves the web app
    Serve(Box<serve::Args>),
    /// Run sandboxes for a cluster of servers
    Worker(worker::Args),
    /// Move the data folder's installation to PostgreSQL and S3, and verify the copy
    Migrate(migrate::Args),
    /// Write the data folder's installation to one archive. The server may be running
    Backup(backup::BackupArgs),
    /// Fill an empty data folder from a backup
    Restore(backup::RestoreArgs),
    /// Show what takes space in the data folder, and free what has expired
    Gc(gc::Args),
    /// Print all the work that a `carry` loop had kept by an earlier run
    Carried(carried::Args),
    /// Prove on this host that isolation, killing and limits work
    Doctor(doctor::Args),
    #[command(flatten)]
    Remote(remote::Command),
    /// Print a completion script for a shell
    Completions {
        /// The shell that is to read the script
        shell: Shell,
    },
    /// Write the manual's pages into a folder
    #[command(name = "__manual", hide = true)]
    Manual { folder: PathBuf },
    #[command(name = acp::COMMAND, hide = true)]
    Acp { line: String, session: Option<String> },
    #[command(name = acp::RELAY_COMMAND, hide = true)]
    Relay { server: String },
    #[command(name = images::COMMAND, hide = true)]
    PullImage { task: images::Task, image: String },
}

fn main() -> ExitCode {
    // These three start often, and need neither the parser nor any thread.
    let ended = match (env::args_os().nth(1), env::args_os().nth(2)) {
        (Some(command), _) if command == rondo_sandbox::init::ARGUMENT => rondo_sandbox::init::main(),
        (Some(command), Some(repository)) if command == rondo_sandbox::LFS_FILTER => {
            rondo_forge::serve_filter(repository.as_ref()).map(|()| ExitCode::SUCCESS)
        }
        (Some(command), _) if command == manifest::ARGUMENT => {
            manifest::main(&env::args_os().skip(2).map(PathBuf::from).collect::<Vec<_>>()).map(|()| ExitCode::SUCCESS)
        }
        _ => start(parse_arguments()),
    };
    ended.unwrap_or_else(|error| {
        show::error(&error);
        ExitCode::from(CANNOT_START)
    })
}

fn parse_arguments() -> Cli {
    // Clap reports a request for help as an error, so only an error pays for putting the full help together.
    Cli::try_parse()
        .unwrap_or_else(|error| help::add_to(Cli::command()).try_get_matches().err().unwrap_or(error).exit())
}

#[tokio::main]
async fn start(Cli { data, project, json, command }: Cli) -> Result<ExitCode> {
    let reach = match &command {
        Command::Remote(command) if !command.spans_projects() => Reach::Any,
        Command::Run(_) | Command::Try(_) | Command::Shell(_) => Reach::First,
        _ => Reach::Unrelated,
    };
    let project = project::choose(project, reach)?;
    let data = data.map_or_else(default_data_folder, Ok);
    match command {
        Command::Init(args) => init::run(args).await,
        Command::Check(args) => check::run(&args, data.ok().as_deref(), json),
        Command::Schema => {
            show::json(&definition::schema());
            Ok(ExitCode::SUCCESS)
        }
        Command::Import(args) => import::run(&args, json).await,
        Command::Run(args) => run::run(&args, &data?, json).await,
        Command::Try(args) => try_loop::run(&args, &data?, json).await,
        Command::Shell(args) => shell::run(args, &data?).await,
        Command::PullImage { task, image } => images::perform(task, &image).await.map(|()| ExitCode::SUCCESS),
        Command::Serve(args) => serve::run(*args, &data?).await,
        Command::Worker(args) => worker::run(args, &data?).await,
        Command::Migrate(args) => migrate::run(args, &data?, json).await,
        Command::Backup(args) => backup::write(args, &data?, json).await,
        Command::Restore(args) => backup::restore(args, &data?, json).await,
        Command::Gc(args) => gc::run(args, &data?, json).await,
        Command::Carried(args) => carried::run(args, &data?).await,
        Command::Manual { folder } => {
            clap_mangen::generate_to(help::add_to(Cli::command()), folder)?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Doctor(args) => doctor::run(&args, &data?, json).await,
        Command::Remote(command) => remote::run(command, &data?, project, json).await,
        Command::Acp { line, session } => acp::take_turn(&line, session).await.map(|()| ExitCode::SUCCESS),
        Command::Relay { server } => mcp::relay(&server).await.map(|()| ExitCode::SUCCESS),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "rondo", &mut script);
            show::out(String::from_utf8_lossy(&script));
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn default_data_folder() -> Result<PathBuf, Problem> {
    let xdg_folder = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let parent = xdg_folder.or_else(|| Some(env::home_dir()?.join(".local/share")));
    let parent =
        parent.ok_or_else(|| Problem::new("there is no home folder for Rondo's data", "give one with --data"))?;
    Ok(parent.join("rondo"))
}
