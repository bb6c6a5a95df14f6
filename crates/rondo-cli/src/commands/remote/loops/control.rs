//! `rondo fire`, and the commands that change a loop's status: `pause`, `resume`, `drain`, `stop` and `archive`.

use anyhow::Result;
use reqwest::Method;
use rondo_api::{ChangedLoop, CommandBody, FireBody, LoopView, StopReceipt};
use rondo_core::{
    fire::Fire,
    loops::{LoopCommand, LoopStatus},
};

use crate::{
    commands::remote::{
        client::Client,
        print::{Printer, columns},
        remedies,
    },
    fire_args::FireValues,
    show,
};

#[derive(clap::Args)]
pub(crate) struct LoopArg {
    /// The loop's name or id. Where loops share a name, put the repository first, as in billing/nightly
    #[arg(value_name = "LOOP")]
    pub(crate) name: String,
}

#[derive(clap::Args)]
pub(crate) struct CommandArgs {
    #[command(flatten)]
    loop_: LoopArg,
    /// Why, for whoever looks at the loop later
    #[arg(long)]
    reason: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct FireArgs {
    #[command(flatten)]
    loop_: LoopArg,
    #[command(flatten)]
    values: FireValues,
}

/// Asks for a run, and tells whether one came of it.
pub(crate) async fn fire(client: &Client, print: &Printer, args: FireArgs) -> Result<bool> {
    let path = format!("{}/fires", client.loop_path(&args.loop_.name).await?);
    let body =
        FireBody { payload: args.values.payload, inputs: Some(args.values.inputs.into_iter().collect()), with: None };
    let fire = client.call::<Fire>(Method::POST, &path, &body).await?;
    print.fields(&fire);
    let Fire { admission, run_id, .. } = fire.read()?;
    if let Some(remedy) = remedies::for_fire(admission.reason, &args.loop_.name) {
        show::fix(&remedy);
    }
    Ok(run_id.is_some())
}

/// Sends a command to a loop. Gives false for a stop that is not confirmed.
pub(crate) async fn send_command(
    client: &Client,
    print: &Printer,
    command: LoopCommand,
    args: CommandArgs,
) -> Result<bool> {
    let path = format!("{}/{command}", client.loop_path(&args.loop_.name).await?);
    let body = CommandBody { reason: args.reason };
    if command == LoopCommand::Stop {
        let answer = client.call(Method::POST, &path, &body).await?;
        print.fields(&answer);
        let StopReceipt(receipt) = answer.read()?;
        return Ok(receipt.is_none_or(|receipt| receipt.confirmed));
    }
    let columns = columns!(loop_: ChangedLoop => name = visible(loop_).map(|view| view.keys.get("name")), status = shown_status(loop_));
    print.row(&client.call(Method::POST, &path, &body).await?, columns)?;
    Ok(true)
}

/// Gives the changed loop, unless the caller may not read it.
pub(super) fn visible(changed: &ChangedLoop) -> Option<&LoopView> {
    match changed {
        ChangedLoop::Visible(view) => Some(view),
        ChangedLoop::Hidden { .. } => None,
    }
}

/// Gives the status, or the word `archived` for a loop that has been stopped for good.
fn shown_status(changed: &ChangedLoop) -> String {
    if visible(changed).is_some_and(|view| view.archived) { "archived".into() } else { status(changed).to_string() }
}

pub(super) fn status(changed: &ChangedLoop) -> LoopStatus {
    match changed {
        ChangedLoop::Visible(view) => view.status,
        ChangedLoop::Hidden { status, .. } => *status,
    }
}
