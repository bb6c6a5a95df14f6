//! `rondo secrets`: the project's secrets, which can be written but never read.

use std::{
    io::{self, IsTerminal},
    path::Path,
};

use anyhow::{Result, bail};
use clap::Subcommand;
use reqwest::Method;
use rondo_api::SecretSharing;
use rondo_compat::runloop::secrets::{New as NewSecret, UncheckedValue, Update, View as Secret};
use rondo_core::{
    catalog::registry::SecretShares,
    definition::variable_name,
    ids::ProjectId,
    models::provider::Provider,
    problem::Problem,
    text::{self, in_url},
};

use crate::{
    commands::remote::{
        client::{Answer, Client, is_not_found},
        input::read_input,
        print::{Column, Printer, columns},
    },
    show,
};

const COLUMNS: &[Column<Secret>] = columns!(secret: Secret => name, id);

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the secrets' names
    Ls,
    /// Make or change a secret, whose value is read from stdin
    Set {
        /// The secret's name, which is also the name of its variable in a sandbox
        #[arg(value_parser = variable_name)]
        name: String,
    },
    /// Show the other projects that may use a secret, or choose them
    Share {
        /// The secret's name
        name: String,
        /// The ids of all the projects to share it with
        #[arg(value_delimiter = ',')]
        projects: Vec<u32>,
        /// Share it with no project
        #[arg(long, conflicts_with = "projects")]
        none: bool,
    },
    /// Delete a secret
    Rm {
        /// The secret's name
        name: String,
    },
}

pub(super) async fn run(client: &Client, print: &Printer, command: Command) -> Result<()> {
    let secret = match command {
        Command::Ls => return print.table(&client.all("secrets").await?, COLUMNS),
        Command::Set { name } => {
            let saved = update_or_create(client, &name, &read_secret(&name)?).await?;
            if let Some(provider) =
                [Provider::Anthropic, Provider::Openai].into_iter().find(|it| it.key_variable() == name)
            {
                show::note(&format!(
                    "runs now use this key, and none of the server's own settings for that provider; if the key is \
                     a router's, save {} too",
                    provider.url_variable()
                ));
            }
            saved
        }
        Command::Share { name, projects, none } => {
            let path = format!("/secret_shares/{}", in_url(&name));
            let sharing = SecretSharing { shared_with: projects.into_iter().map(ProjectId).collect() };
            let shares = match none || !sharing.shared_with.is_empty() {
                true => client.call::<SecretShares>(Method::PUT, &path, &sharing).await?,
                false => client.get(&path).await?,
            };
            print.fields(&shares);
            return Ok(());
        }
        Command::Rm { name } => client.call_bare(Method::POST, &format!("/secrets/{}/delete", in_url(&name))).await?,
    };
    print.row(&secret, COLUMNS)
}

async fn update_or_create(client: &Client, name: &str, value: &str) -> Result<Answer<Secret>> {
    let value = || UncheckedValue(value.into());
    match client.call(Method::POST, &format!("/secrets/{name}"), &Update { value: value() }).await {
        Err(error) if is_not_found(&error) => {
            client.call(Method::POST, "/secrets", &NewSecret { name: name.to_owned(), value: value() }).await
        }
        updated => updated,
    }
}

/// Reads the value from the terminal or from stdin. An argument would show in `ps` and in the shell's history.
fn read_secret(name: &str) -> Result<String> {
    let value = if io::stdin().is_terminal() {
        let terminal = console::Term::stderr();
        terminal.write_str(&format!("The value of {name}: "))?;
        terminal.read_secure_line()?
    } else {
        text::decode(&read_input(Path::new("-"))?)?
    };
    match value.trim_end_matches('\n') {
        "" => bail!(Problem::new(
            "the value is empty",
            format!("give it on stdin, as in `rondo secrets set {name} < FILE`")
        )),
        value => Ok(value.to_owned()),
    }
}
