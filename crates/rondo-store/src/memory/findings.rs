//! A project's findings, and each time that one was observed.

use rondo_core::{
    ids::{FindingId, LoopId, ProjectId},
    memory::findings::{Finding, FindingState, Observation},
    page::{Listing, Page},
};

use crate::{
    Conn, Result, Tx,
    db::sql::{containing, sql},
};

pub async fn save(tx: &mut Tx, project: ProjectId, finding: &Finding) -> Result<()> {
    let tags = format!("\n{}\n", finding.tags.join("\n"));
    sql!(
        "INSERT INTO findings (id, project_id, state, tags, record) VALUES ($1, $2, $3, $4, $5)
          ON CONFLICT (id) DO UPDATE SET state = $3, tags = $4, record = $5",
        finding.id,
        project,
        finding.state,
        tags,
        finding
    )
    .run(tx)
    .await
}

pub async fn find(db: &mut Conn, project: ProjectId, id: FindingId) -> Result<Option<Finding>> {
    sql!("SELECT record FROM findings WHERE id = $1 AND project_id = $2", id, project).optional(db).await
}

/// A tag matches in any letter case.
pub async fn list(
    db: &mut Conn,
    project: ProjectId,
    state: Option<FindingState>,
    tag: Option<&str>,
    page: &Page,
) -> Result<Listing<Finding>> {
    let tag = tag.map(|tag| format!("\n{tag}\n"));
    sql!(
        r"SELECT record FROM findings WHERE project_id = $1 AND state = COALESCE($2, state)
           AND LOWER(tags) LIKE LOWER($3) ESCAPE '\'",
        project,
        state,
        containing(tag.as_deref())
    )
    .page(db, "id", page)
    .await
}

/// Counts the open findings that a loop's runs have observed.
pub async fn count_open(db: &mut Conn, loop_id: LoopId) -> Result<u64> {
    sql!(
        "SELECT COUNT(DISTINCT finding_id) FROM observations JOIN findings ON findings.id = finding_id
          WHERE loop_id = $1 AND state = 'open'",
        loop_id
    )
    .one(db)
    .await
}

pub async fn insert_observation(tx: &mut Tx, finding: FindingId, observation: &Observation) -> Result<()> {
    sql!(
        "INSERT INTO observations (id, finding_id, loop_id, record) VALUES ($1, $2, $3, $4)",
        observation.id,
        finding,
        observation.loop_id,
        observation
    )
    .run(tx)
    .await
}

pub async fn observations(db: &mut Conn, finding: FindingId, page: &Page) -> Result<Listing<Observation>> {
    sql!("SELECT record FROM observations WHERE finding_id = $1", finding).page(db, "id", page).await
}
