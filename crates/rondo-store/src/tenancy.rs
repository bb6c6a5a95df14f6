//! Orgs and API keys. A key belongs to one project of its org.

use anyhow::{Result, bail};
use jiff::Timestamp;
use rondo_core::{
    access::{Caller, Denied, KeyScope, UserRole},
    definition::is_word,
    ids::{ActorId, ProjectId},
};
use schemars::JsonSchema;
use serde::Serialize;
use sha2::{Digest, Sha256};
use sqlx::{
    Any, AnyConnection,
    any::{AnyArguments, AnyRow},
    query::Query,
};
use uuid::Uuid;

use crate::{
    Listing, Page, Store, audit,
    columns::{Columns, number},
    projects, users,
};

/// Its admins are the operator's, and may make other orgs.
const FIRST_ORG: &str = "default";
const ALL_SCOPES: [KeyScope; 4] = [KeyScope::Read, KeyScope::Fire, KeyScope::Write, KeyScope::Admin];

/// A key, a session or a link in the clear. It is shown once and never stored.
pub struct Secret(pub String);

#[derive(Debug, Serialize, JsonSchema)]
pub struct ApiKey {
    pub id: ActorId,
    pub name: String,
    pub project_id: ProjectId,
    pub user_id: Option<ActorId>,
    pub scopes: Vec<KeyScope>,
    #[schemars(with = "Option<String>")]
    pub revoked_at: Option<Timestamp>,
}

/// The query for the holder of a key that still opens something.
macro_rules! holder_where {
    ($condition:literal) => {
        concat!(
            "SELECT api_keys.id AS key_id, api_keys.project_id, projects.org, scopes, role,
                COALESCE(users.id, api_keys.id) AS actor, COALESCE(users.name, 'key:' || api_keys.name) AS name
             FROM api_keys JOIN projects ON projects.id = api_keys.project_id LEFT JOIN users ON users.id = user_id
             WHERE revoked_at IS NULL AND COALESCE(users.status, 'active') = 'active' AND ",
            $condition
        )
    };
}

pub(crate) use holder_where;

impl Secret {
    pub(crate) fn new(prefix: &str) -> Self {
        Self(format!("{prefix}_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple()))
    }

    /// A fast hash is enough, because a key is random and too long to guess.
    pub(crate) fn hash(&self) -> String {
        hex::encode(Sha256::digest(&self.0))
    }
}

impl Store {
    /// Makes the first org unless there is one. `keep` gets its admin's key before that is committed.
    pub async fn bootstrap(&self, keep: impl FnOnce(&Secret) -> Result<()>) -> Result<()> {
        let mut tx = self.write().await?;
        if let Some(secret) = insert_org(&mut tx, FIRST_ORG).await? {
            keep(&secret)?;
        }
        Ok(tx.commit().await?)
    }

    /// Gives the key of the new org's admin.
    pub async fn create_org(&self, caller: &Caller, org: &str, now: Timestamp) -> Result<Secret> {
        needs_operator(caller)?;
        check_name(org, "-_")?;
        let mut tx = self.write().await?;
        let secret =
            insert_org(&mut tx, org).await?.ok_or_else(|| Denied::Conflict(format!("the org `{org}` exists")))?;
        audit::record(&mut tx, caller, "org.create", org, now).await?;
        tx.commit().await?;
        Ok(secret)
    }

    pub async fn authenticate(&self, secret: &Secret) -> Result<Option<Caller>> {
        self.holder(sqlx::query(holder_where!("hash = $1")).bind(secret.hash())).await
    }

    pub(crate) async fn holder(&self, query: Query<'_, Any, AnyArguments>) -> Result<Option<Caller>> {
        let Some(row) = query.fetch_optional(&self.reader).await? else { return Ok(None) };
        let scopes: Vec<KeyScope> = row.json("scopes")?;
        let role = row.optional("role", AnyRow::parsed::<UserRole>)?;
        let is_admin = role.map_or(scopes.contains(&KeyScope::Admin), |role| role == UserRole::Admin);
        let org = row.parsed("org")?;
        let actor = row.parsed("actor")?;
        let name = row.parsed("name")?;
        Ok(Some(Caller {
            org,
            project: row.project()?,
            actor,
            key: row.parsed("key_id")?,
            name,
            is_admin,
            is_service: role.is_none(),
            scopes,
        }))
    }

    /// With no user, the key is a service's.
    pub async fn create_key(
        &self,
        caller: &Caller,
        name: &str,
        project: ProjectId,
        user: Option<ActorId>,
        scopes: Vec<KeyScope>,
        now: Timestamp,
    ) -> Result<(ApiKey, Secret)> {
        caller.needs(KeyScope::Admin)?;
        check_name(name, "._- ")?;
        let mut tx = self.write().await?;
        let query = sqlx::query("SELECT id FROM projects WHERE id = $1 AND org = $2").bind(number(project));
        query.bind(&caller.org).fetch_optional(&mut *tx).await?.ok_or(Denied::NotFound("project"))?;
        if let Some(user) = user {
            let query = sqlx::query("SELECT id FROM users WHERE id = $1 AND org = $2").bind(user.to_string());
            query.bind(&caller.org).fetch_optional(&mut *tx).await?.ok_or(Denied::NotFound("user"))?;
        }
        let (key, secret) = insert_key(&mut tx, project, name, user, scopes).await?;
        audit::record(&mut tx, caller, "key.create", key.id, now).await?;
        tx.commit().await?;
        Ok((key, secret))
    }

    pub async fn keys(&self, caller: &Caller, page: &Page) -> Result<Listing<ApiKey>> {
        caller.needs(KeyScope::Admin)?;
        let query = sqlx::query(
            "SELECT * FROM api_keys WHERE project_id IN (SELECT id FROM projects WHERE org = $1) AND id < $2
             ORDER BY id DESC LIMIT $3",
        );
        page.fetch(query.bind(&caller.org), &self.reader, read_key).await
    }

    pub async fn revoke_key(&self, caller: &Caller, id: ActorId, now: Timestamp) -> Result<ApiKey> {
        caller.needs(KeyScope::Admin)?;
        let mut tx = self.write().await?;
        let update = sqlx::query(
            "UPDATE api_keys SET revoked_at = COALESCE(revoked_at, $3) 
             WHERE id = $1 AND project_id IN (SELECT id FROM projects WHERE org = $2) RETURNING *",
        );
        let update = update.bind(id.to_string()).bind(&caller.org).bind(now.as_millisecond());
        let key = read_key(&update.fetch_optional(&mut *tx).await?.ok_or(Denied::NotFound("key"))?)?;
        check_an_admin_is_left(&mut tx, &caller.org).await?;
        audit::record(&mut tx, caller, "key.revoke", id, now).await?;
        tx.commit().await?;
        Ok(key)
    }
}

pub(crate) async fn check_an_admin_is_left(db: &mut AnyConnection, org: &str) -> Result<()> {
    let admins = sqlx::query(
        "SELECT 1 AS found FROM api_keys JOIN projects ON projects.id = project_id LEFT JOIN users ON users.id = user_id
         WHERE projects.org = $1 AND revoked_at IS NULL AND scopes LIKE '%admin%' AND COALESCE(role, 'admin') = 'admin'
            AND COALESCE(users.status, 'active') = 'active'",
    );
    if admins.bind(org).fetch_optional(db).await?.is_none() {
        bail!(Denied::Conflict("it is the org's last key with an admin's rights; make another first".into()));
    }
    Ok(())
}

/// The operator alone may name a private address.
pub(crate) fn is_operator(caller: &Caller) -> bool {
    needs_operator(caller).is_ok()
}

pub(crate) fn needs_operator(caller: &Caller) -> Result<(), Denied> {
    caller.needs(KeyScope::Admin)?;
    let refusal = || Denied::Forbidden(format!("only an admin of the org `{FIRST_ORG}` may do this"));
    if caller.org == FIRST_ORG { Ok(()) } else { Err(refusal()) }
}

pub(crate) fn check_name(name: &str, also: &str) -> Result<(), Denied> {
    let remedy = format!("use up to 100 letters, digits and `{also}`, starting with a letter or digit");
    if is_word(name, also) { Ok(()) } else { Err(Denied::invalid("name", "it is not a plain name", remedy)) }
}

/// Gives nothing if the org exists.
async fn insert_org(db: &mut AnyConnection, org: &str) -> Result<Option<Secret>> {
    if sqlx::query("SELECT id FROM projects WHERE org = $1").bind(org).fetch_optional(&mut *db).await?.is_some() {
        return Ok(None);
    }
    let project = projects::insert(db, org).await?;
    let admin = users::insert(db, org, "admin", UserRole::Admin).await?;
    Ok(Some(insert_key(db, project, "first", Some(admin.id), ALL_SCOPES.into()).await?.1))
}

async fn insert_key(
    db: &mut AnyConnection,
    project: ProjectId,
    name: &str,
    user_id: Option<ActorId>,
    scopes: Vec<KeyScope>,
) -> Result<(ApiKey, Secret)> {
    let key = ApiKey {
        id: Uuid::now_v7().into(),
        name: name.to_owned(),
        project_id: project,
        user_id,
        scopes,
        revoked_at: None,
    };
    let secret = Secret::new("rk");
    sqlx::query("INSERT INTO api_keys (id, project_id, user_id, name, hash, scopes) VALUES ($1, $2, $3, $4, $5, $6)")
        .bind(key.id.to_string())
        .bind(number(project))
        .bind(user_id.map(|user| user.to_string()))
        .bind(name)
        .bind(secret.hash())
        .bind(serde_json::to_string(&key.scopes)?)
        .execute(db)
        .await?;
    Ok((key, secret))
}

fn read_key(row: &AnyRow) -> Result<ApiKey> {
    Ok(ApiKey {
        id: row.parsed("id")?,
        name: row.parsed("name")?,
        project_id: row.project()?,
        user_id: row.optional("user_id", AnyRow::parsed)?,
        scopes: row.json("scopes")?,
        revoked_at: row.optional("revoked_at", AnyRow::time)?,
    })
}
