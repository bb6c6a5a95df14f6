//! Carries out `reply`, `approve`, `reject` and `deliver` for a run of `rondo run`. No server has such a run, so whatever
//! follows happens here, in the foreground.

use std::path::Path;

use anyhow::Result;
use rondo_app::{
    App,
    resources::resolve,
    runs::{self, artifacts},
    steering::approvals::Decision,
};
use rondo_core::{
    identity::access::Denied,
    ids::RunId,
    run::{Run, RunStatus},
};
use rondo_runner::{Control, Fired, Runner};

use super::{
    client::{Answer, only_waiting},
    print::Printer,
    steering::{Command, print_fire, print_waiting, read_text},
};
use crate::{
    foreground::{open_in_foreground, recover, with_progress},
    show,
};

/// Finds the foreground run that a command names. A served run is for its server to direct.
pub(super) async fn find(app: &App, command: &Command) -> Result<Option<RunId>> {
    let name = command.run_name();
    let Some(run) = runs::local::find(app, name).await? else { return Ok(None) };
    if runs::load(app, run.id).await?.home.is_served() {
        return Ok(None);
    }
    if name.parse::<RunId>() == Ok(run.id) || !matches!(command, Command::Approve { .. } | Command::Reject { .. }) {
        return Ok(Some(run.id));
    }
    Ok(Some(only_waiting(name, runs::local::waiting(app, run.loop_id).await?)?.unwrap_or(run.id)))
}

/// Tells whether the command has done what it was asked.
pub(super) async fn run(command: &Command, id: RunId, data: &Path, print: &Printer) -> Result<bool> {
    let runner = open_in_foreground(data).await?;
    recover(&runner).await;
    let done = carry_out(&runner, command, id, print).await;
    runner.close().await;
    done
}

async fn carry_out(runner: &Runner, command: &Command, id: RunId, print: &Printer) -> Result<bool> {
    let app = &runner.app;
    let text = match command {
        Command::Approve { show: true, .. } => {
            let read = async |name: &str| Ok(artifacts::open(app, id, name, 0).await?.read(u64::MAX).await?);
            return print_waiting(print, &Answer::of(&runs::view(app, id).await?), read).await.map(|()| true);
        }
        Command::Reply { text, .. }
        | Command::Approve { text: Some(text), .. }
        | Command::Reject { text: Some(text), .. } => Some(read_text(text)?),
        Command::Approve { .. } | Command::Reject { .. } | Command::Deliver { .. } => None,
    };
    let run = runs::load(app, id).await?;
    let control = Control::default();
    let fired = with_progress(&control, async {
        let starts_an_agent = match command {
            Command::Approve { .. } => run.progress.is_at_approval_stage(&run.definition),
            Command::Reply { .. } | Command::Reject { .. } | Command::Deliver { .. } => text.is_some(),
        };
        if starts_an_agent {
            check_agent_can_start(runner, id, &control).await?;
        }
        match command {
            Command::Reply { .. } => runner.reply(&run, text.as_deref().unwrap_or_default(), control.clone()).await,
            Command::Approve { target, .. } | Command::Reject { target, .. } => {
                let is_approved = matches!(command, Command::Approve { .. });
                let decision = Decision { is_approved, text: text.as_deref(), digest: target.digest.as_deref() };
                runner.decide(id, decision, control.clone()).await
            }
            Command::Deliver { .. } => runner.deliver(&run, control.clone()).await,
        }
    });
    match fired.await? {
        Fired::NotRun(fire) => print_fire(print, &Answer::of(&fire)),
        Fired::Ran(ended) => {
            print_result(runner, print, &ended, run.base.as_ref().map(|base| base.repo.as_path()));
            let was_only_to_end = matches!(command, Command::Reject { text: None, .. });
            Ok(was_only_to_end || ended.outcome.is_some_and(|outcome| outcome.is_good()))
        }
    }
}

/// Finds a missing key or secret before a message is stored, unless the process that has the run is to take it.
async fn check_agent_can_start(runner: &Runner, id: RunId, control: &Control) -> Result<()> {
    let latest = runs::view(&runner.app, id).await?.continued_by.unwrap_or(id);
    let run = runs::load(&runner.app, latest).await?;
    if run.status == RunStatus::Running {
        return Ok(());
    }
    let resources = resolve::for_foreground(&runner.app, &run.definition).await?.map_err(Denied::Invalid)?;
    runner.preflight(&run.definition, &resources, control).await
}

fn print_result(runner: &Runner, print: &Printer, run: &Run, repo: Option<&Path>) {
    if print.json {
        return show::json(run);
    }
    let elsewhere = repo.filter(|repo| std::env::current_dir().is_ok_and(|here| here != *repo));
    show::run_result(run, &runner.artifacts_of(run.id), elsewhere);
}
