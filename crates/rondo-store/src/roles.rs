//! Saved ways to run an agent. A run takes a role as it stands when the run is admitted.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    access::{Caller, Denied, KeyScope},
    definition::{Definition, check_role, role_name},
    ids::ProjectId,
    problem::Problem,
};
use serde_json::Value;
use sqlx::AnyConnection;

use crate::{
    Store, audit,
    columns::{Columns, number},
};

impl Store {
    /// For admins only, because it changes what other people's loops run.
    pub async fn save_role(&self, caller: &Caller, name: &str, keys: &Value, now: Timestamp) -> Result<()> {
        caller.needs(KeyScope::Admin)?;
        role_name(name).map_err(|problem| Denied::from(problem.at_key("name")))?;
        check_role(keys).map_err(Denied::Invalid)?;
        let mut tx = self.write().await?;
        let upsert = sqlx::query(
            "INSERT INTO roles (project_id, name, definition) VALUES ($1, $2, $3)
             ON CONFLICT (project_id, name) DO UPDATE SET definition = $3",
        );
        upsert.bind(number(caller.project)).bind(name).bind(keys.to_string()).execute(&mut *tx).await?;
        audit::record(&mut tx, caller, "role.save", name, now).await?;
        Ok(tx.commit().await?)
    }

    pub async fn roles(&self, caller: &Caller) -> Result<BTreeMap<String, Value>> {
        caller.needs(KeyScope::Read)?;
        let rows = sqlx::query("SELECT * FROM roles WHERE project_id = $1").bind(number(caller.project));
        rows.fetch_all(&self.reader)
            .await?
            .iter()
            .map(|row| Ok((row.parsed("name")?, row.json("definition")?)))
            .collect()
    }
}

/// The definition with its roles filled in, or what is wrong with the two together.
pub(crate) async fn resolve(
    db: &mut AnyConnection,
    project: ProjectId,
    definition: &Definition,
) -> Result<Result<Definition, Vec<Problem>>> {
    let mut roles = HashMap::new();
    let names = definition.workers().filter_map(|worker| worker.role.clone()).collect::<Vec<_>>();
    for name in names {
        let query =
            sqlx::query("SELECT definition FROM roles WHERE project_id = $1 AND name = $2").bind(number(project));
        if let Some(row) = query.bind(&name).fetch_optional(&mut *db).await? {
            roles.insert(name, row.json("definition")?);
        }
    }
    Ok(definition.with_roles(&roles))
}
