//! An org's secrets. A value goes in sealed, and comes out only into a run's kit or to the gateway.

use anyhow::{Result, bail};
use jiff::Timestamp;
use rondo_core::{
    access::{Caller, Denied, KeyScope},
    definition::variable_name,
    ids::{ProjectId, SecretId},
    kit, model_variables,
};
use serde::{Deserialize, Serialize};
use sqlx::{AnyConnection, any::AnyRow};
use uuid::Uuid;

use crate::{
    Counted, Page, Store, Writing,
    columns::{Columns, number, storable},
    replays::once,
    tenancy::is_operator,
};

const LONGEST_VALUE: usize = 64 * 1024;

#[derive(Debug, Serialize, Deserialize)]
pub struct SecretRecord {
    pub id: SecretId,
    pub name: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// A name may look like an id, so the caller says which it has.
#[derive(Debug)]
pub enum SecretKey {
    Name(String),
    Id(SecretId),
}

/// One of an org's own model keys or addresses.
pub struct ModelSecret {
    pub org: String,
    pub name: String,
    pub value: String,
    pub is_operators: bool,
}

impl Store {
    pub async fn create_secret(&self, writing: &Writing, name: &str, value: &str) -> Result<SecretRecord> {
        let Writing { caller, now, .. } = writing;
        let id = SecretId::from(Uuid::now_v7());
        let mut fresh = once!(self, writing, "secret.create", name);
        variable_name(name).map_err(|problem| Denied::from(problem.at_key("name")))?;
        may_write(&mut fresh.tx, caller, name).await?;
        let insert = sqlx::query(
            "INSERT INTO secrets (id, org, name, value, is_operators, created_at, updated_at)
             VALUES ($1, $2, $3, $4, $5, $6, $6) ON CONFLICT DO NOTHING RETURNING *",
        )
        .bind(id.to_string())
        .bind(&caller.org)
        .bind(name)
        .bind(self.seal_secret(caller, name, value)?)
        .bind(i64::from(is_operator(caller)))
        .bind(now.as_millisecond());
        let taken = || Denied::invalid("name", format!("the secret `{name}` exists"), "update it instead");
        let made = read(&insert.fetch_optional(&mut *fresh.tx).await?.ok_or_else(taken)?)?;
        fresh.commit(name, made).await
    }

    pub async fn update_secret(&self, writing: &Writing, key: &SecretKey, value: &str) -> Result<SecretRecord> {
        let Writing { caller, now, .. } = writing;
        let mut fresh = once!(self, writing, "secret.update", &format!("{key:?} {value}"));
        let updated = SecretRecord { updated_at: *now, ..find(&mut fresh.tx, caller, key).await? };
        may_write(&mut fresh.tx, caller, &updated.name).await?;
        sqlx::query("UPDATE secrets SET value = $2, is_operators = $3, updated_at = $4 WHERE id = $1")
            .bind(updated.id.to_string())
            .bind(self.seal_secret(caller, &updated.name, value)?)
            .bind(i64::from(is_operator(caller)))
            .bind(now.as_millisecond())
            .execute(&mut *fresh.tx)
            .await?;
        fresh.commit(updated.name.clone(), updated).await
    }

    pub async fn delete_secret(&self, writing: &Writing, key: &SecretKey) -> Result<SecretRecord> {
        let mut fresh = once!(self, writing, "secret.delete", &format!("{key:?}"));
        let deleted = find(&mut fresh.tx, &writing.caller, key).await?;
        may_write(&mut fresh.tx, &writing.caller, &deleted.name).await?;
        sqlx::query("DELETE FROM secrets WHERE id = $1").bind(deleted.id.to_string()).execute(&mut *fresh.tx).await?;
        fresh.commit(deleted.name.clone(), deleted).await
    }

    pub async fn find_secret(&self, caller: &Caller, key: &SecretKey) -> Result<SecretRecord> {
        caller.needs(KeyScope::Read)?;
        find(&mut *self.reader.acquire().await?, caller, key).await
    }

    pub async fn secrets(&self, caller: &Caller, page: &Page) -> Result<Counted<SecretRecord>> {
        caller.needs(KeyScope::Read)?;
        page.fetch_counted("secrets WHERE org = $1", std::slice::from_ref(&caller.org), &self.reader, read).await
    }

    pub async fn model_secrets(&self, project: ProjectId) -> Result<Vec<ModelSecret>> {
        let query = sqlx::query("SELECT * FROM secrets WHERE org = (SELECT org FROM projects WHERE id = $1)");
        let rows = query.bind(number(project)).fetch_all(&self.reader).await?;
        let open = |row: &AnyRow| {
            let kit::Secret { name, value, .. } = self.open_secret(row)?;
            Ok(ModelSecret { org: row.parsed("org")?, name, value, is_operators: row.flag("is_operators")? })
        };
        rows.iter().filter(|row| row.text("name").is_ok_and(|name| model_variables::is_read(&name))).map(open).collect()
    }

    pub(crate) async fn reveal(&self, db: &mut AnyConnection, org: &str, name: &str) -> Result<Option<kit::Secret>> {
        let query = sqlx::query("SELECT * FROM secrets WHERE org = $1 AND name = $2").bind(org).bind(name);
        query.fetch_optional(db).await?.map(|row| self.open_secret(&row)).transpose()
    }

    fn seal_secret(&self, caller: &Caller, name: &str, value: &str) -> Result<String> {
        if value.len() > LONGEST_VALUE || value.contains('\0') {
            bail!(Denied::invalid("value", "it is over 64 KiB, or holds a NUL", "a variable cannot hold that"));
        }
        self.cipher.seal(&place(&caller.org, name), &value)
    }

    fn open_secret(&self, row: &AnyRow) -> Result<kit::Secret> {
        let SecretRecord { id, name, updated_at, .. } = read(row)?;
        let value = self.cipher.open(&place(&row.text("org")?, &name), &row.text("value")?)?;
        Ok(kit::Secret { name, value, revision: format!("{id} {updated_at}") })
    }
}

/// A model's key and address decide who pays for the org's runs, and who reads their prompts.
async fn may_write(db: &mut AnyConnection, caller: &Caller, name: &str) -> Result<()> {
    let mut is_for_models = model_variables::is_only_for_models(name);
    if model_variables::CLOUD_ACCOUNT.contains(&name) {
        let names = sqlx::query_scalar::<_, String>("SELECT name FROM secrets WHERE org = $1").bind(&caller.org);
        is_for_models = names.fetch_all(db).await?.iter().any(|name| model_variables::chooses_a_cloud(name));
    }
    Ok(if is_for_models { caller.needs(KeyScope::Admin) } else { Ok(()) }?)
}

fn place(org: &str, name: &str) -> String {
    format!("secret {org}/{name}")
}

async fn find(db: &mut AnyConnection, caller: &Caller, key: &SecretKey) -> Result<SecretRecord> {
    let (sql, value) = match key {
        SecretKey::Name(name) => ("SELECT * FROM secrets WHERE org = $1 AND name = $2", storable(name)),
        SecretKey::Id(id) => ("SELECT * FROM secrets WHERE org = $1 AND id = $2", id.to_string()),
    };
    read(&sqlx::query(sql).bind(&caller.org).bind(value).fetch_optional(db).await?.ok_or(Denied::NotFound("secret"))?)
}

fn read(row: &AnyRow) -> Result<SecretRecord> {
    let created_at = row.time("created_at")?;
    let updated_at = row.time("updated_at")?;
    Ok(SecretRecord { id: row.parsed("id")?, name: row.text("name")?, created_at, updated_at })
}
