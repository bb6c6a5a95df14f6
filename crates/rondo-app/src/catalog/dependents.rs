//! Finds the loops that use a saved entry, so that a person knows what deleting it would stop.

use std::collections::{HashMap, HashSet};

use rondo_core::{
    catalog::CatalogKind,
    definition::{Connection, Definition, EnvironmentRef},
    events::source_of,
    identity::access::{Caller, KeyScope},
};
use rondo_store as store;

use crate::{
    App, Result,
    resources::{
        connections::{self, Saved},
        resolve,
    },
};

/// Only the newest loops are looked at, so that a page stays quick in a project with thousands.
const MOST_LOOPS: u64 = 300;

/// Gives, for each entry of a kind, the names of the loops that use it and that the caller may see.
pub async fn by_entry(app: &App, caller: &Caller, kind: CatalogKind) -> Result<HashMap<String, Vec<String>>> {
    caller.needs(KeyScope::Read)?;
    let db = &mut app.read();
    let connections = connections::all(db, caller.project).await?;
    let mut dependents = HashMap::<String, Vec<String>>::new();
    for loop_ in store::loops::newest_live(db, caller.project, MOST_LOOPS).await? {
        if caller.may_read(&loop_.state.ownership) {
            let mut used = used_by(&loop_.definition, kind, &connections);
            used.sort();
            used.dedup();
            used.into_iter().for_each(|name| dependents.entry(name).or_default().push(loop_.definition.name.clone()));
        }
    }
    Ok(dependents)
}

/// Does what [`by_entry`] does, for secrets.
pub async fn by_secret(app: &App, caller: &Caller) -> Result<HashMap<String, Vec<String>>> {
    caller.needs(KeyScope::Read)?;
    let db = &mut app.read();
    let mut dependents = HashMap::<String, Vec<String>>::new();
    for loop_ in store::loops::newest_live(db, caller.project, MOST_LOOPS).await? {
        if caller.may_read(&loop_.state.ownership)
            && let Ok(Ok(found)) = resolve::look_up(db, loop_.home, &loop_.definition, app.now()).await
        {
            for name in found.secrets.into_iter().map(|secret| secret.name).collect::<HashSet<_>>() {
                dependents.entry(name).or_default().push(loop_.definition.name.clone());
            }
        }
    }
    Ok(dependents)
}

fn used_by(definition: &Definition, kind: CatalogKind, connections: &[Saved]) -> Vec<String> {
    let equipment = &definition.equipment;
    let patterns = || definition.triggers.iter().flat_map(|trigger| trigger.patterns());
    let is_used = |Saved { name, connection, .. }: &&Saved| match connection {
        Connection::Forge(forge) => {
            let of_triggers = definition.triggers.iter().flat_map(|trigger| &trigger.repo);
            definition.repos.iter().map(|it| &it.repo).chain(of_triggers).any(|repo| forge.name_of(repo).is_some())
        }
        Connection::Linear(_) => patterns().any(|pattern| pattern.starts_with("linear:")),
        _ => definition.notify.iter().any(|listener| connection.carries(name, &listener.to)),
    };
    match kind {
        CatalogKind::Environment => match &equipment.environment {
            Some(EnvironmentRef::Named(name)) => {
                [name].into_iter().chain(&equipment.base_environment).cloned().collect()
            }
            Some(EnvironmentRef::Written(_)) | None => equipment.base_environment.iter().cloned().collect(),
        },
        CatalogKind::Connector => equipment.connectors.clone(),
        CatalogKind::Connection => connections.iter().filter(is_used).map(|saved| saved.name.clone()).collect(),
        CatalogKind::Source => patterns().filter_map(|pattern| source_of(pattern)).map(str::to_owned).collect(),
    }
}
