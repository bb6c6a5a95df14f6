//! The commands that direct a run: `reply`, `approve`, `reject` and `deliver`. This file has their arguments, and sends
//! them to a server.

use std::io;

use anyhow::{Context, Result, bail};
use clap::Subcommand;
use reqwest::Method;
use rondo_api::{DecisionBody, MessageBody};
use rondo_core::{
    fire::Fire,
    problem::Problem,
    run::{PATCH, Run, RunStatus, approval::Approval},
    text::in_url,
};

use super::{
    client::{Answer, Client, send},
    print::{Printer, columns},
    runs::report_delivery,
};
use crate::show;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Answer or steer a run's agent, or continue a finished run
    #[command(after_help = "Exits with 1 if the message is refused.")]
    Reply {
        /// A run's id, or a loop's name for its live or latest run
        run: String,
        /// What the agent is to be told, or - to read that from stdin
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Let a waiting run go on to its next stage or to its delivery
    #[command(after_help = "Exits with 1 if the approved result is not delivered.")]
    Approve {
        #[command(flatten)]
        target: Target,
        /// What the agents of the later stages are to keep in mind, or - to read that from stdin
        text: Option<String>,
        /// Only show the patch or the plan, the evidence and the writes
        #[arg(long, conflicts_with_all = ["digest", "text"])]
        show: bool,
    },
    /// End a waiting run and keep its patch, or send it back with a message
    Reject {
        #[command(flatten)]
        target: Target,
        /// What the agent is to change, or - to read that from stdin
        text: Option<String>,
    },
    /// Offer a finished run's checked patch as a pull request
    #[command(after_help = "Exits with 1 unless the patch is then delivered.")]
    Deliver {
        /// A run's id, or a loop's name for its latest run
        run: String,
    },
}

#[derive(clap::Args)]
pub(crate) struct Target {
    /// A run's id, or a loop's name for its one waiting run
    pub(super) run: String,
    /// Decide only if the result is still the one that `rondo approve --show` gave this digest for
    #[arg(long)]
    pub(super) digest: Option<String>,
}

impl Command {
    /// Gives the argument that names the run.
    pub(super) fn run_name(&self) -> &str {
        match self {
            Self::Reply { run, .. } | Self::Deliver { run } => run,
            Self::Approve { target, .. } | Self::Reject { target, .. } => &target.run,
        }
    }
}

/// Tells whether the command has done what it was asked.
pub(super) async fn run(client: &Client, print: &Printer, command: Command) -> Result<bool> {
    let found = match &command {
        Command::Approve { target, .. } | Command::Reject { target, .. } => {
            client.find_waiting_run(&target.run).await?
        }
        Command::Reply { run, .. } | Command::Deliver { run } => client.find_run(run).await?,
    };
    let path = format!("/runs/{}", found.id()?);
    match command {
        Command::Reply { text, .. } => {
            let body = MessageBody { text: read_text(&text)? };
            print_fire(print, &client.call(Method::POST, &format!("{path}/messages"), &body).await?)
        }
        Command::Approve { show: true, .. } => {
            let read = async |name: &str| {
                let name: Vec<_> = name.split('/').map(in_url).collect();
                let request = client.request(Method::GET, &format!("{path}/artifacts/{}", name.join("/")));
                Ok(send(request).await?.bytes().await?.into())
            };
            print_waiting(print, &found, read).await.map(|()| true)
        }
        Command::Approve { target, text, .. } => {
            let body = DecisionBody { text: text.as_deref().map(read_text).transpose()?, digest: target.digest };
            let approved = client.call::<Run>(Method::POST, &format!("{path}/approve"), &body).await?;
            if found.read()?.waits_between_stages() {
                return print.row(&approved, columns!(run: Run => id, status)).map(|()| true);
            }
            report_delivery(client, print, &path).await
        }
        Command::Reject { target, text } => {
            let body = DecisionBody { text: text.as_deref().map(read_text).transpose()?, digest: target.digest };
            let rejected = client.call(Method::POST, &format!("{path}/reject"), &body).await?;
            print.row(&rejected, columns!(run: Run => id, status, outcome, detail)).map(|()| true)
        }
        Command::Deliver { .. } => {
            send(client.request(Method::POST, &format!("{path}/deliver"))).await?;
            report_delivery(client, print, &path).await
        }
    }
}

pub(super) fn read_text(argument: &str) -> Result<String> {
    Ok(if argument == "-" {
        io::read_to_string(io::stdin()).context("the message cannot be read from stdin")?
    } else {
        argument.to_owned()
    })
}

/// Prints what became of a message, and tells whether a run has taken it.
pub(super) fn print_fire(print: &Printer, fire: &Answer<Fire>) -> Result<bool> {
    let columns = columns!(fire: Fire => verdict = fire.admission.verdict, run_id, detail = fire.admission.detail);
    print.row(fire, columns)?;
    Ok(fire.read()?.run_id.is_some())
}

/// Prints what a run waits with. `read` gives the bytes of one of its artifacts.
pub(super) async fn print_waiting(
    print: &Printer,
    answer: &Answer<Run>,
    read: impl AsyncFn(&str) -> Result<Vec<u8>>,
) -> Result<()> {
    let run = answer.read()?;
    let approval: Option<&Approval> = run.approval.as_ref().filter(|_| run.status == RunStatus::Waiting);
    match approval {
        None if run.status != RunStatus::Finished => bail!(Problem::new(
            format!("the run is {}, and waits for no approval yet", run.status),
            "try again once `rondo runs LOOP` shows it as waiting"
        )),
        None => bail!(Problem::new(
            format!("the run is {}, and waits for no approval", run.status),
            "`rondo runs LOOP` lists the others"
        )),
        Some(_) if print.json => show::json(answer),
        Some(approval) => {
            let patch = if run.changes.files_changed > 0 { read(PATCH).await? } else { Vec::new() };
            let mut texts = Vec::new();
            for file in run.files_to_approve() {
                texts.push((file.name.clone(), String::from_utf8_lossy(&read(&file.name).await?).into_owned()));
            }
            show::waiting_result(&run, approval, &patch, &texts);
        }
    }
    Ok(())
}
