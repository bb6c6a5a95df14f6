//! Finds the loops that depend on something saved, themselves or through a role, an environment or a connector.

use std::collections::{BTreeMap, HashMap};

use rondo_core::{
    catalog::CatalogKind,
    definition::{Connection, Definition, Destination},
    identity::access::{Caller, KeyScope},
    ids::LoopId,
    loops::uses::{self, LINEAR, UseKind},
};
use rondo_store as store;
use rondo_store::{Conn, catalog::entries, loops::Viewer};

use super::health;
use crate::{
    App, Result,
    resources::connections::{self, Saved},
};

/// A list has no more loops than this, so that a page stays quick in a project with thousands.
pub const MOST_LISTED: usize = 50;

/// The ids and names of the active and paused loops that depend on one thing, newest first.
pub type Dependents = Vec<(LoopId, String)>;
type Use = (UseKind, String);

/// What a project's roles, environments and connectors name in turn.
pub(crate) struct Graph {
    viewer: Viewer,
    /// For each thing, those that name it.
    named_by: HashMap<Use, Vec<Use>>,
}

/// Gives the dependents of each of the things of one kind that have these names.
pub async fn of(app: &App, caller: &Caller, kind: UseKind, names: Vec<String>) -> Result<HashMap<String, Dependents>> {
    caller.needs(KeyScope::Read)?;
    let db = &mut app.read();
    let mut graph = Graph::of_roles(db, caller).await?;
    if kind == UseKind::Secret {
        graph.add_secrets(db).await?;
    }
    let mut found = HashMap::new();
    for name in names {
        found.insert(name.clone(), graph.users(db, vec![(kind, name)], false, MOST_LISTED).await?);
    }
    Ok(found)
}

/// Gives the dependents of each connection.
pub async fn of_connections(app: &App, caller: &Caller) -> Result<HashMap<String, Dependents>> {
    caller.needs(KeyScope::Read)?;
    let db = &mut app.read();
    let all = connections::all(db, caller.project).await?;
    let mut found = HashMap::new();
    if all.is_empty() {
        return Ok(found);
    }
    let graph = Graph::of_roles(db, caller).await?;
    let mut repos = store::loops::uses::names(db, caller.project, UseKind::Repo).await?;
    repos.extend(graph.named_by.keys().filter(|(kind, _)| *kind == UseKind::Repo).map(|(_, repo)| repo.clone()));
    let destinations = store::loops::uses::names(db, caller.project, UseKind::Destination).await?;
    for Saved { name, connection, .. } in &all {
        let is_carried = |to: &&String| to.parse().is_ok_and(|to: Destination| connection.carries(name, &to));
        let served: Vec<Use> = match connection {
            Connection::Forge(forge) => {
                let served = repos.iter().filter(|repo| forge.name_of(repo).is_some());
                served.take(MOST_LISTED).map(|repo| (UseKind::Repo, repo.clone())).collect()
            }
            Connection::Linear(_) => vec![(UseKind::Sender, LINEAR.to_owned())],
            _ => destinations
                .iter()
                .filter(is_carried)
                .take(MOST_LISTED)
                .map(|to| (UseKind::Destination, to.clone()))
                .collect(),
        };
        found.insert(name.clone(), graph.users(db, served, false, MOST_LISTED).await?);
    }
    Ok(found)
}

impl Graph {
    pub(crate) async fn of_roles(db: &mut Conn, caller: &Caller) -> Result<Self> {
        let mut graph = Self { viewer: caller.into(), named_by: HashMap::new() };
        for (name, keys) in store::catalog::roles::list(db, caller.project).await? {
            for used in uses::of(&Definition::salvage(keys)) {
                graph.named_by.entry(used).or_default().push((UseKind::Role, name.clone()));
            }
        }
        Ok(graph)
    }

    async fn add_secrets(&mut self, db: &mut Conn) -> Result<()> {
        let kinds = [(CatalogKind::Environment, UseKind::Environment), (CatalogKind::Connector, UseKind::Connector)];
        for (kind, use_kind) in kinds {
            for stored in entries::list(db, self.viewer.project, kind).await? {
                for secret in health::named_secrets(kind, &stored.entry) {
                    let users = self.named_by.entry((UseKind::Secret, secret)).or_default();
                    users.push((use_kind, stored.entry.name.clone()));
                }
            }
        }
        Ok(())
    }

    /// Lists the loops that name one of these things, or something that names one.
    pub(crate) async fn users(
        &self,
        db: &mut Conn,
        mut pending: Vec<Use>,
        only_active: bool,
        limit: usize,
    ) -> Result<Dependents> {
        let mut found = BTreeMap::new();
        // Nothing names a role, so this comes to an end.
        while let Some(used) = pending.pop().filter(|_| found.len() < limit) {
            found.extend(store::loops::uses::users(db, self.viewer, &used, only_active, limit).await?);
            pending.extend(self.named_by.get(&used).into_iter().flatten().filter(|_| used.0 != UseKind::Role).cloned());
        }
        Ok(found.into_iter().rev().take(limit).collect())
    }
}
