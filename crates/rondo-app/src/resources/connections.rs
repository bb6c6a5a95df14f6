//! Finds the connection that suits a repository or a destination, and those that a loop would lack.

use std::{str::FromStr, sync::Arc};

use rondo_core::{
    catalog::CatalogKind,
    definition::{Accounts, Connection, Destination, ForgeConnection, missing_account},
    events::{ForgeKind, is_from_a_forge, is_polled, kind_of, source_of},
    identity::access::Denied,
    ids::ProjectId,
    loops::Loop,
    problem::Problem,
};
use rondo_forge::ClientFactory;
use rondo_gateway::client_for;
use rondo_store::{
    Conn,
    catalog::entries::{self, StoredEntry},
};
use url::Url;

use crate::{App, Result};

pub(crate) const SAVE_ONE: &str = "`rondo connections save NAME FILE` makes one";

pub struct Saved<T = Connection> {
    pub name: String,
    pub connection: T,
    /// Whether the operator saved it, so that it may be at a private address.
    pub is_operators: bool,
}

pub async fn named(app: &App, project: ProjectId, name: &str) -> Result<Option<Saved>> {
    entries::find(&mut app.read(), project, CatalogKind::Connection, name).await?.map(parse).transpose()
}

/// Lists a project's connections in the order of their names, which decides where several suit.
pub(crate) async fn all(db: &mut Conn, project: ProjectId) -> Result<Vec<Saved>> {
    let stored = entries::list(db, project, CatalogKind::Connection).await?;
    let log = |error: &_| tracing::error!(%project, "a saved connection is passed over: {error:#}");
    Ok(stored.into_iter().filter_map(|stored| parse(stored).inspect_err(log).ok()).collect())
}

pub(crate) async fn for_destination(app: &App, project: ProjectId, to: &Destination) -> Result<Result<Saved, Problem>> {
    let all = all(&mut app.read(), project).await?;
    Ok(all.into_iter().find(|saved| saved.connection.carries(&saved.name, to)).ok_or_else(|| no_connection_for(to)))
}

pub(crate) async fn for_repo(app: &App, project: ProjectId, repo: &str) -> Result<Option<Saved<ForgeConnection>>> {
    if !repo.contains("://") {
        return Ok(None);
    }
    Ok(forge_among(&all(&mut app.read(), project).await?, repo))
}

/// Lists the addresses of the forges that a project is connected to.
pub(crate) async fn forge_addresses(app: &App, project: ProjectId) -> Result<Vec<Url>> {
    let all = all(&mut app.read(), project).await?;
    let address = |saved: Saved| if let Connection::Forge(forge) = saved.connection { Some(forge.url) } else { None };
    Ok(all.into_iter().filter_map(address).collect())
}

pub(crate) fn forge_among(all: &[Saved], repo: &str) -> Option<Saved<ForgeConnection>> {
    all.iter().find_map(|Saved { name, connection, is_operators }| match connection {
        Connection::Forge(forge) if forge.name_of(repo).is_some() => {
            Some(Saved { name: name.clone(), connection: forge.clone(), is_operators: *is_operators })
        }
        _ => None,
    })
}

/// Gives the ids of accounts that connections hold. It costs nothing for a loop that names none.
pub(crate) async fn accounts(db: &mut Conn, loop_: &Loop) -> Result<Accounts> {
    let mut accounts = Accounts::default();
    if loop_.definition.named_accounts().next().is_none() {
        return Ok(accounts);
    }
    for stored in entries::list(db, loop_.home.project(), CatalogKind::Connection).await? {
        let ids = stored.entry.keys["accounts"].as_object().cloned().unwrap_or_default();
        let provider = parse(stored)?.connection.provider().unwrap_or_default();
        for (name, id) in ids {
            accounts.0.entry(format!("{provider}.{name}")).or_insert(id);
        }
    }
    Ok(accounts)
}

/// Lists the sources and connections that a loop needs and its project lacks. Without them, it would wait for ever for
/// an event that nothing sends, or tell nobody of its results.
pub(crate) async fn missing_for(db: &mut Conn, loop_: &Loop) -> Result<Vec<Problem>> {
    let definition = &loop_.definition;
    let project = loop_.home.project();
    let all = all(db, project).await?;
    let mut problems = Vec::new();
    for trigger in &definition.triggers {
        for pattern in trigger.patterns() {
            let problem = match source_of(pattern) {
                Some(source) if entries::find(db, project, CatalogKind::Source, source).await?.is_none() => Some(
                    Problem::new(format!("there is no source `{source}`"), "`rondo sources save NAME FILE` makes one"),
                ),
                _ => missing_sender(&all, &trigger.repos(definition, pattern), pattern),
            };
            problems.extend(problem.map(|problem| problem.at_key("triggers")));
        }
    }
    for to in definition.notify.iter().map(|listener| &listener.to).filter(|to| **to != Destination::Inbox) {
        let is_carried = all.iter().any(|saved| saved.connection.carries(&saved.name, to));
        problems.extend((!is_carried).then(|| no_connection_for(to).at_key("notify")));
    }
    problems.dedup();
    let accounts = accounts(db, loop_).await?;
    let unknown = definition.named_accounts().filter(|name| !accounts.0.contains_key(*name));
    problems.extend(unknown.map(|name| missing_account(name)));
    Ok(problems)
}

/// Only an address that the operator has saved or allowed may be private.
pub(super) fn client_factory(app: &App, is_operators: bool) -> ClientFactory {
    let app = app.clone();
    Arc::new(move |url| {
        let may_be_private = is_operators || app.allowed.has_url(&url);
        Box::pin(async move { client_for(&url, may_be_private).await })
    })
}

fn parse(StoredEntry { entry, is_operators }: StoredEntry) -> Result<Saved> {
    Ok(Saved {
        connection: Connection::from_stored(&entry.keys).map_err(Denied::Invalid)?,
        name: entry.name,
        is_operators,
    })
}

fn missing_sender(all: &[Saved], repos: &[String], pattern: &str) -> Option<Problem> {
    let is_linear = |saved: &Saved| matches!(&saved.connection, Connection::Linear(linear) if linear.secret.is_some());
    if pattern.starts_with("linear:") && !all.iter().any(is_linear) {
        return Some(Problem::new("there is no Linear connection with a `secret` for its webhooks", SAVE_ONE));
    }
    if !is_from_a_forge(pattern) {
        return None;
    }
    let mut forges: Vec<ForgeConnection> =
        repos.iter().filter_map(|repo| Some(forge_among(all, repo)?.connection)).collect();
    let kind = forges.first().map(|forge| forge.kind);
    forges.retain(|forge| forge.kind.sends(pattern));
    if forges.is_empty() {
        let provider = pattern.split(':').next().unwrap_or_default();
        return Some(match kind {
            Some(kind) if ForgeKind::from_str(provider).is_err() => {
                Problem::new(format!("{kind} sends no `{}`", kind_of(pattern)), "wait for another event")
            }
            _ => Problem::new(
                format!("none of the loop's repositories has a {provider} connection"),
                format!("give the repository's web address in `repos`; if the connection is missing, {SAVE_ONE}"),
            ),
        });
    }
    let lacks_webhook = !is_polled(pattern) && forges.iter().all(|forge| forge.secret.is_none());
    let remedy = "give the connection a `secret`, and add its webhook";
    lacks_webhook.then(|| Problem::new(format!("only a webhook tells of `{pattern}`"), remedy))
}

fn no_connection_for(to: &Destination) -> Problem {
    Problem::new(format!("there is no connection for {to}"), SAVE_ONE)
}
