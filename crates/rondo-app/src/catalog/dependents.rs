//! Finds the loops that use a saved entry, so that a person knows what deleting it would stop.

use std::collections::{HashMap, HashSet};

use rondo_core::{
    catalog::CatalogKind,
    definition::{Connection, Definition, EnvironmentRef},
    events::source_of,
    identity::access::{Caller, KeyScope},
    loops::Loop,
};
use rondo_store::{self as store, Conn};

use crate::{
    App, Result,
    resources::{
        connections::{self, Saved},
        resolve,
    },
};

/// Only the newest loops are looked at, so that a page stays quick in a project with thousands.
const MOST_LOOPS: u64 = 300;

/// The names of the loops that use each thing, by that thing's name.
pub type Dependents = HashMap<String, Vec<String>>;

/// Gives, for each entry of a kind, the names of the loops that use it and that the caller may see.
pub async fn by_entry(app: &App, caller: &Caller, kind: CatalogKind) -> Result<Dependents> {
    let db = &mut app.read();
    let loops = readable_loops(db, caller).await?;
    let connections = connections::all(db, caller.project).await?;
    let mut dependents = Dependents::new();
    for loop_ in &loops {
        add(&mut dependents, loop_, used_by(&loop_.definition, kind, &connections));
    }
    Ok(dependents)
}

/// Does what [`by_entry`] does, for secrets.
pub async fn by_secret(app: &App, caller: &Caller) -> Result<Dependents> {
    let db = &mut app.read();
    let mut dependents = Dependents::new();
    for loop_ in readable_loops(db, caller).await? {
        if let Ok(Ok(found)) = resolve::look_up(db, loop_.home, &loop_.definition, app.now()).await {
            add(&mut dependents, &loop_, found.secrets.into_iter().map(|secret| secret.name));
        }
    }
    Ok(dependents)
}

async fn readable_loops(db: &mut Conn, caller: &Caller) -> Result<Vec<Loop>> {
    caller.needs(KeyScope::Read)?;
    let mut loops = store::loops::newest_live(db, caller.project, MOST_LOOPS).await?;
    loops.retain(|loop_| caller.may_read(&loop_.state.ownership));
    Ok(loops)
}

/// Lists the loop once under each name that it uses.
fn add(dependents: &mut Dependents, loop_: &Loop, used: impl IntoIterator<Item = String>) {
    for name in used.into_iter().collect::<HashSet<_>>() {
        dependents.entry(name).or_default().push(loop_.definition.name.clone());
    }
}

fn used_by(definition: &Definition, kind: CatalogKind, connections: &[Saved]) -> Vec<String> {
    let equipment = &definition.equipment;
    let patterns = || definition.triggers.iter().flat_map(|trigger| trigger.patterns());
    let is_used = |Saved { name, connection, .. }: &&Saved| match connection {
        Connection::Forge(forge) => definition.named_repos().any(|repo| forge.name_of(repo).is_some()),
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
