//! `rondo orgs`: the operator's commands for the orgs that share a server.

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;
use rondo_api::{CreatedOrg, NewOrg, OrgEdit};
use rondo_core::{budget::Allowance, identity::OrgUsage, money::Usd, text::in_url, units};

use super::{
    client::Client,
    print::{Column, Printer, columns},
};

const COLUMNS: &[Column<OrgUsage>] = columns!(usage: OrgUsage =>
    name = usage.org.name, suspended = usage.org.is_suspended, allowed_usd = usage.org.allowance.usd,
    allowed_tokens = usage.org.allowance.tokens, usd_today, tokens_today,
);

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the orgs, with what each has used today of your model keys
    Ls,
    /// Make an org, and show its admin's key this once
    Add {
        /// The org's name
        name: String,
    },
    /// Set what an org may use of your model keys in a day. With neither flag, it may use nothing
    Cap {
        /// The org's name
        name: String,
        /// Dollars a day
        #[arg(long)]
        usd: Option<Usd>,
        /// Tokens a day
        #[arg(long, value_parser = units::count)]
        tokens: Option<u64>,
    },
    /// End an org's runs, refuse its fires, and lock its keys out
    Suspend {
        /// The org's name
        name: String,
    },
    /// Lift a suspension
    Resume {
        /// The org's name
        name: String,
    },
}

pub(super) async fn run(client: &Client, print: &Printer, command: Command) -> Result<()> {
    let suspension = |is_suspended| OrgEdit { allowance: None, is_suspended: Some(is_suspended) };
    let (name, edit) = match command {
        Command::Ls => return print.table(&client.all("orgs").await?, COLUMNS),
        Command::Add { name } => {
            print.fields(&client.call::<CreatedOrg>(Method::POST, "/orgs", &NewOrg { name }).await?);
            return Ok(());
        }
        Command::Cap { name, usd, tokens } => {
            (name, OrgEdit { allowance: Some(Allowance { usd, tokens }), is_suspended: None })
        }
        Command::Suspend { name } => (name, suspension(true)),
        Command::Resume { name } => (name, suspension(false)),
    };
    print.row(&client.call(Method::PATCH, &format!("/orgs/{}", in_url(&name)), &edit).await?, COLUMNS)
}
