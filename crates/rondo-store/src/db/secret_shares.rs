//! Finishes migration 0005 by sharing each secret with the projects that name it. SQL cannot do that, because
//! environments and connectors are sealed.

use std::collections::{BTreeMap, BTreeSet};

use rondo_core::{
    ids::{Home, ProjectId, SecretId},
    models::variables,
};
use serde_json::Value;

use super::{
    columns::from_row,
    conn::Conn,
    error::Result,
    sql::sql,
    store::{Scope, Store},
};

from_row! {
    struct Secret {
        id: SecretId,
        org: String,
        project_id: ProjectId,
        name: String,
        value: String,
    }
}

from_row! {
    struct SealedEntry {
        kind: String,
        name: String,
        definition: String,
    }
}

pub(super) async fn share_where_named(store: &Store) -> Result<()> {
    const AWAITING: &str = "SELECT * FROM secrets WHERE awaits_shares = 1";
    let awaiting: Vec<Secret> = sql!(AWAITING).all(&mut store.read()).await?;
    let opens = |secret: &Secret| {
        store.cipher.open::<String>(&format!("secret {}/{}", secret.org, secret.name), &secret.value).is_ok()
    };
    // A process with the wrong key could read no entry either, so it leaves the work to one with the right key.
    if !awaiting.iter().any(opens) {
        return Ok(());
    }
    let mut tx = store.write(Scope::Installation).await?;
    let mut named = BTreeMap::<String, Vec<(ProjectId, BTreeSet<String>)>>::new();
    for (project, org) in sql!("SELECT id, org FROM projects").all::<(ProjectId, String)>(&mut tx).await? {
        named.entry(org).or_default().push((project, named_in(&mut tx, project).await?));
    }
    for Secret { id, org, project_id, name, .. } in sql!(AWAITING).all::<Secret>(&mut tx).await? {
        let projects = named.get(&org).into_iter().flatten();
        for (project, _) in projects.filter(|(project, names)| *project != project_id && names.contains(&name)) {
            sql!("INSERT INTO secret_shares (secret_id, project_id) VALUES ($1, $2)", id, project).run(&mut tx).await?;
        }
        let is_for_models = variables::is_only_for_models(&name);
        sql!("UPDATE secrets SET awaits_shares = 0, is_for_models = $2 WHERE id = $1", id, is_for_models)
            .run(&mut tx)
            .await?;
    }
    tx.commit().await
}

/// Gives the names of secrets in a project's loops, unfinished runs, roles, environments and connectors.
async fn named_in(db: &mut Conn, project: ProjectId) -> Result<BTreeSet<String>> {
    let foreground = if project == Home::Foreground.project() { Home::Foreground } else { Home::Served(project) };
    let definitions = sql!(
        "SELECT definition FROM loops WHERE project_id IN ($1, $2) AND name IS NOT NULL
          UNION SELECT definition FROM runs WHERE project_id IN ($1, $2) AND status IN ('queued', 'running')
          UNION SELECT definition FROM roles WHERE project_id = $1",
        project,
        foreground
    );
    let mut names = BTreeSet::new();
    // The org's upstreams take a cloud account from the project that has chosen the cloud.
    let own: Vec<String> = sql!("SELECT name FROM secrets WHERE project_id = $1", project).all(db).await?;
    if own.iter().any(|name| variables::chooses_a_cloud(name)) {
        names.extend(variables::CLOUD_ACCOUNT.map(str::to_owned));
    }
    for text in definitions.all::<String>(db).await? {
        collect(&serde_json::from_str(&text).unwrap_or_default(), false, &mut names);
    }
    let entries: Vec<SealedEntry> = sql!("SELECT * FROM catalog WHERE project_id = $1", project).all(db).await?;
    for SealedEntry { kind, name, definition } in entries {
        collect(
            &db.cipher.open(&format!("{kind} {project}/{name}"), &definition).unwrap_or_default(),
            false,
            &mut names,
        );
    }
    Ok(names)
}

/// Adds the texts that stand below a key `secrets`, at any depth.
fn collect(value: &Value, is_below_secrets: bool, names: &mut BTreeSet<String>) {
    match value {
        Value::String(name) if is_below_secrets => drop(names.insert(name.trim().to_owned())),
        Value::Array(items) => items.iter().for_each(|item| collect(item, is_below_secrets, names)),
        Value::Object(keys) => keys.iter().for_each(|(key, inner)| collect(inner, key == "secrets", names)),
        _ => {}
    }
}
