//! The agents that an org has registered.

use std::collections::BTreeMap;

use anyhow::Result;
use rondo_core::{
    access::{Caller, Denied, KeyScope},
    ids::AgentId,
    progress::{Progress, Step},
    registry::{AgentSource, RegisteredAgent},
    run::UsedKind,
};
use sqlx::AnyConnection;
use uuid::Uuid;

use crate::{
    Counted, Page, Store, Writing,
    columns::{Columns, containing, storable},
    replays::once,
    tenancy::is_operator,
};

/// Each that is set must hold. `name` is a part of the name, and `search` of the name or the id, in any letter case.
#[derive(Debug, Default)]
pub struct AgentFilter {
    pub name: Option<String>,
    pub search: Option<String>,
    /// `latest` is the newest record of each name.
    pub version: Option<String>,
}

impl Store {
    pub async fn register_agent(
        &self,
        writing: &Writing,
        name: String,
        version: Option<String>,
        source: Option<AgentSource>,
    ) -> Result<RegisteredAgent> {
        let mut fresh = once!(self, writing, "agent.create", &name);
        let id = Uuid::now_v7().into();
        let is_operators = is_operator(&writing.caller);
        let agent = RegisteredAgent { id, name, version, source, is_operators, created_at: writing.now };
        agent.check().map_err(Denied::from)?;
        sqlx::query("INSERT INTO agents (id, org, name, version, record) VALUES ($1, $2, $3, $4, $5)")
            .bind(id.to_string())
            .bind(&writing.caller.org)
            .bind(&agent.name)
            .bind(agent.version.clone().unwrap_or_default())
            .bind(serde_json::to_string(&agent)?)
            .execute(&mut *fresh.tx)
            .await?;
        fresh.commit(id, agent).await
    }

    pub async fn delete_agent(&self, writing: &Writing, id: AgentId) -> Result<()> {
        let mut fresh = once!(self, writing, "agent.delete", &id.to_string());
        let delete = sqlx::query("DELETE FROM agents WHERE id = $1 AND org = $2 RETURNING id");
        let deleted = delete.bind(id.to_string()).bind(&writing.caller.org).fetch_optional(&mut *fresh.tx).await?;
        deleted.ok_or(Denied::NotFound("agent"))?;
        fresh.commit(id, ()).await
    }

    pub async fn find_agent(&self, caller: &Caller, id: AgentId) -> Result<RegisteredAgent> {
        caller.needs(KeyScope::Read)?;
        let found = newest(&mut *self.reader.acquire().await?, &caller.org, &id.to_string(), None).await?;
        Ok(found.ok_or(Denied::NotFound("agent"))?)
    }

    pub async fn agents(&self, caller: &Caller, filter: &AgentFilter, page: &Page) -> Result<Counted<RegisteredAgent>> {
        caller.needs(KeyScope::Read)?;
        let rows = r"agents WHERE org = $1 AND LOWER(name) LIKE LOWER($2) ESCAPE '\'
            AND (LOWER(name) LIKE LOWER($3) ESCAPE '\' OR id LIKE LOWER($3) ESCAPE '\')
            AND ($4 = '' OR version = $4 AND $4 <> 'latest' OR $4 = 'latest' AND id = (
                SELECT MAX(id) FROM agents AS same WHERE same.org = $1 AND same.name = agents.name))";
        let version = storable(filter.version.as_deref().unwrap_or_default());
        let values = [caller.org.clone(), containing(&filter.name), containing(&filter.search), version];
        page.fetch_counted(rows, &values, &self.reader, |row| row.json("record")).await
    }

    /// How many of the org's sandboxes have each installed agent at work in them.
    pub async fn live_agents(&self, caller: &Caller) -> Result<BTreeMap<String, u64>> {
        caller.needs(KeyScope::Read)?;
        let query = sqlx::query(
            "SELECT progress FROM runs
             WHERE status = 'running' AND project_id IN (SELECT id FROM projects WHERE org = $1)",
        );
        let mut counts = BTreeMap::new();
        for row in query.bind(&caller.org).fetch_all(&self.reader).await? {
            let Progress { step, prepared, .. } = row.json("progress")?;
            let is_at_work =
                |kind| [(Step::Attempt, UsedKind::Agent), (Step::Review, UsedKind::Reviewer)].contains(&(step, kind));
            for used in
                prepared.into_iter().flat_map(|prepared| prepared.outfit.used).filter(|used| is_at_work(used.kind))
            {
                *counts.entry(used.name).or_default() += 1;
            }
        }
        Ok(counts)
    }
}

/// The record with that id, or else the latest with that name and version.
pub(crate) async fn newest(
    db: &mut AnyConnection,
    org: &str,
    name: &str,
    version: Option<&str>,
) -> Result<Option<RegisteredAgent>> {
    let sql = match name.parse::<AgentId>() {
        Ok(_) => "SELECT record FROM agents WHERE org = $1 AND id = $2 AND version = COALESCE($3, version)",
        Err(_) => {
            "SELECT record FROM agents WHERE org = $1 AND name = $2 AND version = COALESCE($3, version)
             ORDER BY id DESC LIMIT 1"
        }
    };
    let version = version.filter(|version| *version != "latest").map(str::to_owned);
    sqlx::query(sql)
        .bind(org)
        .bind(name)
        .bind(version)
        .fetch_optional(db)
        .await?
        .map(|row| row.json("record"))
        .transpose()
}
