//! The agents that an org has registered.

use rondo_core::{
    catalog::registry::{AgentFilter, RegisteredAgent},
    ids::{ActorId, AgentId},
    page::{Counted, Page},
};

use crate::{
    Conn, Result, Tx,
    db::sql::{containing, sql},
};

pub async fn insert(tx: &mut Tx, org: &str, agent: &RegisteredAgent, owner: ActorId) -> Result<()> {
    sql!(
        "INSERT INTO agents (id, org, name, version, record, owner) VALUES ($1, $2, $3, $4, $5, $6)",
        agent.id,
        org,
        agent.name,
        agent.version.as_deref().unwrap_or_default(),
        agent,
        owner
    )
    .run(tx)
    .await
}

/// Tells whether someone other than `actor` has registered an agent of this name.
pub async fn is_registered_by_another(db: &mut Conn, org: &str, name: &str, actor: ActorId) -> Result<bool> {
    sql!("SELECT 1 FROM agents WHERE org = $1 AND name = $2 AND COALESCE(owner, '') <> $3 LIMIT 1", org, name, actor)
        .exists(db)
        .await
}

pub async fn delete(tx: &mut Tx, org: &str, id: AgentId) -> Result<()> {
    sql!("DELETE FROM agents WHERE id = $1 AND org = $2", id, org).run(tx).await
}

/// Finds the agent with this id, or else the newest with this name. The version `latest` matches any.
pub async fn newest(db: &mut Conn, org: &str, name: &str, version: Option<&str>) -> Result<Option<RegisteredAgent>> {
    let column = if name.parse::<AgentId>().is_ok() { "id" } else { "name" };
    let text = format!(
        "SELECT record FROM agents WHERE org = $1 AND {column} = $2 AND version = COALESCE($3, version)
         ORDER BY id DESC LIMIT 1"
    );
    sql!(text, org, name, version.filter(|version| *version != "latest")).optional(db).await
}

pub async fn list(db: &mut Conn, org: &str, filter: &AgentFilter, page: &Page) -> Result<Counted<RegisteredAgent>> {
    sql!(
        r"SELECT record FROM agents WHERE org = $1 AND LOWER(name) LIKE LOWER($2) ESCAPE '\'
           AND (LOWER(name) LIKE LOWER($3) ESCAPE '\' OR id LIKE LOWER($3) ESCAPE '\')
           AND ($4 = '' OR version = $4 AND $4 <> 'latest' OR $4 = 'latest' AND id = (
               SELECT MAX(id) FROM agents AS same WHERE same.org = $1 AND same.name = agents.name))",
        org,
        containing(filter.name.as_deref()),
        containing(filter.search.as_deref()),
        filter.version.as_deref().unwrap_or_default()
    )
    .counted_page(db, page)
    .await
}
