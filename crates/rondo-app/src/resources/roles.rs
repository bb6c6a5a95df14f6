//! Fills a definition in with its roles. A run takes a role as it stands when the run is admitted.

use std::collections::{HashMap, HashSet};

use rondo_core::{definition::Definition, loops::Loop, problem::Problem};
use rondo_store as store;
use rondo_store::Conn;

use crate::Result;

/// Gives the whole definition, or what is wrong with the loop and its roles together.
pub async fn apply(db: &mut Conn, loop_: &Loop) -> Result<Result<Definition, Vec<Problem>>> {
    let names: HashSet<String> = loop_.definition.named_roles().into_iter().map(|(_, name)| name).collect();
    if names.is_empty() {
        return Ok(Ok(loop_.definition.clone()));
    }
    let mut roles = HashMap::new();
    for name in names {
        roles.extend(store::catalog::roles::find(db, loop_.home.project(), &name).await?.map(|keys| (name, keys)));
    }
    Ok(loop_.definition.with_roles(&roles))
}
