//! A project's findings, and each time that one was observed.

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    access::{Author, Denied, KeyScope},
    events::{FINDING_CREATED, Facts},
    findings::{Finding, FindingEdit, FindingState, NewFinding, Observation},
    ids::{EntryId, FindingId, LoopId, ProjectId},
};
use serde_json::json;
use sqlx::AnyConnection;
use uuid::Uuid;

use crate::{
    Listing, NewEvent, Page, Store, audit,
    columns::{Columns, containing, number},
    intake::{self, Way},
};

impl Store {
    pub async fn record_finding(&self, author: Author<'_>, new: NewFinding, now: Timestamp) -> Result<Finding> {
        author.project(KeyScope::Write)?;
        let observed_at = new.observed_at.unwrap_or(now);
        let (finding, evidence) = Finding::new(Uuid::now_v7().into(), new, now).map_err(Denied::from)?;
        let mut tx = self.write().await?;
        save(&mut tx, author, &finding, evidence.zip(Some(observed_at))).await?;
        announce(&mut tx, author, &finding).await?;
        tx.commit().await?;
        Ok(finding)
    }

    pub async fn edit_finding(
        &self,
        author: Author<'_>,
        id: FindingId,
        edit: FindingEdit,
        now: Timestamp,
    ) -> Result<Finding> {
        let project = author.project(KeyScope::Write)?;
        let mut tx = self.write().await?;
        let mut finding = load(&mut tx, project, id).await?;
        let observed_at = edit.observed_at.unwrap_or(now);
        let evidence = finding.edit(edit, now).map_err(Denied::from)?;
        save(&mut tx, author, &finding, evidence.zip(Some(observed_at))).await?;
        tx.commit().await?;
        Ok(finding)
    }

    pub async fn find_finding(&self, reader: Author<'_>, id: FindingId) -> Result<Finding> {
        load(&mut *self.reader.acquire().await?, reader.project(KeyScope::Read)?, id).await
    }

    pub async fn findings(
        &self,
        reader: Author<'_>,
        state: Option<FindingState>,
        tag: Option<&str>,
        page: &Page,
    ) -> Result<Listing<Finding>> {
        let query = sqlx::query(
            r"SELECT record FROM findings WHERE project_id = $1 AND state = COALESCE($2, state)
                AND LOWER(tags) LIKE LOWER($3) ESCAPE '\' AND id < $4 ORDER BY id DESC LIMIT $5",
        )
        .bind(number(reader.project(KeyScope::Read)?))
        .bind(state.map(|state| state.to_string()))
        .bind(containing(&tag.map(|tag| format!("\n{tag}\n"))));
        page.fetch(query, &self.reader, |row| row.json("record")).await
    }

    pub async fn count_open_findings(&self, observed_by: LoopId) -> Result<u64> {
        let query = sqlx::query(
            "SELECT COUNT(DISTINCT finding_id) AS total FROM observations JOIN findings ON findings.id = finding_id
             WHERE loop_id = $1 AND state = 'open'",
        );
        query.bind(observed_by.to_string()).fetch_one(&self.reader).await?.count("total")
    }

    pub async fn observations(&self, reader: Author<'_>, of: FindingId, page: &Page) -> Result<Listing<Observation>> {
        self.find_finding(reader, of).await?;
        let query =
            sqlx::query("SELECT record FROM observations WHERE finding_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3");
        page.fetch(query.bind(of.to_string()), &self.reader, |row| row.json("record")).await
    }
}

/// Not for a run that a finding has started, or two loops could feed each other for ever.
async fn announce(db: &mut AnyConnection, author: Author<'_>, finding: &Finding) -> Result<()> {
    let project = author.project(KeyScope::Write)?;
    let made_by = author.run().map(|(_, run)| run);
    let started =
        sqlx::query("SELECT name FROM fires JOIN events ON events.id = event_id WHERE run_id = $1 AND name = $2");
    if started.bind(made_by.map(|run| run.to_string())).bind(FINDING_CREATED).fetch_optional(&mut *db).await?.is_some()
    {
        return Ok(());
    }
    let payload = json!({"finding": finding, "project": {"id": project}});
    let facts = Facts { made_by, ..Facts::default() };
    let event = NewEvent { name: FINDING_CREATED.into(), payload, delivery: None, facts };
    intake::keep(db, project, (&author.name(), Way::Unlimited), event, finding.created_at).await??;
    Ok(())
}

async fn load(db: &mut AnyConnection, project: ProjectId, id: FindingId) -> Result<Finding> {
    let query = sqlx::query("SELECT record FROM findings WHERE id = $1 AND project_id = $2");
    let row = query.bind(id.to_string()).bind(number(project)).fetch_optional(db).await?;
    row.ok_or(Denied::NotFound("finding"))?.json("record")
}

async fn save(
    db: &mut AnyConnection,
    author: Author<'_>,
    finding: &Finding,
    seen: Option<(Vec<String>, Timestamp)>,
) -> Result<()> {
    sqlx::query(
        "INSERT INTO findings (id, project_id, state, tags, record) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (id) DO UPDATE SET state = $3, tags = $4, record = $5",
    )
    .bind(finding.id.to_string())
    .bind(number(author.project(KeyScope::Write)?))
    .bind(finding.state.to_string())
    .bind(format!("\n{}\n", finding.tags.join("\n")))
    .bind(serde_json::to_string(finding)?)
    .execute(&mut *db)
    .await?;
    if let Some((evidence, observed_at)) = seen {
        let id = EntryId::from(Uuid::now_v7());
        let (loop_id, run_id) = author.run().unzip();
        let observation = Observation { id, evidence, loop_id, run_id, observed_at };
        let insert = sqlx::query("INSERT INTO observations (id, finding_id, loop_id, record) VALUES ($1, $2, $3, $4)");
        let insert = insert.bind(id.to_string()).bind(finding.id.to_string()).bind(loop_id.map(|of| of.to_string()));
        insert.bind(serde_json::to_string(&observation)?).execute(&mut *db).await?;
    }
    audit::record_author(db, author, "finding.write", finding.id, finding.updated_at).await
}
