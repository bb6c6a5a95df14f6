//! `rondo events`, `rondo sources`, `rondo connections` and `rondo inbox`: what comes in, and who is told.

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;
use rondo_api::{ConnectionTest, EventBody, EventList, NoticeList, NoticeQuery, ReadNotice};
use rondo_core::{
    catalog::CatalogKind, definition::plain_name, events::StoredEvent, ids::EventId, notices::ListedNotice,
};
use serde_json::Value;

use super::{
    catalog::{EntryCommand, run_entry_command},
    client::{Answer, Client, FULL_PAGE},
    print::{Column, Printer, columns},
};
use crate::show;

const UNREAD_COLUMNS: &[Column<ListedNotice>] = columns!(listed: ListedNotice =>
    created_at = listed.notice.created_at, title = listed.notice.title, run_id = listed.notice.run_id,
    text = listed.notice.text.lines().filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" · "),
);
const HISTORY_COLUMNS: &[Column<ListedNotice>] =
    columns!(listed: ListedNotice => created_at = listed.notice.created_at, title = listed.notice.title, messages);

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List, show and send the events that `on` triggers wait for
    #[command(subcommand)]
    Events(Events),
    /// Manage the senders of webhooks, each with a secret of its own
    #[command(subcommand)]
    Sources(EntryCommand),
    /// Connect a forge, Linear, or a service that carries notices
    #[command(
        subcommand,
        after_help = "Saving a connection tests it too. Both `save` and `test` exit with 1 if the test fails."
    )]
    Connections(Connections),
    /// List the unread notices
    Inbox {
        /// List the latest notices instead, with how each was sent
        #[arg(long)]
        all: bool,
        /// Mark those that are listed as read
        #[arg(long)]
        read: bool,
    },
}

#[derive(Subcommand)]
pub(crate) enum Events {
    /// List the latest events
    Ls,
    /// Show an event, with its payload
    Show {
        /// The event's id, as `rondo events ls` shows it
        id: EventId,
    },
    /// Post an event
    Send {
        /// The event's name, such as custom:build.failed
        name: String,
        /// The data that triggers test, and that runs are given
        #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Value>(text))]
        payload: Option<Value>,
    },
}

#[derive(Subcommand)]
pub(crate) enum Connections {
    #[command(flatten)]
    Entry(EntryCommand),
    /// Check that the service answers, and takes the credentials
    Test {
        /// The connection's name
        #[arg(value_parser = plain_name)]
        name: String,
    },
}

/// Runs the command. Gives false if a connection was tested and does not work.
pub(super) async fn run(client: &Client, print: &Printer, command: Command) -> Result<bool> {
    match command {
        Command::Events(command) => events(client, print, command).await?,
        Command::Sources(command) => run_entry_command(client, print, CatalogKind::Source, command).await?,
        Command::Connections(command) => return connections(client, print, command).await,
        Command::Inbox { all, read } => {
            let notices = inbox(client, print, all).await?;
            for notice in notices.iter().filter(|_| read) {
                client.call_bare::<ReadNotice>(Method::POST, &format!("/notices/{}/read", notice.id()?)).await?;
            }
        }
    }
    Ok(true)
}

async fn events(client: &Client, print: &Printer, command: Events) -> Result<()> {
    match command {
        Events::Ls => {
            let page = client.get_with::<EventList>("/events", &FULL_PAGE).await?;
            print.table(&page.items("events")?, columns!(event: StoredEvent => created_at, name, sent_by, id))?;
            for (sender, count) in page.read()?.refused {
                show::note(&format!("{count} events of {sender} have been refused for their rate"));
            }
        }
        Events::Show { id } => print.fields(&client.get::<StoredEvent>(&format!("/events/{id}")).await?),
        Events::Send { name, payload } => {
            let body = EventBody { name, payload: payload.unwrap_or_default() };
            print.row(&client.call(Method::POST, "/events", &body).await?, columns!(event: StoredEvent => name, id))?;
        }
    }
    Ok(())
}

async fn connections(client: &Client, print: &Printer, command: Connections) -> Result<bool> {
    match command {
        Connections::Entry(command) => {
            let saved_name = if let EntryCommand::Save { name, .. } = &command { Some(name.clone()) } else { None };
            run_entry_command(client, print, CatalogKind::Connection, command).await?;
            let Some(name) = saved_name else { return Ok(true) };
            let ConnectionTest { works, error } = test_connection(client, &name).await?.read()?;
            show::note(&error.map_or("it works".into(), |error| format!("it is saved, but {error}")));
            Ok(works)
        }
        Connections::Test { name } => {
            let test = test_connection(client, &name).await?;
            print.fields(&test);
            Ok(test.read()?.works)
        }
    }
}

async fn test_connection(client: &Client, name: &str) -> Result<Answer<ConnectionTest>> {
    client.call_bare(Method::POST, &format!("/connections/{name}/test")).await
}

/// Prints the unread notices, or the latest if `all` is set, and gives those that it printed.
async fn inbox(client: &Client, print: &Printer, all: bool) -> Result<Vec<Answer<ListedNotice>>> {
    let notices = if all {
        client.get_with::<NoticeList>("/notices", &FULL_PAGE).await?.items("notices")?
    } else {
        client.all_where("notices", &NoticeQuery { unread: true }).await?
    };
    print.table(&notices, if all { HISTORY_COLUMNS } else { UNREAD_COLUMNS })?;
    Ok(notices)
}
