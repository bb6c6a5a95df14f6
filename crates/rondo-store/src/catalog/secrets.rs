//! Secrets, and the projects that each is shared with. A value is sealed before it is stored.

use jiff::Timestamp;
use rondo_core::{
    catalog::registry::{SecretKey, SecretRecord},
    identity::access::Caller,
    ids::{ActorId, ProjectId, SecretId},
    models::variables,
    page::{Counted, Page},
};

use crate::{
    Conn, Result, Tx,
    db::{columns::from_row, sql::sql},
};

/// The secrets that the loops of the project `$2` may use.
const USABLE: &str =
    "(project_id = $2 OR EXISTS (SELECT 1 FROM secret_shares WHERE secret_id = id AND secret_shares.project_id = $2))";

from_row!(SecretRecord { id, name, created_at, updated_at });

from_row! {
    /// A secret whose value can be opened.
    pub struct SealedSecret {
        pub id: SecretId,
        pub org: String,
        pub project_id: ProjectId,
        /// Whoever saved the secret first, if that is known.
        pub owner: Option<ActorId>,
        pub name: String,
        /// Whether the operator saved it, so that it may be a private address.
        pub is_operators: bool,
        pub created_at: Timestamp,
        pub updated_at: Timestamp,
        value: String,
    }
}

impl SealedSecret {
    pub fn open(&self, db: &Conn) -> Result<String> {
        db.cipher.open(&label(&self.org, &self.name), &self.value)
    }

    pub fn record(&self) -> SecretRecord {
        SecretRecord { id: self.id, name: self.name.clone(), created_at: self.created_at, updated_at: self.updated_at }
    }
}

/// A new secret belongs to the caller and the caller's project. An existing one keeps both.
pub async fn save(tx: &mut Tx, caller: &Caller, secret: &SecretRecord, value: &str) -> Result<()> {
    let sealed = tx.cipher.seal(&label(&caller.org, &secret.name), &value)?;
    sql!(
        "INSERT INTO secrets (id, org, name, value, is_operators, created_at, updated_at, project_id, owner,
                              is_for_models)
          VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
          ON CONFLICT (id) DO UPDATE SET value = $4, is_operators = $5, updated_at = $7",
        secret.id,
        caller.org,
        secret.name,
        sealed,
        caller.is_operator(),
        secret.created_at,
        secret.updated_at,
        caller.project,
        caller.actor,
        variables::is_only_for_models(&secret.name)
    )
    .run(tx)
    .await
}

pub async fn delete(tx: &mut Tx, id: SecretId) -> Result<()> {
    set_shares(tx, id, &[]).await?;
    sql!("DELETE FROM secrets WHERE id = $1", id).run(tx).await
}

/// Finds a secret that a project knows of: one that it may use, or one of the org's for its models.
pub async fn find(db: &mut Conn, org: &str, project: ProjectId, key: &SecretKey) -> Result<Option<SealedSecret>> {
    let query = match key {
        SecretKey::Name(name) => sql!(known_where("AND name = $3"), org, project, name),
        SecretKey::Id(id) => sql!(known_where("AND id = $3"), org, project, id),
    };
    query.optional(db).await
}

pub async fn list(db: &mut Conn, org: &str, project: ProjectId, page: &Page) -> Result<Counted<SecretRecord>> {
    sql!(known_where(""), org, project).counted_page(db, page).await
}

/// Finds a secret that a project's loops may use.
pub async fn usable(db: &mut Conn, org: &str, project: ProjectId, name: &str) -> Result<Option<SealedSecret>> {
    sql!(format!("SELECT * FROM secrets WHERE org = $1 AND {USABLE} AND name = $3"), org, project, name)
        .optional(db)
        .await
}

/// Lists the secrets that set up the upstreams of a project's org. A cloud account's variables count only in the
/// project where that cloud was chosen, because other projects may have accounts of their own.
pub async fn for_upstreams(db: &mut Conn, project: ProjectId) -> Result<Vec<SealedSecret>> {
    let query = sql!("SELECT * FROM secrets WHERE org = (SELECT org FROM projects WHERE id = $1) ORDER BY id", project);
    let (mut for_models, others): (Vec<SealedSecret>, Vec<SealedSecret>) = query
        .all::<SealedSecret>(db)
        .await?
        .into_iter()
        .partition(|secret| variables::is_only_for_models(&secret.name));
    let clouds = for_models.iter().filter(|secret| variables::chooses_a_cloud(&secret.name));
    let projects_with_clouds: Vec<ProjectId> = clouds.map(|secret| secret.project_id).collect();
    for secret in others.into_iter().filter(|secret| variables::is_read(&secret.name)) {
        let projects = [vec![secret.project_id], shares(db, secret.id).await?].concat();
        for_models.extend(projects.iter().any(|project| projects_with_clouds.contains(project)).then_some(secret));
    }
    Ok(for_models)
}

pub async fn shares(db: &mut Conn, id: SecretId) -> Result<Vec<ProjectId>> {
    sql!("SELECT project_id FROM secret_shares WHERE secret_id = $1 ORDER BY project_id", id).all(db).await
}

pub async fn set_shares(tx: &mut Tx, id: SecretId, projects: &[ProjectId]) -> Result<()> {
    sql!("DELETE FROM secret_shares WHERE secret_id = $1", id).run(tx).await?;
    for project in projects {
        sql!("INSERT INTO secret_shares (secret_id, project_id) VALUES ($1, $2)", id, project).run(tx).await?;
    }
    Ok(())
}

fn known_where(condition: &str) -> String {
    format!("SELECT * FROM secrets WHERE org = $1 AND ({USABLE} OR is_for_models = 1) {condition}")
}

fn label(org: &str, name: &str) -> String {
    format!("secret {org}/{name}")
}
